"""What the items of a rule that someone has written out stand for in the records."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulefeed.engine.analyses.history.earlier_rules import view_of
from rulefeed.engine.analyses.past import Past, Survey, takers
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.findings.fields import NAME as FINDINGS
from rulefeed.engine.findings.fields import Kind, item_of
from rulefeed.engine.kernels.arrays import Flags, distinct
from rulefeed.engine.lists import entries
from rulefeed.engine.records.attempts import NONE, AttemptTable
from rulefeed.engine.records.courses import course_of, folded
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.results import Rules
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import VIEWS
from rulefeed.engine.views.taxonomy import Taxonomy
from rulefeed.engine.vocabulary import Vocabulary


class Item(NamedTuple):
    """It is about a course, a value of an attribute, or a term; or else about a node of the taxonomy."""

    name: str  # as the view spells it
    course: int = 0  # as the attempts number it
    band: int = NONE  # in `outcomes`
    value: int = 0  # as the profiles number it
    rank: int = NONE  # of a shift's term

    @property
    def attribute(self) -> str:
        return self.name.partition("=")[0]


class Rule(NamedTuple):
    view: str
    antecedent: tuple[Item, ...]
    consequent: tuple[Item, ...]
    kind: Kind | None = None  # of a finding

    def repeated(self, counts: np.ndarray) -> Rules:
        """This rule, once for each row of counts."""
        items = Vocabulary()
        sides = [*(items[item.name] for item in self.antecedent), *(-items[item.name] for item in self.consequent)]
        return Rules(self.view, np.tile(np.array(sides, np.int32), (len(counts), 1)), counts, items)


class Glossary:
    """Finds items by any spelling. A name that fewer than `min_count` students hold is treated as if it were absent."""

    def __init__(self, records: Transcripts, survey: Survey, settings: Settings) -> None:
        self._records, self._survey, self._settings = records, survey, settings
        self._table = table = AttemptTable(settings, records, graded=False)
        table.learn()
        self._counted_as = np.array(list(map(table.number, table.courses)), np.int32)  # by stored course
        holders = np.bincount(self._counted_as, survey.course_holders)
        self._courses = _Spellings(table.courses[course] for course in np.flatnonzero(holders >= settings.min_count))

    def rule(self, view: str, antecedent: Sequence[str], consequent: Sequence[str]) -> Rule:
        """Raises `SettingsError` if the view can have no such rule."""
        if view == FINDINGS:
            return self._finding(antecedent, consequent)
        left, right = (tuple(self._item(view, text) for text in side) for side in (antecedent, consequent))
        rule = Rule(view, left, right)
        if VIEWS[view].forward:
            if len(consequent) > 1:
                raise SettingsError(f"A rule of {view} has one item on the right")
            if not rule.consequent[0].course:
                raise SettingsError(f"{view} has no item {consequent[0]!r} for the right of a rule")
        else:
            rule = self._as_the_view_spells(rule)
        if len({item.name for item in [*rule.antecedent, *rule.consequent]}) < len(antecedent) + len(consequent):
            raise SettingsError(f"No rule of {view} has an item twice")
        return rule

    def courses_of(self, items: Iterable[Item]) -> Flags:
        """By stored course, those that bear on these items: their own, and all that share an ancestor with them."""
        items, taxonomy = list(items), Taxonomy(self._settings)
        is_wanted: Flags = np.isin(self._counted_as, [item.course for item in items if item.course])
        if taxonomy:
            nodes = [name for item in items if not item.value for name in (item.name, *_subjects(item.name))]
            roots = {folded(taxonomy.lineage(node)[0]) for node in nodes if node}
            is_wanted |= [bool(name) and folded(taxonomy.lineage(name)[0]) in roots for name in self._table.courses]
        return is_wanted

    def common_values(self, attribute: str) -> list[int]:
        profiles, known = self._records.profiles, len(self._records.profiles.pairs)
        place, _, value = profiles.spells(attribute, self._records.everyone(), self._survey.ranks)
        holders = np.bincount(distinct(place.astype(np.int64) * known + value) % known, minlength=1)
        return (np.flatnonzero(holders[1:] >= self._settings.min_count) + 1).tolist()

    @cached_property
    def _ancestors(self) -> "_Spellings":
        taxonomy = Taxonomy(self._settings)
        return _Spellings(node for course in self._courses.names if taxonomy for node in taxonomy.lineage(course)[:-1])

    def _item(self, view: str, text: str) -> Item:
        subjects = _subjects(text) if VIEWS[view].graded else [text]
        course = self._courses.find(*subjects)
        if not course and (value := self._value(text)):
            return value
        if not VIEWS[view].forward and (course or self._ancestors.find(*subjects)):
            return Item(text, self._table.number(course) if course else 0)
        if course and not VIEWS[view].graded:
            return Item(course, self._table.number(course))
        for band, result in enumerate(self._table.bands):
            if course and folded(name := f"{course}={result}") == folded(text):
                return Item(name, self._table.number(course), band)
        raise _absent(view, text)

    def _value(self, text: str) -> Item | None:
        pairs = self._records.profiles.pairs
        attribute = _Spellings(entries(self._settings.attributes)).find(text.partition("=")[0])
        name = attribute and _Spellings(pairs.names[value] for value in self.common_values(attribute)).find(text)
        return Item(name, value=pairs[name]) if name else None

    def _as_the_view_spells(self, rule: Rule) -> Rule:
        """Only a view of whole transcripts knows which intervals, regions and ancestors it has items for."""
        courses = self.courses_of([*rule.antecedent, *rule.consequent])
        records = Past(self._records, self._survey.ranks, takers(self._records, courses), courses).transcripts
        view = view_of(rule.view, self._settings, records)
        view.everyone()  # It learns its items.
        names = _Spellings(view.items.names)

        def spelled(item: Item) -> Item:
            if not (name := item.name if item.value else names.find(item.name)):
                raise _absent(rule.view, item.name)
            return item._replace(name=name)

        return rule._replace(antecedent=(*map(spelled, rule.antecedent),), consequent=(*map(spelled, rule.consequent),))

    def _finding(self, antecedent: Sequence[str], consequent: Sequence[str]) -> Rule:
        if len(antecedent) + len(consequent) > 2:
            raise SettingsError("A finding has one item on each side")
        table, text, course = self._table, antecedent[0], self._courses.find(*_subjects(consequent[0]))
        if not course or folded(consequent[0]) != folded(f"{course}=DFW"):
            raise SettingsError(f"{FINDINGS} has no item {consequent[0]!r} for the right of a rule")
        result = (Item(f"{course}=DFW", table.number(course), table.dfw),)
        for kind, other in (Kind.TOGETHER, [text]), (Kind.EARLIER, _subjects(text)):
            name = self._courses.find(*other)
            if (
                name
                and name != course
                and folded(spelled := item_of(kind, name, table.grading.weak_band)) == folded(text)
            ):
                return Rule(FINDINGS, (Item(spelled, table.number(name)),), result, kind)
        if value := self._value(text):
            return Rule(FINDINGS, (value,), result, Kind.ATTRIBUTE)
        if text.casefold().startswith("term="):
            term = self._survey.term(text.partition("=")[2])
            return Rule(FINDINGS, (Item(item_of(Kind.SHIFT, term.name, ""), rank=term.rank),), result, Kind.SHIFT)
        raise _absent(FINDINGS, text)


class _Spellings:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = [name for name in names if name]

    def find(self, *texts: str) -> str:
        """The first of these that is a name as it is written, or but for case and spaces; or else the empty name."""
        found = (text if text in self.names else self._by_folded.get(folded(text)) for text in texts)
        return next(filter(None, found), "")

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        return {folded(name): name for name in self.names}


def _subjects(item: str) -> list[str]:
    """What an item with a result may be about. In `X>=B`, the course's own name may end in `>`."""
    return [item.rpartition("=")[0], course_of(item)]


def _absent(view: str, text: str) -> SettingsError:
    return SettingsError(f"{view} has no item {text!r}")
