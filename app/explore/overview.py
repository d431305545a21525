"""What needs attention, besides the bottlenecks: this term's shifts, and the strongest findings of each other kind."""

import numpy as np

from rulefeed.advising.catalogue import Catalogue
from rulefeed.engine.findings.fields import NAME, Kind, item_of
from rulefeed.results.tables import RuleTable


def this_term(catalogue: Catalogue) -> str | None:
    """The latest term in which most students have their grades."""
    return catalogue.term_names[catalogue.graded_terms[-1]] if catalogue.graded_terms else None


def attention(catalogue: Catalogue) -> dict[str, RuleTable]:
    """The findings by kind. The shifts are only those of this term, and of any later one that has some grades."""
    findings = {
        kind: catalogue.rules(NAME).filter(kind=kind).sort("excess") for kind in (each.name.lower() for each in Kind)
    }
    terms = [catalogue.term_names[number] for number in catalogue.dated_terms]
    recent = terms[terms.index(term) :] if (term := this_term(catalogue)) else terms
    items = [item_of(Kind.SHIFT, term, "") for term in recent]
    shifts = [
        part.take(np.nonzero(np.isin(part.sides, [part.items[item] for item in items if item in part.items]))[0])
        for part in findings["shift"].parts
    ]
    return findings | {"shift": RuleTable(shifts).sort("excess")}
