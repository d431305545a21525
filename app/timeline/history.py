"""A state's rules through time. "In a term" means what `mine --until` that term gives on the state's records."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rulefeed.api.mining import Views, among, rules_of
from rulefeed.engine.analyses.past import Past
from rulefeed.engine.analyses.rule_history import Sides, totals, trace
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.records import courses
from rulefeed.engine.records.courses import course_of, folded
from rulefeed.engine.results import Rules
from rulefeed.engine.roles import PLAIN
from rulefeed.engine.rules.measures import COUNTS, measure_names
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import VIEWS, view_names
from rulefeed.engine.views.base import View
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.explore.stored import Stored
from rulefeed.results import frames
from rulefeed.results.tables import Record
from rulefeed.results.term_tables import CHANGES, Comparison, History
from rulefeed.state.store import Reader

_ID = re.compile("[0-9a-f]{16}")
_EXAMPLE = "'MATH101=DFW & PHYS101=C => PHYS201=DFW'"


class Named(NamedTuple):
    view: str | None
    antecedent: Sequence[str]
    consequent: Sequence[str]


def history(
    state: str | os.PathLike[str], rule: Any, *, view: Views = None, measures: str | Iterable[str] = ()
) -> History:
    """A rule's exact counts at the end of each term, whether or not it held then. One under `min_count` is null.

    `rule` is a record from a table, its JSON object, the id of a current rule, or text such as `A & B => C`. Text
    needs a `view` if several of the state's could have it.
    """
    measures = measure_names(measures)
    named = identified(rule, state)
    return Timeline(Stored(state)).history(named, view, measures)


class Timeline:
    """A state's records in term order, which any number of threads may trace rules through."""

    def __init__(self, stored: Stored) -> None:
        self._settings, self._views = stored.settings, stored.views
        self._past, self._turn = Past(stored.transcripts, stored.settings.term_order), Lock()
        if not self._past.terms:
            raise SettingsError("This state's records have no terms, so its rules have no history. Use `rules`.")
        self._totals: dict[str, Ints] = {}  # by view

    def history(self, rule: Named, view: Views = None, measures: Sequence[str] = ()) -> History:
        settings = self._settings
        with self._turn:  # Tracing moves the past through its terms, and leaves it at the last.
            past = _narrowed(self._past, settings, [*rule.antecedent, *rule.consequent])
            chosen, sides = _placed(rule, view_names(view or rule.view or self._views), past, settings)
            counts, shown = trace(past, chosen, sides), chosen.roles.shown
            if past is not self._past and not chosen.among_takers:
                if chosen.name not in self._totals:
                    whole = VIEWS[chosen.name](settings, self._past.transcripts, Vocabulary())
                    self._totals[chosen.name] = totals(self._past, whole)
                counts[:, -1] = self._totals[chosen.name]
        row = np.append(shown[sides.antecedent], -shown[sides.consequent])
        rules = Rules(chosen.name, np.tile(row, (len(counts), 1)), counts, chosen.items)
        frame = _discreet(rules, measures, settings.min_count)
        return History(frame.insert_column(0, pl.Series("term", past.terms)), measures)


def compare(
    state: str | os.PathLike[str],
    before: str | None = None,
    after: str | None = None,
    *,
    view: Views = None,
    course: str | Sequence[str] = (),
    measures: str | Iterable[str] = (),
) -> Comparison:
    """The rules that appeared, vanished or moved between two terms: by default the last, and the one before it.

    A rule has moved if its confidence has, by more than the state's tolerance. It comes with its counts in the
    later term, unless it has vanished.
    """
    measures = measure_names(measures)
    settings = (stored := Stored(state)).settings
    views, past = among(view, stored.views), Past(stored.transcripts, settings.term_order)
    if len(past.terms) < 2:
        raise SettingsError("This state has no two terms to compare. Replay more terms into it.")
    after = past.terms[-1] if after is None else past.term(after)
    earlier = past.terms[: past.terms.index(after)]
    before = (earlier or [after])[-1] if before is None else past.term(before)
    if before not in earlier:
        raise SettingsError(f"--before is a term earlier than --after, {after}. The terms are {', '.join(past.terms)}.")

    def rules_in(term: str) -> pl.DataFrame:
        past.go_to(term)
        rules = stored.rules(views) if term == past.terms[-1] else rules_of(past.transcripts, views, settings)
        return rules.filter(course=course).with_measures(measures).to_polars()

    old, new = rules_in(before), rules_in(after)
    was = old.select("id", pl.col("count", "antecedent_count", "confidence", "lift").name.suffix("_before"))
    shift = pl.col("confidence") - pl.col("confidence_before")
    moved = new.join(was, on="id").filter(shift.abs() > settings.tolerance * pl.col("confidence_before"))
    groups = (
        new.join(old, on="id", how="anti").sort(-pl.col("leverage"), "id"),
        old.join(new, on="id", how="anti").sort(-pl.col("leverage"), "id"),
        moved.with_columns(shift=shift).sort(-shift.abs(), "id"),
    )
    labelled = (
        group.select(pl.lit(name).alias("change"), pl.all()) for name, group in zip(CHANGES, groups, strict=True)
    )
    return Comparison(pl.concat(labelled, how="diagonal_relaxed"), before, after, measures)


