"""`python -m benchmarks.refresh OUTPUT...` copies the tables that the benchmarks printed into the manual.

A page marks the place of a table with its title, in a line such as `<!-- benchmark: Replay of N terms -->`, where
N stands for any number. Targets are left out. A table whose first column has no heading is a matrix, and only the
cells that were measured change.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
_ROWS = r"((?:\|.*\n)*)"
_PRINTED = re.compile(r"^## (.+)\n\n" + _ROWS, re.MULTILINE)
_MARKED = re.compile(r"^<!-- benchmark: (.+) -->\n" + _ROWS, re.MULTILINE)


def cells(text):
    """The headings and then each row."""
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in text.splitlines() if "---" not in line]


def without_targets(rows):
    kept = [column for column, heading in enumerate(rows[0]) if not heading.lower().startswith("target")]
    return [[re.sub(r" ?\(target[^)]*\)", "", row[column]) for column in kept if column < len(row)] for row in rows]


def merged(old, new):
    matrix = {}
    for headings, *rows in (old, new):
        for name, *values in rows:
            matrix.setdefault(name, {}).update(zip(headings[1:], values, strict=True))
    columns = list(dict.fromkeys(old[0][1:] + new[0][1:]))
    return [["", *columns], *([name, *(row.get(column, "") for column in columns)] for name, row in matrix.items())]


def _numberless(title):
    return re.sub(r"\d[\d,]*", "N", title)


def refresh(page, title, rows):
    """Whether the page has a place for this table."""

    def replaced(marked):
        if _numberless(marked[1]) != _numberless(title):
            return marked[0]
        headings, *body = merged(cells(marked[2]), rows) if marked[2] and not rows[0][0] else rows
        lines = (f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *body))
        return f"<!-- benchmark: {marked[1]} -->\n{''.join(lines)}"

    text = page.read_text()
    if _numberless(title) not in [_numberless(marked) for marked, _ in _MARKED.findall(text)]:
        return False
    page.write_text(_MARKED.sub(replaced, text))
    return True


if __name__ == "__main__":
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    for title, text in _PRINTED.findall("".join(Path(name).read_text() for name in sys.argv[1:])):
        if len(rows := without_targets(cells(text))) > 1:
            placed = [page.name for page in pages if refresh(page, title, rows)]
            print(f"{title}: {', '.join(placed) or 'no page has a place for it'}")
