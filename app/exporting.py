"""A state's results as flat tables in a SQL database, for dashboards."""

import logging
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from rulefeed.advising.catalogue import Catalogue
from rulefeed.advising.courses import CourseTable, bottlenecks
from rulefeed.api.stored import rule_table
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.options import Options, option, refuse_others
from rulefeed.explore.course import course_terms
from rulefeed.extras import require
from rulefeed.results.columns import FINDING_FIELDS
from rulefeed.results.tables import Ordered, RuleTable
from rulefeed.state.reader import Reader, Snapshot


@dataclass(frozen=True)
class Destination(Options):
    discreet = True

    database: str = field(
        default="",
        repr=False,
        metadata={"help": "The SQLAlchemy URL to write to. One with a password goes in RULEFEED_DATABASE."},
    )
    schema: str = option("", "The schema of the tables, which must exist. Default: the user's own.")
    prefix: str = option("", "Put this before the name of each table, as in rulefeed_.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"\w{0,40}", self.prefix):  # PostgreSQL would cut longer names short.
            raise SettingsError("`prefix` is at most 40 letters, digits and underscores.")


class Exported(Ordered):
    """The name of each table that was written, and its number of rows."""

    noun = "table"


def export(
    state: str | os.PathLike[str],
    database: str | None = None,
    *,
    measures: str | Iterable[str] = (),
    force: bool = False,
    **options: Any,
) -> Exported:
    """Replace the flat tables of a `database` with the results of a state's last batch, in one transaction.

    `measures` adds columns. `force` drops a table of the same name that is not an earlier export. `options` are
    `schema` and `prefix`. Without `database`, the URL is that in RULEFEED_DATABASE.
    """
    options["database"] = database
    destination = Destination.taken(options)
    refuse_others(options, (), "An export has")
    require("sql")
    from rulefeed.connectors.sql.tables import replace_tables

    with Reader(state) as reader:
        frames = {destination.prefix + name: frame for name, frame in _frames(reader.current(), measures).items()}
    replace_tables(destination.database, frames, destination.schema, force)
    return Exported(pl.DataFrame({"table": list(frames), "rows": list(map(len, frames.values()))}))


def _frames(now: Snapshot, measures: str | Iterable[str]) -> dict[str, pl.DataFrame]:
    """A table has the same columns whichever views a state keeps."""
    for view, reason in now.suspended.items():
        logging.getLogger("rulefeed").warning("The view %s is suspended, so it has no rules. %s", view, reason)
    rules = RuleTable(rule_table(now).parts, views=["findings"]).with_measures(measures)
    flat, catalogue = rules.to_polars(flat=True), Catalogue(now)
    order = {catalogue.term_names[term]: place for place, term in enumerate(catalogue.dated_terms, 1)}
    places = pl.col("term").replace_strict(order, default=None, return_dtype=pl.Int64)
    return {
        "findings": flat.filter(pl.col("view") == "findings"),
        "rules": flat.drop(FINDING_FIELDS),
        "rule_items": rules.rule_items(),
        "courses": CourseTable(bottlenecks(catalogue)).to_polars(flat=True),
        "course_terms": course_terms(catalogue).select("course", pl.exclude("course"), term_order=places),
    }
