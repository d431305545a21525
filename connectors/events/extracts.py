"""Full extracts: a file as the whole truth about the terms in it."""

import numpy as np
import polars as pl

from rulefeed.connectors.formats.table import encode_series
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import NO_TIME, Column, Events, Kind, concatenated

MAX_REMOVED = 0.2
"""The share of a term's attempts, or of its grades, that an extract may remove without being forced."""

ALWAYS_PLAUSIBLE = 2
"""So few removals from a term are never refused, however small it is."""

_ATTEMPT = ["student", "course", "term"]
_SEAT = [*_ATTEMPT, "section"]


def replacing(stored: pl.DataFrame, extract: Events, force: bool = False) -> Events:
    """The events that make the stored records equal to `extract`, in the terms that it has.

    `stored` has the columns student, course, term, section, grade and enrolled, with the empty string for an
    absent value. The events are untimed, so they apply whatever the times of the registers. Only what differs
    gives an event: the same extract again gives none, but for its attributes, which pass as they are.
    """
    if np.any(extract.kind == Kind.ERASE):
        raise InputError("--replace-terms takes an extract of rows, and this holds erase events. Leave it out.")
    is_profile = extract.kind == Kind.PROFILE
    rows = _as_frame(extract.take(~is_profile) if is_profile.any() else extract)
    stored = stored.filter(pl.col("term").is_in(rows["term"].unique().implode()))
    old_seats, new_seats = stored.filter("enrolled").select(_SEAT), _seats(rows)
    old_grades, new_grades = stored.filter(pl.col("grade") != "").select(*_ATTEMPT, "grade"), _grades(rows)
    if not force:
        _check("attempts", stored, pl.concat([new_seats.select(_ATTEMPT), new_grades.select(_ATTEMPT)]))
        _check("grades", old_grades, new_grades)

    dropped = _missing(old_seats, new_seats, _SEAT)
    # A drop that names no section clears them all, so the attempt's other seats are taken again.
    kept = _missing(old_seats, dropped.filter(pl.col("section") == ""), _ATTEMPT)
    changes = [
        (Kind.DROP, dropped),
        (Kind.ENROL, _missing(new_seats, kept, _SEAT)),
        (Kind.GRADE, _missing(old_grades, new_grades, _ATTEMPT).drop("grade")),
        (Kind.GRADE, _missing(new_grades, old_grades, [*_ATTEMPT, "grade"])),
    ]
    return concatenated([_as_events(kind, frame) for kind, frame in changes] + [extract.take(is_profile)])


def _as_frame(events: Events) -> pl.DataFrame:
    """`events` as text, numbered in the order in which they take effect: by time, and then by arrival."""
    columns: dict[str, Column] = {name: getattr(events, name) for name in [*_SEAT, "grade"]}
    text = {name: pl.Series(values, dtype=pl.String).gather(codes) for name, (codes, values) in columns.items()}
    frame = pl.DataFrame({**text, "kind": events.kind, "time": events.time})
    return frame.sort("time", maintain_order=True).with_row_index("order")


def _seats(rows: pl.DataFrame) -> pl.DataFrame:
    """The sections of attempts that `rows` leave enrolled."""
    writes = rows.filter(pl.col("kind") != Kind.GRADE.value)
    dropping = pl.col("kind") == Kind.DROP.value
    last_clearing = pl.col("order").filter(dropping & (pl.col("section") == "")).max().over(_ATTEMPT)
    if writes.select(dropping.any()).item():
        writes = writes.filter(pl.col("order") >= last_clearing.fill_null(0))
    return writes.unique(_SEAT, keep="last", maintain_order=True).filter(~dropping).select(_SEAT)


def _grades(rows: pl.DataFrame) -> pl.DataFrame:
    """The grades that `rows` leave."""
    graded, kind = pl.col("grade") != "", pl.col("kind")
    writes = rows.filter((kind == Kind.GRADE.value) | ((kind == Kind.ROW.value) & graded))
    return writes.unique(_ATTEMPT, keep="last", maintain_order=True).filter(graded).select(*_ATTEMPT, "grade")


def _missing(these: pl.DataFrame, those: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    return these.join(those, on=key, how="anti", maintain_order="left")


def _check(what: str, old: pl.DataFrame, new: pl.DataFrame) -> None:
    """Refuse to remove from any term more than a night's changes plausibly do."""
    old = old.select(_ATTEMPT).unique()
    held = dict(old["term"].value_counts().iter_rows())
    for term, removed in _missing(old, new, _ATTEMPT)["term"].value_counts().sort("term").iter_rows():
        if removed > max(MAX_REMOVED * held[term], ALWAYS_PLAUSIBLE):
            raise InputError(
                f"This extract would remove {removed:,} of the {held[term]:,} {what} in {term or 'no term'} "
                f"({removed / held[term]:.0%}), as a file that was cut short would. Nothing was applied. "
                "If it is right, add --force."
            )


def _as_events(kind: Kind, frame: pl.DataFrame) -> Events:
    student, course, term, grade, section = (
        Column(*encode_series(frame[name] if name in frame else pl.repeat("", frame.height, eager=True)))
        for name in ("student", "course", "term", "grade", "section")
    )
    kinds, times = np.full(frame.height, kind, np.uint8), np.full(frame.height, NO_TIME, np.int64)
    return Events(kinds, student, course, term, grade, section, times)
