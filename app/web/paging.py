"""The part of a long list that a request asks for."""

from typing import Any, NamedTuple, Self

import polars as pl

from rulefeed.engine.errors import SettingsError
from rulefeed.results.tables import RuleTable
from rulefeed.web.query import Query

PAGING = ("sort", "reverse", "offset", "limit")
MOST_ROWS = 1000


class Paging(NamedTuple):
    """Figures run from the largest and names from A, unless `reverse` turns the order round."""

    sort: str
    reverse: bool
    offset: int
    limit: int | None

    @classmethod
    def of(cls, query: Query, sort: str, limit: int | None) -> Self:
        asked = query.whole("limit", None, MOST_ROWS)
        order = query.text("sort", sort), query.flag("reverse")
        return cls(*order, query.whole("offset", 0), limit if asked is None else asked)

    def rows(self, frame: pl.DataFrame, first: pl.Expr | None = None) -> list[dict[str, Any]]:
        """Ties keep the frame's order. The rows for which `first` is true come before all others."""
        sortable = [name for name, kind in frame.schema.items() if not kind.is_nested()]
        if self.sort not in sortable:
            raise SettingsError(f"sort takes one of {', '.join(sortable)}, not {self.sort!r}.")
        descending = (frame.schema[self.sort] != pl.String) != self.reverse
        frame = frame.sort(self.sort, descending=descending, nulls_last=True, maintain_order=True)
        if first is not None:
            frame = frame.sort(~first, maintain_order=True)
        return frame.slice(self.offset, self.limit).to_dicts()

    def rules(self, table: RuleTable) -> pl.DataFrame:
        start, stop = self.offset, len(table) if self.limit is None else self.offset + self.limit
        if not self.reverse:
            return table.sort(self.sort)[start:stop].to_polars()
        return table.sort(self.sort)[max(len(table) - stop, 0) : max(len(table) - start, 0)].to_polars().reverse()
