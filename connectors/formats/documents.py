"""The files that settings name. Their contents become the setting, so a state never needs them again."""

import csv
import io
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import orjson

from rulefeed.connectors.values import calendars
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.settings import Settings
from rulefeed.engine.views.membership import Membership

MAX_BYTES = 2**26


def with_contents(named: Mapping[str, Any]) -> dict[str, Any]:
    """Named settings, with each path replaced by the mapping that its file holds."""
    found = dict(named)
    for name, parse in _PARSERS.items():
        given = named.get(name)
        if isinstance(given, os.PathLike) or (isinstance(given, str) and given.strip()[:1] not in ("", "{")):
            try:
                found[name] = parse(_text(Path(given)))
            except OSError as error:
                raise SettingsError(f"Cannot read {given}: {error.strerror}. Check `{name}`.") from None
            except (ValueError, csv.Error) as error:
                raise SettingsError(f"`{name}` {given}: {error}") from None
    if found.get("membership") is not None:
        Membership(Settings(membership=found["membership"], case_sensitive=True))  # Refused even if no view uses it.
    return found


def _text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB. Check that it is the right file.")
    try:
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeError:
        raise ValueError("it is not text in UTF-8. Save it in that encoding.") from None


def _membership(text: str) -> dict[str, Any]:
    remedy = 'Write it as {"Low": [[59, 1], [69, 0]], "High": [[78, 0], [90, 1]]}'
    try:
        functions = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"it is not JSON (line {error.lineno}). {remedy}") from None
    if not isinstance(functions, dict) or not functions:
        raise ValueError(f"it has no regions. {remedy}")
    return functions


def _taxonomy(text: str) -> dict[str, str]:
    """Rows of a child and its parent. A header may put them in either order, and among other columns."""
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    header = [cell.casefold() for cell in rows[0][1]] if rows else []
    if not {"child", "parent"}.issubset(header):
        header, rows = ["child", "parent"], [(0, []), *rows]
    parents: dict[str, str] = {}
    for line, row in rows[1:]:
        cells = dict(zip(header, row, strict=False))
        if len(row) != len(header) or not cells["child"]:
            raise ValueError(f"line {line} is not a child and its parent. Write rows like MATH101,MATH.")
        child, parent = cells["child"], cells["parent"]
        if parent and parents.setdefault(child, parent) != parent:
            raise ValueError(f"line {line} gives {child} two parents, {parents[child]} and {parent}. Keep one.")
    if not parents:
        raise ValueError("it has no child with a parent. Write rows like MATH101,MATH.")
    return parents


_PARSERS: dict[str, Callable[[str], dict[str, Any]]] = {
    "membership": _membership,
    "taxonomy": _taxonomy,
    "terms": calendars.starts,
}
