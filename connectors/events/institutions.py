"""Students of several institutions may have the same ids. Read as one, their transcripts would be mixed."""

from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from itertools import islice
from shlex import quote
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rulefeed.connectors.columns.names import catalogue, matching, plain
from rulefeed.connectors.formats.table import Encoded
from rulefeed.connectors.values.cells import Fault, is_blank
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import Events
from rulefeed.engine.kernels.arrays import Longs
from rulefeed.engine.records.transcripts import Transcripts

_POSITION = "institutions"
"""Where a state keeps, by column, a hash of each institution that its inputs have named."""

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
    known: dict[str, list[str]] = positions.get(_POSITION, {})
    newcomers = _newcomers(origins, known)
    joined, stored = {column: list(marks) for column, marks in known.items()}, None
    for (key, mark), parts in newcomers.items():
        if key in known:
            stored = stored or records()
            ids = {name for part in parts for name in part.students()}
            if (count := sum(name in stored.students for name in ids)) > _TRANSFERS * len(ids):
                column = parts[0].column
                raise InputError(
                    f"This state already has {count:,} of these student id(s), under another value of the column "
                    f"{column!r}. If they are different people, give each institution its own state, or replay all "
                    f"into a new one with --column {parts[0].joined_id()}. If they are the "
                    f"same people, add --ignore {quote(column)}."
                )
        joined.setdefault(key, []).append(mark)
    return {_POSITION: joined} if newcomers else {}


def keep_to_one(
    origins: list[Origins], positions: Mapping[str, Any], records: Transcripts
) -> tuple[dict[int, Fault], dict[str, Any]]:
    """For a stream's batch: by record, the faults of those from another institution, and the positions to store.

    A batch shows too few of an institution's ids to tell whether they recur, so none joins those that the state knows.
    A state that knows none takes the batch's commonest. So does a state of one student, who may have been a stray,
    unless the batch has that student or more from their institution.
    """
    known: dict[str, list[str]] = positions.get(_POSITION, {})
    first_ids = set(islice(filter(None, records.students), 2))
    newcomers = _newcomers(origins, known)
    present = {key for key, _ in _newcomers(origins, {}).keys() - newcomers.keys()} if len(first_ids) < 2 else set()
    taken: dict[str, list[str]] = {}
    faults: dict[int, Fault] = {}
    for (key, mark), parts in sorted(newcomers.items(), key=lambda each: -sum(len(part.rows) for part in each[1])):
        ids = {name for part in parts for name in part.students()}
        is_open = key not in known or (len(first_ids) < 2 and first_ids.isdisjoint(ids) and key not in present)
        if is_open and key not in taken:
            taken[key] = [mark]
            continue
        column = parts[0].column
        fault = Fault(
            "it names another institution than the state's",
            f"Its ids may be other people's. To pass over it, add --where {quote(column + '=NAME')} with the state's "
            f"own. To keep both, start a new state with --column {parts[0].joined_id()}. "
            f"If an id means the same person at both, add --ignore {quote(column)}.",
        )
        faults |= {record: fault for part in parts for record in part.kept_records().tolist()}
    return faults, {_POSITION: known | taken} if taken else {}


def _newcomers(origins: Iterable[Origins], known: Mapping[str, list[str]]) -> dict[tuple[str, str], list[Origins]]:
    """By column and hash, the rows of each institution that is not `known`."""
    newcomers: dict[tuple[str, str], list[Origins]] = {}
    for each in origins:
        if matching(catalogue()["institution"], [each.column]):
            names, codes = each.names(), each.cells.codes[each.rows]
            for code in np.flatnonzero(np.bincount(codes)).tolist():
                if (name := names[code]) and (mark := _hashed(name)) not in known.get(plain(each.column), ()):
                    own = each._replace(rows=each.rows[codes == code])
                    newcomers.setdefault((plain(each.column), mark), []).append(own)
    return newcomers


def _hashed(name: str) -> str:
    """A name in this column may be a student's id that has slipped, so it is not stored."""
    return sha256(name.encode()).hexdigest()[:16]
