"""A state's rules through time. "In a term" means what `mine --until` that term gives on the state's records."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from rulefeed.api.mining import rules_of
from rulefeed.api.stored import Views, among, rule_table
from rulefeed.engine.analyses.history.items import Glossary, Rule
from rulefeed.engine.analyses.history.rule_history import Histories
from rulefeed.engine.analyses.past import Past, Survey, Term
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.results import Checkpoint
from rulefeed.engine.rules.measures import measure_names
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import view_names
from rulefeed.results import frames
from rulefeed.results.tables import Record
from rulefeed.results.term_tables import CHANGES, Comparison, History
from rulefeed.state.reader import Reader, Snapshot
from rulefeed.timeline.figures import history_frame

_ID = re.compile("[0-9a-f]{16}")
_EXAMPLE = "'MATH101=DFW & PHYS101=C => PHYS201=DFW'"


class _Written(NamedTuple):
    view: str | None
    antecedent: Sequence[str]
    consequent: Sequence[str]


def history(
    state: str | os.PathLike[str],
    rule: Any,
    *,
    view: Views = None,
    measures: str | Iterable[str] = (),
    per_term: bool = False,
    by: str | None = None,
) -> History:
    """A rule's exact counts at the end of each term, and whether it `held` then. A count under `min_count` is null.

    `rule` is a record from a table, its JSON object, the id of a current rule, or text such as `A & B => C`. Text
    needs a `view` if several of the state's could have it. `per_term` counts each term's takers alone, and `by` names
    an attribute, to count the students of each of its values.
    """
    with Timeline(state) as timeline:
        return timeline.history(rule, view, measures, per_term=per_term, by=by)


class Timeline:
    """Gives the history of any rule of a state, to any number of threads, and follows the batches that it gains."""

    def __init__(self, state: str | os.PathLike[str]) -> None:
        self._reader, self._turn = Reader(state), Lock()
        self._histories = Histories(Settings())
        self._followed: Checkpoint | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._turn:
            self._reader.close()

    def history(
        self,
        rule: Any,
        view: Views = None,
        measures: str | Iterable[str] = (),
        *,
        per_term: bool = False,
        by: str | None = None,
    ) -> History:
        measures = measure_names(measures)
        with self._turn:
            now, histories = self._follow()
            written = _written(rule, now)
            if not histories.survey.terms and (per_term or not by):
                raise SettingsError(
                    "This state has no terms that `min_count` students hold, so its rules have no history. Use `rules`."
                )
            found = _placed(written, view_names(view or written.view or now.views), histories.glossary)
            if by:
                overall, groups = histories.grouped(found, per_term, by)
            else:
                is_current = found.view in now.views and found.view not in now.suspended
                current = (now.rules(found.view), now.summary(found.view).total) if is_current else None
                groups = histories.cumulative(found, current)
                overall = groups[-1].sums
                if per_term:
                    overall, own = histories.grouped(found, per_term, None)
                    groups = [group._replace(sums=each.sums) for group, each in zip(groups, own, strict=True)]
        frame = history_frame(found, groups, overall, measures, now.settings)
        return History(frame, measures, per_term=per_term, min_count=now.settings.min_count)

    def _follow(self) -> tuple[Snapshot, Histories]:
        with self._reader.transaction():
            now, records = self._reader.current(), self._reader.followed_transcripts()
        if now.settings != self._histories.settings:
            self._histories, self._followed = Histories(now.settings), None
        if now.checkpoint != self._followed:
            self._histories.follow(records)
            self._followed = now.checkpoint
        return now, self._histories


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
    with Reader(state) as reader, reader.transaction():
        now, records = reader.current(), reader.transcripts()
    settings, views, survey = now.settings, among(view, now.views), Survey(records, now.settings)
    if len(survey.terms) < 2:
        raise SettingsError("This state has no two terms that `min_count` students hold. Replay more terms into it.")
    later = survey.terms[-1] if after is None else survey.term(after)
    earlier = survey.terms[max(survey.terms.index(later) - 1, 0)] if before is None else survey.term(before)
    if earlier.rank >= later.rank:
        names = ", ".join(term.name for term in survey.terms)
        raise SettingsError(f"--before is a term earlier than --after, {later.name}. The terms are {names}.")
    past = Past(records, survey.ranks)

    def rules_in(term: Term) -> pl.DataFrame:
        past.go_back_to(term)
        is_current = term.fingerprint == survey.fingerprint
        rules = rule_table(now, views) if is_current else rules_of(past.transcripts, views, settings)
        return rules.filter(course=course).with_measures(measures).to_polars()

    new, old = rules_in(later), rules_in(earlier)
    was = old.select("id", pl.col("count", "antecedent_count", "confidence", "lift").name.suffix("_before"))
    shift = pl.col("confidence") - pl.col("confidence_before")
    moved = new.join(was, on="id").filter(shift.abs() > settings.tolerance * pl.col("confidence_before"))
    findings_first = [pl.col("excess").abs()] if "excess" in new.columns else []

    def ordered(rules: pl.DataFrame, *keys: pl.Expr) -> pl.DataFrame:
        return rules.sort(*(-key for key in keys), "id", nulls_last=True)

    groups = (
        ordered(new.join(old, on="id", how="anti"), *findings_first, pl.col("leverage")),
        ordered(old.join(new, on="id", how="anti"), *findings_first, pl.col("leverage")),
        ordered(moved.with_columns(shift=shift), shift.abs()),
    )
    labelled = (
        group.select(pl.lit(name).alias("change"), pl.all()) for name, group in zip(CHANGES, groups, strict=True)
    )
    return Comparison(pl.concat(labelled, how="diagonal_relaxed"), earlier.name, later.name, measures)


def _written(rule: Any, now: Snapshot) -> _Written:
    """A rule as `history` takes it. An id is looked up among those that hold now."""
    if isinstance(rule, str) and _ID.fullmatch(rule):
        rule = _with_id(rule, now)
    fields = vars(rule) if isinstance(rule, Record) else rule
    if isinstance(rule, str) and len(halves := re.split("=>|⇒| -> ", rule)) == 2:
        fields = {side: re.split(r"\s&\s", half) for side, half in zip(frames.SIDES, halves, strict=True)}
    if isinstance(fields, Mapping):
        sides = [fields.get(side) for side in frames.SIDES]
        left, right = ([str(item).strip() for item in side] if isinstance(side, list | tuple) else [] for side in sides)
        if left and right and all(left + right):
            return _Written(fields.get("view"), left, right)
    raise SettingsError(f"A rule is named by its id, or written out in quotes: {_EXAMPLE}.")


def _with_id(rule_id: str, now: Snapshot) -> dict[str, Any]:
    for rules in map(now.rules, now.views):
        if len(found := rules.take(rules.ids() == np.uint64(int(rule_id, 16)))):
            return frames.rule_frame(found).row(0, named=True)
    raise SettingsError(f"No current rule has the id {rule_id}. Write the rule out instead, as in {_EXAMPLE}.")


def _placed(rule: _Written, views: Sequence[str], glossary: Glossary) -> Rule:
    """The rule, in the one view of these that has its items."""
    fitting, reasons = [], []
    for view in views:
        try:
            fitting.append(glossary.rule(view, rule.antecedent, rule.consequent))
        except SettingsError as error:
            reasons.append(str(error).rstrip("."))
    if not fitting:
        raise SettingsError(f"{'; '.join(reasons)}. Write the rule as `rules --format csv` does, as in {_EXAMPLE}.")
    if len(fitting) > 1:
        raise SettingsError(
            f"That can be a rule of {' or '.join(each.view for each in fitting)}. Name one with --view."
        )
    return fitting[0]
