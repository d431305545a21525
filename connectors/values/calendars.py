"""An institution's calendar: a term and its start date on each row of a file."""

import csv
import io
import re
from datetime import date

from rulefeed.connectors.columns.names import catalogue, matching, plain

_DAY = re.compile(r"([0-9]{4})[-/.]?([0-9]{1,2})[-/.]?([0-9]{1,2})(?:[T ].*)?")
_EXAMPLE = "Write rows like Fall 2024,2024-09-02."


def starts(text: str) -> dict[str, str]:
    """The start of each term in `text`, in ISO 8601. A header may put the two among other columns."""
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    term, start = 0, 1
    if rows and not re.search("[0-9]", "".join(rows[0][1])):
        header = rows.pop(0)[1]
        begins = [place for place, name in enumerate(header) if re.search("start|begin|^date$|^from$", plain(name))]
        start = begins[0] if begins else 1
        named = matching(catalogue()["usual"]["term"], header)
        term = header.index(named[0]) if named else int(start == 0)
    found: dict[str, str] = {}
    for line, row in rows:
        if len(row) <= max(term, start) or not row[term] or not (day := _day(row[start])):
            raise ValueError(f"line {line} is not a term and its start date, year first. {_EXAMPLE}")
        if found.setdefault(row[term], day) != day:
            raise ValueError(f"line {line} gives its term a second start date. Keep one.")
    if not found:
        raise ValueError(f"it has no terms. {_EXAMPLE}")
    return found


def _day(text: str) -> str | None:
    match = _DAY.fullmatch(text)
    try:
        return date(*map(int, match.groups())).isoformat() if match else None
    except ValueError:
        return None
