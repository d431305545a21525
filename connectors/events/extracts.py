"""Full extracts: a file as the whole truth about the terms in it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from rulefeed.connectors.formats.table import encode_series
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import NO_TIME, Column, Events, Kind, concatenated
from rulefeed.engine.records.transcripts import Transcripts

MAX_GRADES_REMOVED = 0.01
"""The share of a term's graded attempts that an extract may remove, or leave with no grade, without being forced."""

MAX_ATTEMPTS_REMOVED, ALWAYS_PLAUSIBLE = 0.2, 2
"""The same for all of a term's attempts, since students drop courses. So few may always go, however small the term."""

_ATTEMPT = ["student", "course", "term"]
_SEAT = [*_ATTEMPT, "section"]


class Replacement(NamedTuple):
    events: Events
    doubt: str | None  # why the extract looks incomplete, if it does


def replacing(stored: pl.DataFrame, extract: Events, min_count: int) -> Replacement:
    """The events that make the stored records equal to `extract`, in the terms that it has.

    `stored` is as `Transcripts.frame` gives it. The events are untimed, so they apply whatever the times of the
    registers. Only what differs gives an event: the same extract again gives none, but for its attributes, which pass
    as they are.
    """
    if np.any(extract.kind == Kind.ERASE):
        raise InputError("--replace-terms takes an extract of rows, and this holds erase events. Leave it out.")
    is_profile = extract.kind == Kind.PROFILE
    rows, wanted = extract.take(~is_profile), Transcripts()
    wanted.add(rows)
    old, new = stored.filter(pl.col("term").is_in(rows.term.values)), wanted.frame()
    old_seats, new_seats = (each.filter("enrolled").select(_SEAT) for each in (old, new))
    old_grades, new_grades = (each.filter(pl.col("grade") != "").select(*_ATTEMPT, "grade") for each in (old, new))

    # A drop can clear more than its own section, so every seat of such an attempt is taken again.
    dropped, ungraded = _missing(old_seats, new_seats, _SEAT), _missing(old_grades, new_grades, _ATTEMPT)
    changes = [
        (Kind.DROP, dropped),
        (Kind.ENROL, _missing(new_seats, _missing(old_seats, dropped, _ATTEMPT), _SEAT)),
        (Kind.GRADE, ungraded.drop("grade")),
        (Kind.GRADE, _missing(new_grades, old_grades, [*_ATTEMPT, "grade"])),
    ]
    attempts = old.select(_ATTEMPT).unique()
    doubt = (
        _too_many("graded attempts", ["term"], old_grades, ungraded, _GRADES_OF_A_TERM, min_count)
        or _too_many("graded attempts", ["course", "term"], old_grades, ungraded, _A_WHOLE_OFFERING, min_count)
        or _too_many("attempts", ["term"], attempts, _missing(attempts, new, _ATTEMPT), _MUCH_OF_A_TERM, min_count)
    )
    events = concatenated([_as_events(kind, frame) for kind, frame in changes] + [extract.take(is_profile)])
    return Replacement(events, doubt)


_GRADES_OF_A_TERM = pl.col("removed") > MAX_GRADES_REMOVED * pl.col("held")
_A_WHOLE_OFFERING = pl.col("removed") == pl.col("held")
_MUCH_OF_A_TERM = pl.col("removed") > (MAX_ATTEMPTS_REMOVED * pl.col("held")).clip(lower_bound=ALWAYS_PLAUSIBLE)


def _too_many(
    what: str, group: list[str], held: pl.DataFrame, removed: pl.DataFrame, is_too_many: pl.Expr, min_count: int
) -> str | None:
    """The group that loses most, among those that lose too many. It is named only if `min_count` students hold it."""
    if removed.is_empty():
        return None
    sizes = held.group_by(group).agg(held=pl.len(), students=pl.col("student").n_unique())
    losses = removed.group_by(group).len("removed").join(sizes, on=group).filter(is_too_many)
    if losses.is_empty():
        return None
    worst = losses.sort(["removed", *group], descending=True).row(0, named=True)
    kind = "offering" if "course" in group else "term"
    name = (
        ", ".join(worst[part] or "no term" for part in group) if worst["students"] >= min_count else f"a small {kind}"
    )
    others = f", and too many in {len(losses) - 1:,} more" * (len(losses) > 1)
    return (
        f"This extract would remove {worst['removed']:,} of the {worst['held']:,} {what} in {name} "
        f"({worst['removed'] / worst['held']:.1%}){others}, as an incomplete file would."
    )


def _missing(these: pl.DataFrame, those: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    return these.join(those, on=key, how="anti", maintain_order="left")


def _as_events(kind: Kind, frame: pl.DataFrame) -> Events:
    student, course, term, grade, section = (
        Column(*encode_series(frame[name] if name in frame else pl.repeat("", frame.height, eager=True)))
        for name in ("student", "course", "term", "grade", "section")
    )
    kinds, times = np.full(frame.height, kind, np.uint8), np.full(frame.height, NO_TIME, np.int64)
    return Events(kinds, student, course, term, grade, section, times)
