"""What students take next: in the very next term after a course, and again after failing it."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rulefeed.advising.catalogue import Catalogue
from rulefeed.advising.reasons import lists
from rulefeed.engine.kernels.arrays import Flags, Ints, Longs, offsets
from rulefeed.engine.records.attempts import NONE, Attempts
from rulefeed.engine.results import Rules
from rulefeed.engine.rules.measures import measure
from rulefeed.engine.summaries.tally import joined_key, split_key
from rulefeed.engine.vocabulary import Vocabulary

PREREQUISITE = 0.9
"""A course that is still offered is a prerequisite of another when this share of the other's takers took it earlier."""

USUALLY_RETAKEN = 0.25
"""A failed course must be retaken if it is a prerequisite, or if so many of those who failed it and went on did."""

_USUALLY_BEFORE = 0.8  # of those who took both
_SPARE_RULES = 25  # A course's next ones are considered so far beyond the number asked for, as some are taken already.


class _Ranked(NamedTuple):
    """Reasons for a course, the best first: the rules, by the least confidence that their counts vouch for.

    After them comes a retake of each course with no rule, in order of name.
    """

    rule: Longs  # a row of `Paths.rules`, for the first so many
    before: Ints  # 0 for a retake
    course: Ints
    is_needed: Flags  # It is a retake that must be made.


class _Lists(NamedTuple):
    """The list of key `k` is `values[starts[k]:starts[k + 1]]`."""

    starts: Longs
    values: NDArray[Any]

    @classmethod
    def by(cls, keys: Ints, values: NDArray[Any], size: int) -> Self:
        """Each list is in ascending order."""
        return cls(offsets(np.bincount(keys, minlength=size)), split_key(np.sort(joined_key(keys, values)))[1])

    def of(self, keys: NDArray[Any], most: int | None = None) -> tuple[Longs, NDArray[Any]]:
        """The first values of these keys' lists, end to end, each with the place of its key."""
        sizes = (self.starts[keys + 1] - self.starts[keys]).clip(0, most)
        place = np.arange(len(keys)).repeat(sizes)
        return place, self.values[np.arange(len(place)) + (self.starts[keys] - offsets(sizes)[:-1]).repeat(sizes)]


