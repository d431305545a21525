"""An outcome for each student, such as whether they graduated, from a column of a table."""

from typing import Any

import numpy as np
import polars as pl

from rulefeed.connectors.columns.layout import layout_of, named_columns
from rulefeed.connectors.columns.names import catalogue
from rulefeed.connectors.columns.text_tables import Columns, parts, read_columns
from rulefeed.connectors.feedback import notices, problems
from rulefeed.connectors.formats.table import encode_series
from rulefeed.connectors.reading import ROLES, Reading, split
from rulefeed.connectors.values import cells
from rulefeed.connectors.values.cells import BadValue, Fault, is_among
from rulefeed.engine.errors import InputError
from rulefeed.engine.records import terms


def read_outcomes(source: Any, column: str, term_column: str, reading: Reading) -> pl.DataFrame | None:
    """Each student's `outcome`, with a row for each `term` that is given for it. `None` if no table has the column.

    The student's column and `where` are those of `reading`, as far as a table has them.
    """
    found = []
    for name, part in parts(source):
        with problems.about(name):
            table = read_columns(part, [column, *(named for _, named in split(reading.column))], reading)
            if named_columns(column, table.table.names):
                found.append(_rows(table, column, term_column, reading).with_columns(source=pl.lit(name)))
    if not found:
        return None
    rows = pl.concat(found)
    clashes = rows.filter(pl.col("outcome") != pl.col("outcome").first().over("student"))
    for name, place in clashes.select("source", "place").head(1).rows():
        raise InputError(
            f"{name}, {place}: {column} differs from that in an earlier row of the same student, as in "
            f"{len(clashes) - 1:,} more rows. Give each student one outcome, or choose rows with --where."
        )
    return rows.select("student", "outcome", "term").unique()


def _rows(columns: Columns, column: str, term_column: str, reading: Reading) -> pl.DataFrame:
    table, text, lines, unit, faults = columns
    chosen = dict.fromkeys(ROLES[1:], "") | {"course": column}  # The outcome stands in for a course.
    # A table of outcomes has too few of a preset's columns to be known by them.
    students = [name for preset in catalogue()["presets"].values() for name in preset["columns"].get("student", ())]
    for name in [*students, *(name for role, name in split(reading.column) if role == "student")]:
        chosen |= {"student": name} if named_columns(name, table.names) else {}
    where = [f"{name}={value}" for name, value in split(reading.where) if named_columns(name, table.names)]
    pairs = tuple(f"{role}={name}" for role, name in chosen.items())
    layout = layout_of(table, Reading(column=pairs, where=tuple(where)), records=False)
    when = named_columns(term_column, table.names) if term_column else ()
    if when is None:
        raise InputError(f"--outcome-term names a column that is not there: {term_column!r}. Check its spelling.")
    wanted = np.ones(table.size, bool)
    for name, allowed in layout.where.items():
        codes, values = table.column(name)
        wanted &= np.array([is_among(allowed, value) for value in values], bool)[codes]

    def cleaned(names: tuple[str, ...], clean: Any) -> pl.Series:
        codes, values = table.joined(names) if len(names) != 1 else encode_series(text(names[0]))
        results: list[str | None] = []
        for code, value in enumerate(values):
            try:
                results.append(clean(value))
            except BadValue as error:
                results.append(None)
                spoiled = np.flatnonzero(wanted & (codes == code)).tolist()
                faults.update({lines[row]: Fault(*error.fault[:2]) for row in spoiled})
        return pl.Series(results, dtype=pl.String).gather(codes)

    rows = pl.DataFrame(
        {
            "student": cleaned(layout.columns["student"], cells.student),
            "outcome": cleaned(layout.columns["course"], lambda value: cells.code(value, "outcome")),
            "term": cleaned(when, lambda value: terms.canonical(cells.code(value, "term"))),
            "place": f"{unit} " + pl.Series(lines, dtype=pl.Int64).cast(pl.String),
        }
    )
    if faults:
        summary = " ".join(problems.BadRows("Bad rows", unit, sorted(faults.items()), list).summary())
        if not reading.skip_bad:
            raise InputError(summary)
        notices.log.warning("Skipped in the outcomes: %s", summary)
    return rows.filter(pl.Series(wanted), pl.col("outcome") != "").drop_nulls()
