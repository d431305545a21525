"""Students of several institutions may have the same ids. Read as one, their transcripts would be mixed."""

from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from shlex import quote
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rulefeed.connectors.columns.names import catalogue, matching, plain
from rulefeed.connectors.formats.table import Encoded
from rulefeed.connectors.values.cells import is_blank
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
        (column, student, *_), rows = parts[0], pl.concat(part.frame() for part in parts)
        is_site = bool(matching(catalogue()["site"], [column]))
        key = ["student", "course", "term"] if is_site else ["student"]
        rows = rows.with_columns(recurs=(pl.col("origin").min() != pl.col("origin").max()).over(key))
        students = rows.group_by("origin", "student").agg(pl.col("recurs").any())
        shares = students.group_by("origin").agg(pl.col("recurs").mean())["recurs"]
        if (shares > (_COINCIDENCES if is_site else _TRANSFERS)).any():
            count = students.filter("recurs")["student"].n_unique()
            raise InputError(
                f"{count:,} student id(s) recur under more than one value of the column {column!r}. If they are "
                f"different people, add --column {quote('student=' + '+'.join([column, *student]))}, or choose one "
                f"with --where {quote(column + '=NAME')}. If they are the same people, add --ignore {quote(column)}."
            )


def joining(
    origins: Iterable[Origins], positions: Mapping[str, Any], records: Callable[[], Transcripts]
) -> dict[str, Any]:
    """The positions to store with this input, in a state that has these `positions`.

    Asks about a new institution whose ids the `records` already have. Sites share students, and are not asked about.
    """
    known: dict[str, list[str]] = positions.get(_POSITION, {})
    newcomers: dict[tuple[str, str], list[Origins]] = {}
    for each in origins:
        if matching(catalogue()["institution"], [each.column]):
            names, codes = each.names(), each.cells.codes[each.rows]
            for code in np.flatnonzero(np.bincount(codes)).tolist():
                if (name := names[code]) and (mark := _hashed(name)) not in known.get(plain(each.column), ()):
                    own = each._replace(rows=each.rows[codes == code])
                    newcomers.setdefault((plain(each.column), mark), []).append(own)
    joined, stored = {column: list(marks) for column, marks in known.items()}, None
    for (key, mark), parts in newcomers.items():
        if key in known:
            stored = stored or records()
            ids = {name for part in parts for name in part.events.student.take(part.rows).values}
            if (count := sum(name in stored.students for name in ids)) > _TRANSFERS * len(ids):
                column, student, *_ = parts[0]
                raise InputError(
                    f"This state already has {count:,} of these student id(s), under another value of the column "
                    f"{column!r}. If they are different people, give each institution its own state, or replay all "
                    f"into a new one with --column {quote('student=' + '+'.join([column, *student]))}. If they are the "
                    f"same people, add --ignore {quote(column)}."
                )
        joined.setdefault(key, []).append(mark)
    return {_POSITION: joined} if newcomers else {}


def _hashed(name: str) -> str:
    """A name in this column may be a student's id that has slipped, so it is not stored."""
    return sha256(name.encode()).hexdigest()[:16]
