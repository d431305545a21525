"""Results with no lists in their cells, for databases and spreadsheets."""

from collections.abc import Collection

import polars as pl

from rulefeed.engine.findings import fields
from rulefeed.engine.views import VIEWS
from rulefeed.results.columns import SIDES

SEPARATOR = " & "

# What a spreadsheet takes for a formula or for rich text, or a reader for a JSON array.
_MISREAD = r"^(?:[=+\-@\[\s]|<r>)"


def flattened(frame: pl.DataFrame, *, for_spreadsheet: bool = False) -> pl.DataFrame:
    """Each list of names joined in one cell. A cell that would not split again is a JSON array instead.

    For a spreadsheet, so is any cell of text that it would not leave as text.
    """
    for name, kind in frame.schema.items():
        if kind == pl.List:
            names = pl.col(name)
            text = names.list.join(SEPARATOR)
            unsafe = text.str.count_matches("&", literal=True) >= names.list.len().clip(1)
        elif kind == pl.String and for_spreadsheet:
            names, text, unsafe = pl.concat_list(name), pl.col(name), pl.lit(False)
        else:
            continue
        unsafe |= text.str.contains(_MISREAD if for_spreadsheet else r"^\[")
        if frame.select(unsafe.any()).item():
            array = pl.struct(a=names).struct.json_encode().str.strip_prefix('{"a":').str.strip_suffix("}")
            text = pl.when(unsafe).then(array).otherwise(text)
        frame = frame.with_columns(text.alias(name))
    return frame


def rule_items(rules: pl.DataFrame, attributes: Collection[str]) -> pl.DataFrame:
    """A row for each item of each rule: `id`, `view`, `side`, `item` and its `course`, which is null if it has none."""
    numbered = rules.with_row_index("rule")
    sides = [numbered.select("rule", "id", "view", side=pl.lit(side), item=side).explode("item") for side in SIDES]
    items = pl.concat(sides).sort("rule", maintain_order=True)
    named = items.filter(pl.col("view") != fields.NAME).select("view", "item").unique()
    courses = pl.Series([_course(view, item, attributes) for view, item in named.iter_rows()], dtype=pl.String)
    items = items.join(named.with_columns(course=courses), ["view", "item"], "left", maintain_order="left")
    if "factor" in rules.columns:  # A finding names its courses itself.
        own = rules.select("course", factor=pl.when(pl.col("kind").is_in(["earlier", "together"])).then("factor"))
        own = own[items["rule"]]
        of_finding = pl.when(pl.col("side") == "antecedent").then(own["factor"]).otherwise(own["course"])
        items = items.with_columns(course=pl.coalesce("course", of_finding))
    return items.drop("rule")


def _course(view: str, item: str, attributes: Collection[str]) -> str | None:
    attribute, equals, _ = item.partition("=")
    return None if equals and attribute in attributes else VIEWS[view].deed(item)[1]