class Paths:
    """Courses are numbered as in the catalogue, and so are their items in `rules`. The items for DFW follow them."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        one, other, sums = catalogue.pairs
        ways = (one, other, "forward", "backward"), (other, one, "backward", "forward")
        self._pairs = pl.concat(
            pl.DataFrame(
                {"before": a, "course": b, "both": sums["both"], "later": sums[way], "earlier": sums[back]}
                | {"next": sums[f"{way}_next"]}
            )
            for a, b, way, back in ways
        )
        """Each pair both ways round. `later` counts those who took `course` later than `before`, and so on."""

    @cached_property
    def rules(self) -> Rules:
        """`A ⇒ B` and `A=DFW ⇒ A`, each among those with its antecedent who went on to a later term."""
        catalogue, names = self._catalogue, self._catalogue.names.to_list()
        offerings = catalogue.offerings.columns
        went_on, failed, left, repeated = (
            catalogue.by_course(offerings[name] * (catalogue.inside if name == "continued" else catalogue.counted))
            for name in ("continued", "dfw", "left", "repeated")
        )
        before, course, count = (
            self._pairs.filter(pl.col("next") >= catalogue.least)["before", "course", "next"].to_numpy().T
        )
        retaken = np.flatnonzero(repeated >= catalogue.least)
        sides = np.column_stack([np.append(before, len(names) + np.arange(len(retaken))), -np.append(course, retaken)])
        counts = [
            np.append(count, repeated[retaken]),
            np.append(went_on[before], (failed - left)[retaken]),
            catalogue.takers[-sides[:, 1]],
        ]
        counts.append(np.full(len(sides), catalogue.takers[0]))
        items = Vocabulary([*names[1:], *(f"{names[each]}=DFW" for each in retaken)])
        return Rules("next", sides.astype(np.int32), np.column_stack(counts).astype(np.int32), items)

    @cached_property
    def _ranked(self) -> _Ranked:
        rules, names = self.rules, self._catalogue.names
        keys = pl.DataFrame({"doubt": -measure("confidence_low", rules), "id": rules.ids()})
        order = keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy().astype(np.int64)
        before, course = rules.sides[order, 0], np.append(-rules.sides[order, 1], names.arg_sort()).astype(np.int32)
        before = np.append(before * (before < len(names)), np.zeros(len(names), np.int32))
        is_needed = np.isin(course, self._prerequisites.values)
        is_needed[: len(order)] |= measure("confidence", rules)[order] >= USUALLY_RETAKEN
        return _Ranked(order, before, course, is_needed & (before == 0))

    @cached_property
    def _prerequisites(self) -> _Lists:
        catalogue, pairs = self._catalogue, self._pairs
        is_needed = pairs["later"].to_numpy() >= PREREQUISITE * catalogue.takers[pairs["course"]]
        return self._befores(is_needed & catalogue.offered[pairs["before"]])

    @cached_property
    def _implied(self) -> _Lists:
        """For each course, those that nearly all of its takers had taken by the same term."""
        by_then = (self._pairs["both"] - self._pairs["earlier"]).to_numpy()
        return self._befores(by_then >= PREREQUISITE * self._catalogue.takers[self._pairs["course"]])

    def lacking(self, held: pl.DataFrame, student: NDArray[Any], course: NDArray[Any]) -> tuple[Longs, Ints]:
        """The prerequisites of these students' courses that no course held implies, and the place that each is for.

        Each course implies itself.
        """
        holder, implied = self._implied.of(held["course"].to_numpy())
        place, needed = self._prerequisites.of(course)
        is_lacking = ~self._are_among(student[place], needed, held["student"].to_numpy()[holder], implied)
        return place[is_lacking], needed[is_lacking]

    def suggestions(self, held: pl.DataFrame, offered: Flags, top: int) -> pl.DataFrame:
        """`student`, `course`, `ready` and `rules`, the best first: needed retakes, then what the student is ready for.

        `held` is what `courses_held` gives, and `offered` has a flag for each course.
        """
        ranked, size = self._ranked, len(self._ranked.course)
        student, place = self._reasons(held, offered, top)

        # A course stands where the best of the reasons for it does.
        student_course, place = np.divmod(np.sort((student * len(offered) + ranked.course[place]) * size + place), size)
        bounds = np.flatnonzero(np.diff(student_course, prepend=-1, append=-1))
        (student, course), best = np.divmod(student_course[bounds[:-1]], len(offered)), place[bounds[:-1]]
        is_ready = np.bincount(self.lacking(held, student, course)[0], minlength=len(course)) == 0
        order = np.argsort((4 * student + 2 * ~ranked.is_needed[best] + ~is_ready) * size + best)
        chosen = order[np.arange(len(order)) - np.searchsorted(student, student) < top]

        owner, place = _Lists(bounds, place).of(chosen)
        is_rule = place < len(ranked.rule)
        rules = lists(pl.Series(ranked.rule), owner[is_rule], place[is_rule], len(chosen))
        columns = {"student": student[chosen].astype(np.int32), "course": course[chosen].astype(np.int32)}
        return pl.DataFrame({**columns, "ready": is_ready[chosen], "rules": rules})

    def _reasons(self, held: pl.DataFrame, offered: Flags, top: int) -> tuple[Longs, Longs]:
        """The places in `_ranked` that lead to a course which is new to a student or failed, each with its student."""
        ranked, latest, failed = self._ranked, self._latest(held), held.filter("is_failed")
        is_offered = offered[ranked.course]
        places = np.flatnonzero(is_offered & (ranked.before > 0))
        holder, onward = _Lists.by(ranked.before[places], places, len(offered)).of(
            latest["before"].to_numpy(), most=top + _SPARE_RULES
        )
        student = latest["student"].to_numpy()[holder]
        is_new = ~self._are_among(student, ranked.course[onward], *held["student", "course"].to_numpy().T)

        has_rule = np.arange(len(ranked.course)) < len(ranked.rule)
        places = np.flatnonzero(is_offered & (ranked.before == 0) & (has_rule | ranked.is_needed))
        holder, again = _Lists.by(ranked.course[places], places, len(offered)).of(failed["course"].to_numpy(), most=1)
        student = np.append(student[is_new], failed["student"].to_numpy()[holder])
        return student.astype(np.int64), np.append(onward[is_new], again)

    def _befores(self, chosen: Flags) -> _Lists:
        """By course, the `before` of each chosen row of `_pairs`. A course's pair with itself is there twice."""
        course, before = self._pairs.filter(chosen).select("course", "before").unique().to_numpy().T
        return _Lists.by(course, before, len(self._catalogue.names))

    def _are_among(self, student: Ints, course: Ints, students: Ints, courses: Ints) -> Flags:
        """Whether each student and course is one of the other pairs."""
        size = np.int64(len(self._catalogue.names))
        return np.isin(student * size + course, students * size + courses)

    def _latest(self, held: pl.DataFrame) -> pl.DataFrame:
        """`student` and `before`: where each student stands.

        That is the last term's courses. Without terms, it is those that do not usually come before another one held.
        """
        held = held.filter(self._catalogue.takers[held["course"]] > 0, pl.col("course") > 0)
        latest = held.filter(pl.col("rank") == pl.max("rank").over("student")).select(
            "student", "rank", before="course"
        )
        usual = self._pairs.filter(pl.col("later") >= _USUALLY_BEFORE * pl.col("both"))
        passed = latest.filter(rank=NONE).join(usual, on="before").join(held, on=["student", "course"], how="semi")
        return latest.join(passed, on=["student", "before"], how="anti").drop("rank")


def courses_held(past: Attempts, dfw: int) -> pl.DataFrame:
    """A row for each `student` and `course`, with the `rank` of its last attempt, and how it stands."""
    columns = {
        "student": past.holders(),
        "course": past.course,
        "rank": past.rank,
        "band": past.band,
        "grade": past.grade,
    }
    frame = (
        pl.DataFrame(columns)
        .group_by("student", "course")
        .agg(
            pl.max("rank"),
            is_passed=((pl.col("band") != NONE) & (pl.col("band") != dfw)).any(),
            is_under_way=pl.last("grade") == 0,
            has_dfw=(pl.col("band") == dfw).any(),
        )
    )
    return frame.with_columns(is_failed=pl.col("has_dfw") & ~pl.col("is_passed") & ~pl.col("is_under_way")).drop(
        "has_dfw"
    )
