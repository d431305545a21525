"""What needs attention, besides the bottlenecks: this term's shifts, and the strongest findings of each other kind."""

import numpy as np

from rulefeed.advising.catalogue import Catalogue
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.findings.fields import KIND, NAME, Kind, item_of
from rulefeed.results.tables import RuleTable

KINDS = {kind.name.lower(): kind for kind in Kind}


def this_term(catalogue: Catalogue) -> str | None:
    """The latest term in which most students have their grades."""
    return catalogue.term_names[catalogue.graded_terms[-1]] if catalogue.graded_terms else None


def attention(catalogue: Catalogue) -> dict[str, RuleTable]:
    """The findings by kind. The shifts are only those of this term, and of any later one that has some grades."""
    findings = {kind: of_kind(catalogue.rules(NAME), kind).sort("excess") for kind in KINDS}
    terms = [catalogue.term_names[number] for number in catalogue.dated_terms]
    recent = terms[terms.index(term) :] if (term := this_term(catalogue)) else terms
    items = [item_of(Kind.SHIFT, term, "") for term in recent]
    shifts = [
        part.take(np.nonzero(np.isin(part.sides, [part.items[item] for item in items if item in part.items]))[0])
        for part in findings["shift"].parts
    ]
    return findings | {"shift": RuleTable(shifts).sort("excess")}


def of_kind(rules: RuleTable, kind: str) -> RuleTable:
    """The findings of one kind, among any rules."""
    if kind not in KINDS:
        raise SettingsError(f"kind is one of {', '.join(KINDS)}, not {kind!r}.")
    findings = (part for part in rules.parts if part.view == NAME and len(part))
    return RuleTable([part.take(part.counts[:, KIND] == KINDS[kind]) for part in findings])
