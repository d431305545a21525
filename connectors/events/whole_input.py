"""Faults that show only in an input as a whole: terms with no place among the others, and ids that recur."""

import numpy as np

from rulefeed.connectors.events import institutions
from rulefeed.connectors.events.parsing import Parsed
from rulefeed.connectors.values import discretion
from rulefeed.connectors.values.cells import Fault, rows_where
from rulefeed.engine.events import concatenated
from rulefeed.engine.records import term_labels, terms
from rulefeed.engine.settings import Settings


def checked(parts: list[Parsed], settings: Settings, ordered: bool) -> list[Parsed]:
    """The parts of one input. If its terms must be `ordered`, the rows of the odd ones become bad rows."""
    institutions.check(origins for part in parts for origins in part.origins)
    labels = {term for part in parts for term in part.events.term.values} - {""}
    if not (terms.odd(labels, settings.term_order) and ordered and len(labels) > 1):
        return parts
    events = concatenated([part.events for part in parts])
    rows = dict(zip(events.term.values, np.bincount(events.term.codes).tolist(), strict=False))
    rows = {term: count for term, count in rows.items() if term and count}
    odd = terms.odd(rows, settings.term_order) if len(rows) > 1 else set()
    shown = discretion.showable(events.term, events.student, term_labels.is_legible)
    fault = Fault("the term has no known place in time", terms.remedy(rows, settings.term_order, shown.__contains__))
    faults = {term: fault._replace(value=term_labels.displayed(term) if term in shown else "") for term in odd}

    def without_odd(part: Parsed) -> Parsed:
        codes, values = part.events.term
        stray = rows_where(part.events.term, odd.__contains__)
        places = zip(part.rows[stray].tolist(), codes[stray].tolist(), strict=True)
        spoiled = part.spoiled({row: faults[values[code]] for row, code in places})
        return spoiled._replace(events=spoiled.events.take(slice(None)))

    return list(map(without_odd, parts))
