"""Students of several institutions may have the same ids. Read as one, their transcripts would be mixed."""

from collections.abc import Callable, Container, Iterable, Mapping
from itertools import islice
from shlex import quote
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rulefeed.connectors.columns.names import catalogue, matching, plain
from rulefeed.connectors.formats.table import Encoded
from rulefeed.connectors.values.cells import Fault, is_blank
from rulefeed.connectors.values.discretion import SHARED
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import Events, Kind
from rulefeed.engine.kernels.arrays import Longs
from rulefeed.engine.records.transcripts import Transcripts

POSITION = "institution names"
"""Where a state keeps the institutions that its inputs have named, as a `_Known`."""

_Known = dict[str, dict[str, list[str] | None]]
"""By column and name, the students who hold that name, or `None` once they are so many that it is nobody's id.

Until then it may be an id that has slipped, and must go when they do. It cannot be left out meanwhile, as a slow
stream has few students in any one batch.
"""

_TRANSFERS = 0.05
"""The share of an institution's ids that may also be another's, as those of students who moved."""

_COINCIDENCES = 0.02
"""The share of a site's ids that may have the very same attempt at another, as slips in the records."""


class Origins(NamedTuple):
    """A column that may say which institution each row is from. `cells` and `events` have an entry for each row."""

    column: str
    student: tuple[str, ...]  # The columns of the id.
    cells: Encoded
    events: Events
    rows: Longs  # Those that are kept.
    records: Longs | None = None  # The record that each row was made from, unless the rows are the records.

    def within(self, origin: Longs) -> "Origins":
        """The same, for records that were made from the records `origin`."""
        return self._replace(records=origin if self.records is None else origin[self.records])

    def joined_id(self) -> str:
        """The value of `column` that makes this column a part of the student's id, quoted for a shell."""
        return quote("student=" + "+".join([self.column, *self.student]))

    def kept_records(self) -> Longs:
        return self.rows if self.records is None else self.records[self.rows]

    def students(self) -> list[str]:
        return self.events.student.take(self.rows).values

    def names(self) -> list[str | None]:
        """The origin that each of the cells' values stands for."""
        return [None if is_blank(cell) else str(cell).strip().casefold() for cell in self.cells.values]

    def frame(self) -> pl.DataFrame:
        """The origin, student, course and term of each row that has an origin, as hashes."""
        origins = self.names()
        text = {name: getattr(self.events, name) for name in ("student", "course", "term")}
        columns = {
            name: pl.Series(values, dtype=pl.String).hash().gather(codes[self.rows])
            for name, (codes, values) in (text | {"origin": (self.cells.codes, origins)}).items()
        }
        return pl.DataFrame(columns).filter(pl.Series(origins).is_not_null().gather(self.cells.codes[self.rows]))


def check(origins: Iterable[Origins]) -> None:
    """Ask about a column under whose values the same ids recur.

    One student may take courses at two sites, so for a site it is the same attempt that must recur.
    """
    by_column: dict[str, list[Origins]] = {}
    for each in origins:
        by_column.setdefault(plain(each.column), []).append(each)
    for parts in by_column.values():
        if len({cell for part in parts for cell in part.cells.values}) < 2:
            continue
        column, rows = parts[0].column, pl.concat(part.frame() for part in parts)
        is_site = bool(matching(catalogue()["site"], [column]))
        key = ["student", "course", "term"] if is_site else ["student"]
        rows = rows.with_columns(recurs=(pl.col("origin").min() != pl.col("origin").max()).over(key))
        students = rows.group_by("origin", "student").agg(pl.col("recurs").any())
        shares = students.group_by("origin").agg(pl.col("recurs").mean())["recurs"]
        if (shares > (_COINCIDENCES if is_site else _TRANSFERS)).any():
            count = students.filter("recurs")["student"].n_unique()
            raise InputError(
                f"{count:,} student id(s) recur under more than one value of the column {column!r}. If they are "
                f"different people, add --column {parts[0].joined_id()}, or choose one "
                f"with --where {quote(column + '=NAME')}. If they are the same people, add --ignore {quote(column)}."
            )


