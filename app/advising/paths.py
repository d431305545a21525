"""What students take next: in the very next term after a course, and again after failing it."""

from functools import cached_property

import numpy as np
import polars as pl

from rulefeed.advising.catalogue import Catalogue
from rulefeed.engine.records.attempts import NONE, Attempts
from rulefeed.engine.results import Rules
from rulefeed.engine.rules.measures import measure
from rulefeed.engine.vocabulary import Vocabulary

PREREQUISITE = 0.9
"""A course that is still offered is a prerequisite of another when this share of the other's takers took it earlier."""

USUALLY_RETAKEN = 0.25
"""A failed course must be retaken if it is a prerequisite, or if so many of those who failed it and went on did."""

_USUALLY_BEFORE = 0.8  # of those who took both
_SPARE_RULES = 25  # A course's next ones are considered so far beyond the number asked for, as some are taken already.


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
    def _ranked(self) -> pl.DataFrame:
        """The rules, by the least confidence that their counts vouch for. `before` is null for a retake."""
        rules, size = self.rules, len(self._catalogue.names)
        columns = {"before": rules.sides[:, 0], "course": -rules.sides[:, 1], "id": rules.ids()}
        frame = pl.DataFrame(columns | {name: measure(name, rules) for name in ("confidence", "confidence_low")})
        frame = frame.with_row_index("rule").sort(-pl.col("confidence_low"), "id").with_row_index("place")
        return frame.select("place", "rule", pl.when(pl.col("before") < size).then("before"), "course", "confidence")

    @cached_property
    def prerequisites(self) -> pl.DataFrame:
        """`before` and `course`."""
        catalogue, pairs = self._catalogue, self._pairs
        is_needed = pairs["later"].to_numpy() >= PREREQUISITE * catalogue.takers[pairs["course"]]
        return pairs.filter(is_needed & catalogue.offered[pairs["before"]]).select("before", "course")

    @cached_property
    def _implied(self) -> pl.DataFrame:
        """`before` and `course`, where nearly all takers of the course had taken the other by the same term."""
        by_then = (self._pairs["both"] - self._pairs["earlier"]).to_numpy()
        return self._pairs.filter(by_then >= PREREQUISITE * self._catalogue.takers[self._pairs["course"]])[
            "before", "course"
        ]

    def lacking(self, held: pl.DataFrame, wanted: pl.DataFrame) -> pl.DataFrame:
        """`student`, `course` and `before`: the prerequisites that no course held implies. Each implies itself."""
        known = held.select("student", "course").join(self._implied.unique(), on="course").select("student", "before")
        needed = wanted.select("student", "course").join(self.prerequisites, on="course")
        return needed.join(known.unique(), on=["student", "before"], how="anti")

    def suggestions(self, held: pl.DataFrame, offered: np.ndarray, top: int) -> pl.DataFrame:
        """`student`, `course`, `ready` and `rules`, the best first: needed retakes, then what the student is ready for.

        `held` is what `courses_held` gives, and `offered` has a flag for each course.
        """
        ranked = self._ranked.filter(offered[self._ranked["course"]])
        onward = ranked.drop_nulls("before").filter(pl.int_range(pl.len()).over("before") < top + _SPARE_RULES)
        reached = self._latest(held).join(onward, on="before").join(held, on=["student", "course"], how="anti")

        again = ranked.filter(pl.col("before").is_null())
        failed = held.filter("is_failed", offered[held["course"]]).join(again, on="course", how="left")
        is_needed = pl.col("course").is_in(self.prerequisites["before"].implode()) | (
            pl.col("confidence") >= USUALLY_RETAKEN
        )
        failed = failed.with_columns(is_needed=is_needed.fill_null(False)).filter(
            pl.col("is_needed") | pl.col("rule").is_not_null()
        )

        columns = "student", "course", "is_needed", "place", "rule"
        every = pl.concat([failed.select(columns), reached.with_columns(is_needed=False).select(columns)]).sort("place")
        best = every.group_by("student", "course").agg(pl.first("is_needed", "place"), rules="rule")
        unready = self.lacking(held, best).select("student", "course", ready=False).unique()
        best = best.join(unready, on=["student", "course"], how="left").with_columns(pl.col("ready").fill_null(True))
        name = pl.lit(self._catalogue.names.rank()).gather("course")
        best = best.sort("student", ~pl.col("is_needed"), ~pl.col("ready"), "place", name, nulls_last=True)
        best = best.filter(pl.int_range(pl.len()).over("student") < top)
        return best.select("student", "course", "ready", pl.col("rules").list.drop_nulls())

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
