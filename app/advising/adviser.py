"""Advice: the courses to consider next, the risks in them, and the rules behind both."""

import logging
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from rulefeed.advising.advice import Advice
from rulefeed.advising.matching import Paths, Reasons, explain, grouped, suggest
from rulefeed.engine.baskets import Baskets
from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs
from rulefeed.engine.lists import entries
from rulefeed.engine.records.transcripts import GRADE
from rulefeed.engine.results import Rules
from rulefeed.engine.rules.measures import COUNTS, measure, rank
from rulefeed.engine.views.choice import Choice
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.explore.catalogue import Catalogue, attempted
from rulefeed.explore.wording import ASSOCIATIONS
from rulefeed.results.frames import SIDES, rule_frame

TOP, MOST = 5, 100  # courses for one student
REASONS = 3
PREREQUISITE = 0.9
"""A course that is still offered is a prerequisite of another when this share of the other's takers took it earlier."""

_NO_EVIDENCE = "Risk: no evidence for this transcript. "
_FIELDS = ("id", "view", *SIDES, *COUNTS, "confidence", "base_rate", "lift")

Names = str | Iterable[str]
Transcript = Names | Mapping[str, str | None]


def advise(
    state: str | os.PathLike[str],
    *,
    student: str | int | None = None,
    taken: Transcript | None = None,
    everyone: bool = False,
    planned: Names | None = None,
    offered: Names | None = None,
    top: int = TOP,
) -> Advice:
    """The courses to consider next and the risks in them, for a `student`, for what was `taken`, or for `everyone`.

    `taken` is text such as `MATH101=B,CS101`, a list of such entries, or a mapping. With `planned` courses, the advice
    has their risks alone. `offered` replaces the courses of the last year as those that may be suggested.
    """
    named = (student is not None) + (taken is not None) + everyone
    if named > 1 or (not named and planned is None):
        raise SettingsError("Advice is for one of --student ID, --taken 'MATH101=B,CS101' and --all. Name one.")
    if (catalogue := Catalogue.of(state)).unordered:
        raise catalogue.unordered
    adviser = Adviser(catalogue)
    whom = adviser.stored(student) if everyone or student is not None else adviser.typed(taken or ())
    advice = adviser.advise(whom, planned=planned, offered=offered, top=top)
    if advice.unknown:
        logging.getLogger("rulefeed").warning("No evidence: the records have no %s.", ", ".join(advice.unknown))
    return advice


class Advisees(NamedTuple):
    held: Baskets
    names: pl.Series | None = None  # only when they are everyone
    unknown: tuple[str, ...] = ()  # typed courses that the records lack


class _Evidence(NamedTuple):
    rules: Rules  # strongest first
    course: Ints
    reasons: Reasons