def identified(rule: Any, state: str | os.PathLike[str]) -> Named:
    """A rule as `history` takes it. An id is looked up among those that the state has published."""
    if isinstance(rule, str) and _ID.fullmatch(rule):
        rule = _published(rule, state)
    fields = vars(rule) if isinstance(rule, Record) else rule
    if isinstance(rule, str) and len(halves := re.split("=>|⇒| -> ", rule)) == 2:
        fields = {side: re.split(r"\s&\s", half) for side, half in zip(frames.SIDES, halves, strict=True)}
    if isinstance(fields, Mapping):
        sides = [fields.get(side) for side in frames.SIDES]
        left, right = ([str(item).strip() for item in side] if isinstance(side, list | tuple) else [] for side in sides)
        if left and right and all(left + right):
            return Named(fields.get("view"), left, right)
    raise SettingsError(f"A rule is named by its id, or written out in quotes: {_EXAMPLE}.")


def _published(rule_id: str, state: str | os.PathLike[str]) -> dict[str, Any]:
    with Reader(state) as reader:
        parts, _ = reader.snapshot()
    for rules in (part.rules for part in parts):
        if len(found := rules.take(rules.ids() == np.uint64(int(rule_id, 16)))):
            return frames.rule_frame(found).row(0, named=True)
    raise SettingsError(f"No current rule has the id {rule_id}. Write the rule out instead, as in {_EXAMPLE}.")


def _narrowed(past: Past, settings: Settings, items: Sequence[str]) -> Past:
    """Only the rows in the courses that these items name, unless other records bear on who holds them."""
    final = courses.aliases(settings)
    names = [folded(final.get(name, name)) for name in past.transcripts.courses.names]
    meanings = [{folded(item), folded(course_of(item))} for item in items]
    is_wider = settings.taxonomy or settings.subjects or settings.window
    if is_wider or any(meaning.isdisjoint(names) for meaning in meanings):
        return past
    return past.of_courses(np.isin(names, list(set.union(*meanings) - {""})))


def _placed(rule: Named, names: Sequence[str], past: Past, settings: Settings) -> tuple[View, Sides]:
    """The one view of these that has the rule's items."""
    views = [VIEWS[name](settings, past.transcripts, Vocabulary()) for name in names]
    fitting, reasons = [], []
    for view in views:
        view.everyone()  # It learns its items.
        try:
            fitting.append((view, _sides(rule, view)))
        except SettingsError as error:
            reasons.append(str(error))
    if not fitting:
        raise SettingsError(f"{'; '.join(reasons)}. Write the rule as `rules --format csv` does, as in {_EXAMPLE}.")
    if len(fitting) > 1:
        raise SettingsError(
            f"That can be a rule of {' or '.join(view.name for view, _ in fitting)}. Name one with --view."
        )
    return fitting[0]


def _sides(rule: Named, view: View) -> Sides:
    shown, context = view.roles.shown, view.roles.context
    spellings = {folded(name): number for name, number in view.items.items()}

    def item(name: str, is_target: bool) -> int:
        matches = shown == view.items.get(name, spellings.get(folded(name), -1))
        if context is not None:
            matches &= context > PLAIN if is_target else context == PLAIN
        if not matches.any():
            raise SettingsError(f"{view.name} has no item {name!r}{' for the right of a rule' * is_target}")
        return int(matches.argmax())

    left, right = [item(name, False) for name in rule.antecedent], [item(name, True) for name in rule.consequent]
    if len(set(shown[left + right])) < len(left + right):
        raise SettingsError(f"No rule of {view.name} has an item twice")
    if context is not None and len(right) > 1:
        raise SettingsError(f"A rule of {view.name} has one item on the right")
    return Sides(left, right)


def _discreet(rules: Rules, measures: Sequence[str], least: int) -> pl.DataFrame:
    """With no count under `least`, and no measure that would give one away."""
    with np.errstate(divide="ignore", invalid="ignore"):
        frame = frames.rule_frame(rules, measures)
    needs = {name: name for name in COUNTS} | {"base_rate": "consequent_count"}
    figures = frame.columns[frame.columns.index("count") :]
    return frame.with_columns(pl.when(pl.col(needs.get(name, "count")) >= least).then(name) for name in figures)