def joining(
    origins: Iterable[Origins], positions: Mapping[str, Any], records: Callable[[], Transcripts]
) -> dict[str, Any]:
    """The positions to store with this input, in a state that has these `positions`.

    Asks about a new institution whose ids the `records` already have. Sites share students, and are not asked about.
    """
    known: _Known = positions.get(POSITION, {})
    named = _named(origins)
    for each in named:
        if each.column in known and not each.is_among(known):
            ids, stored = each.students(), records().students
            if (count := sum(name in stored for name in ids)) > _TRANSFERS * len(ids):
                column = each.parts[0].column
                raise InputError(
                    f"This state already has {count:,} of these student id(s), under another value of the column "
                    f"{column!r}. If they are different people, give each institution its own state, or replay all "
                    f"into a new one with --column {each.parts[0].joined_id()}. If they are the "
                    f"same people, add --ignore {quote(column)}."
                )
    return _adding(named, known)


def keep_to_one(
    origins: Iterable[Origins], positions: Mapping[str, Any], records: Transcripts
) -> tuple[dict[int, Fault], dict[str, Any]]:
    """For a stream's batch: by record, the faults of those from another institution, and the positions to store.

    A batch shows too few of an institution's ids to tell whether they recur, so none joins those that the state knows.
    A state that knows none takes the batch's commonest. So does a state of one student, who may have been a stray,
    unless the batch has that student or more from their institution.
    """
    known: _Known = positions.get(POSITION, {})
    named = sorted(_named(origins), key=lambda each: -sum(len(part.rows) for part in each.parts))
    first_ids = set(islice(filter(None, records.students), 2))
    settled = {each.column for each in named if each.is_among(known)} if len(first_ids) < 2 else set(known)
    faults: dict[int, Fault] = {}
    for each in named:
        if each.column not in settled and (each.column not in known or first_ids.isdisjoint(each.students())):
            known = known | {each.column: {each.name: []}}
            settled.add(each.column)
        elif not each.is_among(known):
            column = each.parts[0].column
            fault = Fault(
                "it names another institution than the state's",
                f"Its ids may be other people's. To pass over it, add --where {quote(column + '=NAME')} with the "
                f"state's own. To keep both, start a new state with --column {each.parts[0].joined_id()}. "
                f"If an id means the same person at both, add --ignore {quote(column)}.",
            )
            faults |= {record: fault for part in each.parts for record in part.kept_records().tolist()}
    return faults, _adding([each for each in named if each.is_among(known)], known)


def after(events: Events, positions: Mapping[str, Any], students: Container[str] | None = None) -> dict[str, Any]:
    """The position of the institutions, without the holders whom `events` erase or who are not among `students`.

    A rare name goes with its last holder, or if it is itself an erased id.
    """
    if POSITION not in positions:
        return {}
    erased = set(events.student.take(events.kind == Kind.ERASE).values)

    def stays(student: str) -> bool:
        return student not in erased and (students is None or student in students)

    erased_names, kept = {name.casefold() for name in erased}, _Known()
    for column, names in positions[POSITION].items():
        for name, holders in names.items():
            left = holders and list(filter(stays, holders))
            if holders is None or (left and name not in erased_names):
                kept.setdefault(column, {})[name] = left
    return {POSITION: kept}


class _Named(NamedTuple):
    """The rows of an input that name one institution."""

    column: str
    name: str
    parts: list[Origins]

    def students(self) -> set[str]:
        return {name for part in self.parts for name in part.students()}

    def is_among(self, known: _Known) -> bool:
        return self.name in known.get(self.column, ())


def _named(origins: Iterable[Origins]) -> list[_Named]:
    parts: dict[tuple[str, str], list[Origins]] = {}
    for each in origins:
        if matching(catalogue()["institution"], [each.column]):
            names, codes = each.names(), each.cells.codes[each.rows]
            for code in np.flatnonzero(np.bincount(codes)).tolist():
                if name := names[code]:
                    own = each._replace(rows=each.rows[codes == code])
                    parts.setdefault((plain(each.column), name), []).append(own)
    return [_Named(*key, own) for key, own in parts.items()]


def _adding(named: list[_Named], known: _Known) -> dict[str, Any]:
    """The positions to store, so that the state also knows these institutions and their students."""
    added = {column: dict(names) for column, names in known.items()}
    for each in named:
        names = added.setdefault(each.column, {})
        if (holders := names.get(each.name, [])) is not None:
            students = each.students().union(holders)
            names[each.name] = sorted(students) if len(students) < SHARED else None
    return {POSITION: added} if added != known else {}