class Adviser:
    """Indexes a catalogue's rules once. Its items are the courses, then each course's results, then attributes."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, names, bands = catalogue, catalogue.courses.names, catalogue.grading.bands
        self._items = items = Vocabulary(names[1:])
        self._results = items.numbers([f"{name}={band}" for name in names for band in bands]).reshape(-1, len(bands))
        items.numbers([*catalogue.paths.items, *catalogue.risks.items])
        self._next, self._risks = self._indexed(catalogue.paths_with_retakes()), self._indexed(catalogue.risks)
        rules, course, (_, antecedents) = self._next
        first = antecedents.max(axis=1, initial=0)
        is_needed = measure("count", rules) >= PREREQUISITE * measure("consequent_count", rules)
        is_needed &= np.isin(first, np.flatnonzero(catalogue.offered))
        self._paths = Paths(
            grouped(first, np.arange(len(rules), dtype=np.int32), len(self._items)),
            course,
            grouped(course[is_needed], first[is_needed], len(self._items)),
        )

    def stored(self, student: str | int | None = None) -> Advisees:
        """One student of the state, or everyone. Their whole transcripts count, whatever the window."""
        catalogue, records = self._catalogue, self._catalogue.transcripts
        students = records.everyone()[records.registers.size[: len(records.students.names)] > 0]
        names = None
        if student is None:
            names = pl.Series("student", records.students.names).gather(students)
            students, names = students[names.arg_sort()], names.sort()
        elif not len(students := students[students == records.students.get(str(student).strip(), 0)]):
            raise InputError("This state has no such student. Check the id, with its case and leading zeros.")

        whole, grading = catalogue.settings.changed({"window": 0}), catalogue.grading
        last, first, best = (
            attempted(Choice(whole, records, bands, retakes), students)
            for bands, retakes in ((None, "last"), (grading, "first"), (grading, "best"))
        )
        width = np.int64(len(catalogue.courses))
        under_way = (last.student * width + last.course)[records.registers.rows[last.row, GRADE] == 0]
        is_open = best.band == catalogue.dfw
        is_open[is_open] = ~np.isin((best.student * width + best.course)[is_open], under_way)
        holders = [last.student, first.student, best.student[is_open]]
        items = [last.course, self._results[first.course, first.band], -best.course[is_open]]
        for attribute in catalogue.attributes:
            values = Vocabulary()
            codes = values.numbers(records.profiles.values(attribute, students))
            holders.append(np.arange(len(students), dtype=np.int32))
            items.append(self._numbers(f"{attribute}={value}" for value in values.names)[codes])
        return Advisees(grouped(np.concatenate(holders), np.concatenate(items), len(students)), names)

    def typed(self, taken: Transcript) -> Advisees:
        """Entries are `COURSE`, `COURSE=GRADE` or `attribute=value`. A course that comes again is a retake."""
        catalogue, held, failed = self._catalogue, list[str](), list[str]()
        results: dict[str, list[str | None]] = {}
        for name, grade in taken.items() if isinstance(taken, Mapping) else map(self._entry, _listed(taken)):
            if name in catalogue.attributes:
                held.append(f"{name}={grade}")
            else:
                results.setdefault(catalogue.spelled(name), []).append(self._band("" if grade is None else str(grade)))
        for name, bands in results.items():
            held += [name, *[f"{name}={band}" for band in bands if band][:1]]
            if set(bands) == {"DFW"}:
                failed.append(name)
        items = np.append(self._numbers(held), -self._numbers(failed))
        return Advisees(grouped(np.zeros_like(items), items, 1), unknown=self._unknown(results))

    def advise(
        self, whom: Advisees, *, planned: Names | None = None, offered: Names | None = None, top: int = TOP
    ) -> Advice:
        catalogue, students = self._catalogue, len(whom.held.starts)
        if not isinstance(top, int) or not 1 <= top <= MOST:
            raise SettingsError(f"--top is a number of courses from 1 to {MOST}, not {top!r}.")
        if planned is not None and offered is not None:
            raise SettingsError("--planned names the courses already. Leave out --offered.")
        named = list(dict.fromkeys(map(catalogue.spelled, _listed(planned or offered or ()))))
        numbers = np.array([catalogue.courses.get(name, 0) for name in named], np.int32)
        if planned is not None:
            if not 1 <= len(named) <= MOST:
                raise SettingsError(f"--planned lists 1 to {MOST} courses, as in 'MATH201,PHYS201'.")
            student, place = np.divmod(np.arange(students * len(named)), len(named))
            course, names, ready = numbers[place], pl.Series(named).gather(place), None
        else:
            is_offered = np.zeros(len(self._items), bool)
            is_offered[np.flatnonzero(catalogue.offered) if offered is None else numbers] = True
            courses, is_ready = np.zeros((students, top), np.int32), np.zeros((students, top), bool)
            suggest(whom.held, self._paths, is_offered, courses, is_ready)
            student, place = (axis.copy() for axis in np.nonzero(courses))
            course, ready = courses[student, place], is_ready[student, place]
            names = catalogue.frame["course"].gather(course)
        frame = self._explained(whom, student, course, ready)
        frame = frame.select(pl.Series("rank", place + 1), names.alias("course"), pl.all())
        if whom.names is not None:
            frame.insert_column(0, whom.names.gather(student))
        return Advice(frame, catalogue.attributes, tuple(dict.fromkeys([*whom.unknown, *self._unknown(named)])))

    def _explained(self, whom: Advisees, student: Longs, course: Ints, ready: Flags | None) -> pl.DataFrame:
        """The fields that follow each pair of a student and a course. `ready` is `None` for planned courses."""
        (items, starts, ends), most = whom.held, REASONS if whom.names is None else 1
        failures = np.arange(len(starts)).repeat(ends - starts)[items < 0] * len(self._items) - items[items < 0]

        def cited(evidence: _Evidence, course: Ints) -> pl.Series:
            found = np.full((len(student), most), -1, np.int32)
            explain(whom.held, student, course, evidence.reasons, np.full(len(self._items), -1, np.int32), found)
            return _lists(evidence.rules, found)

        def first_confidence(rules: str) -> pl.Expr:
            return pl.col(rules).list.first().struct.field("confidence")

        columns = {
            "retake": np.isin(student * len(self._items) + course, failures),
            "ready": pl.Series([None] * len(course) if ready is None else ready, dtype=pl.Boolean),
            "base_risk": self._catalogue.frame["dfw_rate"].gather(course),
            "rules": cited(self._next, np.zeros_like(course) if ready is None else course),
            "risks": cited(self._risks, course),
        }
        has_risk = pl.col("risks").list.len() > 0
        return pl.DataFrame(columns).select(
            "retake",
            "ready",
            first_confidence("rules").alias("confidence"),
            first_confidence("risks").alias("risk"),
            "base_risk",
            "rules",
            "risks",
            note=pl.when(has_risk).then(pl.lit(ASSOCIATIONS)).otherwise(pl.lit(_NO_EVIDENCE + ASSOCIATIONS)),
        )

    def _indexed(self, rules: Rules) -> _Evidence:
        """Rules by the least confidence that their counts vouch for, with their items numbered as here."""
        rules = rules.take(np.lexsort([rules.ids(), rank("confidence_low", rules)]))
        names, targets = rules.items.names, -rules.sides.min(axis=1, initial=0)
        about = [name.removesuffix("=DFW") for name in names] if rules.view == "outcomes" else names
        course, antecedents = self._numbers(about)[targets], self._numbers(names)[np.maximum(rules.sides, 0)]
        reasons = Reasons(grouped(course, np.arange(len(rules), dtype=np.int32), len(self._items)), antecedents)
        return _Evidence(rules, course, reasons)

    def _numbers(self, names: Iterable[str]) -> Ints:
        """0 for an item that no rule can have."""
        return np.array([self._items.get(name, 0) for name in names], np.int32)

    def _entry(self, entry: str) -> tuple[str, str]:
        """A course's own name may hold `=`."""
        if "=" not in entry or self._catalogue.spelled(entry) in self._catalogue.courses:
            return entry, ""
        name, _, grade = map(str.strip, entry.rpartition("="))
        if not name:
            raise SettingsError(f"--taken has no course before {entry!r}. Write it as in 'MATH101=B,CS101'.")
        return name, grade

    def _band(self, grade: str) -> str | None:
        """A band's own name will do for a grade."""
        grading = self._catalogue.grading
        if named := next((band for band in grading.bands if band.casefold() == grade.casefold()), None):
            return named
        try:
            return grading.band(grade)
        except InputError:
            bands = ", ".join(grading.bands)
            raise InputError(
                f"The grade {grade!r} is not on this state's scale. Use one that is, or {bands}."
            ) from None

    def _unknown(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in names if name not in self._catalogue.courses)


def _listed(names: Names) -> list[str]:
    return entries(names) if isinstance(names, str) else [name for each in names if (name := str(each).strip())]


def _lists(rules: Rules, found: Ints) -> pl.Series:
    """For each row of rule numbers, padded with -1, a list of the rules."""
    used, places = np.unique(found[found >= 0], return_inverse=True)
    cited = pl.DataFrame({"row": np.nonzero(found >= 0)[0]}).with_columns(
        rule_frame(rules.take(used)).select(_FIELDS).to_struct("rules").gather(places)
    )
    lists = pl.DataFrame({"row": np.arange(len(found))}).join(
        cited.group_by("row").agg("rules"), on="row", how="left", maintain_order="left"
    )
    return lists["rules"].fill_null([])
