"""JSON files: one array of events, or JSON Lines."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson
import polars as pl

from rulefeed.connectors.columns.layout import FIELDS
from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.errors import InputError

_MOST_SHAPES = 12
_KEY = re.compile(r"(?!op$|payload$)\w[\w .-]*")  # Those two may be of a change event.
_TEXT = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u(?:[0-9a-cA-CefEF][0-9a-fA-F]|[dD][0-7])[0-9a-fA-F]{2})*"'
_NUMBER = r"-?[1-9][0-9]{0,14}|(?:0|-?[1-9][0-9]{0,9})\.[0-9]{1,4}|0"
_VALUE = f"(?:{_TEXT}|{_NUMBER}|null)"
"""A value that polars, when asked for text, spells as `cells.text` does."""


class Records(NamedTuple):
    """JSON values, with a `Fault` in the place of a line that is not JSON."""

    values: Sequence[Any]
    lines: Sequence[int]
    unit: str  # what `lines` counts
    unreadable: dict[int, str]  # those lines, by their place in `values`


@dataclass(frozen=True)
class Flat(Sequence[Any]):
    """Lines that each hold one object of plain values, and that mean as a table what they mean one by one."""

    data: bytes
    lines: pl.Series
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, place: Any) -> Any:
        return orjson.loads(self.lines[place])

    def __iter__(self) -> Iterator[Any]:
        return map(orjson.loads, self.lines)

    def frame(self) -> pl.DataFrame:
        return pl.read_ndjson(self.data, schema=dict.fromkeys(self.names, pl.String))


def read_json(data: bytes) -> Records:
    """The values in `data`, which is UTF-8 with line feeds."""
    if flat := _flat(data):
        return flat
    try:
        whole = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        records = _line_by_line(text := data.decode())
        if 0 in records.unreadable and text.lstrip().partition("\n")[0].rstrip().endswith(("[", "{", ",")):
            raise InputError(f"Line {error.lineno:,} is not valid JSON. Was the file cut short?") from None
        return records
    values = whole if isinstance(whole, list) else [whole]
    return Records(values, range(1, len(values) + 1), "event", {})


def _flat(data: bytes) -> Records | None:
    """The records, if they are `Flat`: all have the same keys, or have only an event's own."""
    if not data.startswith(b"{"):
        return None
    with suppress(orjson.JSONDecodeError, pl.exceptions.PolarsError):
        numbered = pl.read_lines(data, row_index_name="number", row_index_offset=1).filter(pl.col("line") != "")
        waiting, shapes = numbered, list[tuple[str, ...]]()
        while len(waiting):
            record = orjson.loads(waiting["line"][0])
            if not (isinstance(record, dict) and record and all(map(_KEY.fullmatch, record))):
                return None
            if len(shapes) == _MOST_SHAPES or tuple(record) in shapes:
                return None
            shapes.append(tuple(record))
            fields = " *, *".join(f'"{pl.escape_regex(key)}" *: *{_VALUE}' for key in record)
            waiting = waiting.filter(~pl.col("line").str.contains(rf"^\{{ *{fields} *\}} *$"))
        keys = set[str]().union(*shapes)
        is_own = keys.issubset(FIELDS)
        if len(numbered) > 1 and (is_own or len(shapes) == 1):
            flat = Flat(data, numbered["line"], tuple(sorted(keys)) if is_own else shapes[0])
            return Records(flat, numbered["number"].to_list(), "line", {})
    return None


def _line_by_line(text: str) -> Records:
    values, lines, unreadable = list[Any](), list[int](), {}
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                value = orjson.loads(line)
            except orjson.JSONDecodeError:
                unreadable[len(values)] = line
                value = Fault("it is not valid JSON", "Each line holds one event, or an array of them.")
            values += value if isinstance(value, list) else [value]
            lines += [number] * (len(values) - len(lines))
    return Records(values, lines, "line", unreadable)
