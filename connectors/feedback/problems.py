"""Bad rows: one message that groups them by cause, or a file that holds them all."""

import csv
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.errors import InputError, LimitError

HEADER = ("problem", "source", "place", "record")
_PLACES = 5
_CAUSES = 10
_VALUES = 20


class BadRows(NamedTuple):
    """The bad rows of one input."""

    source: str
    unit: str  # What a place counts: line, row, event or index.
    faults: list[tuple[int, Fault]]  # Each with its place, in order.
    contents: Callable[[], Sequence[Any]]  # Gives what each of those rows held.

    def summary(self) -> Iterator[str]:
        """A paragraph for each cause, the commonest first."""
        groups: dict[tuple[str, str], list[tuple[int, str]]] = {}
        for place, (cause, remedy, value) in self.faults:
            groups.setdefault((cause, remedy), []).append((place, value))
        for (cause, remedy), rows in sorted(groups.items(), key=lambda group: -len(group[1]))[:_CAUSES]:
            places = ", ".join(str(place) for place, _ in rows[:_PLACES])
            if len(rows) > _PLACES:
                places += f", ... ({len(rows):,} in all)"
            unit = self.unit if len(rows) == 1 or self.unit == "index" else self.unit + "s"
            values = _values(Counter(value for _, value in rows))
            yield f"{self.source}, {unit} {places}: {cause}{values}. {remedy}"
        if len(groups) > _CAUSES:
            yield f"{self.source} has bad rows of {len(groups) - _CAUSES:,} more kinds."

    def rows(self) -> Iterator[tuple[str, str, str, str]]:
        """Each of them under `HEADER`. A record is written as JSON, which a spreadsheet never takes for a formula."""
        for (place, fault), held in zip(self.faults, self.contents(), strict=True):
            yield str(fault), self.source, f"{self.unit} {place}", _json(held)


@contextmanager
def about(name: str) -> Iterator[None]:
    """Put a file's name before any complaint about it."""
    try:
        yield
    except (InputError, LimitError) as error:
        raise type(error)(f"{name}: {error}") from None


def settle(bad: Sequence[BadRows], skip_bad: str) -> None:
    """Refuse the input, unless a file is named for its bad rows."""
    if skip_bad:
        write(bad, skip_bad)
    announce(bad, sum(len(rows.faults) for rows in bad), skip_bad)


def announce(bad: Sequence[BadRows], count: int, written_to: str) -> None:
    """Say that `count` rows were skipped, or refuse them if they were written nowhere. `bad` has them, or the first."""
    if bad and written_to:
        logging.getLogger("rulefeed").warning("Skipped, and wrote to %s, %s", written_to, report(bad, count))
    elif bad:
        remedy = "Nothing was applied. To go on without them, use --skip-bad FILE."
        raise InputError(f"Found {report(bad, count)}\n{remedy}")


def report(bad: Sequence[BadRows], count: int = 0) -> str:
    """The count of bad rows, and their causes on indented lines."""
    listed = sum(len(rows.faults) for rows in bad)
    causes = "".join(f"\n  {cause}" for rows in bad for cause in rows.summary())
    among = f"{count:,} bad rows, and among them these " * (count > listed)
    return f"{among}{listed:,} bad row{'s' * (listed != 1)}:{causes}"


def write(bad: Sequence[BadRows], path: str) -> None:
    """Write a row for each bad one. They hold student data, so the file is its owner's alone."""
    try:
        if Path(path).is_file() and Path(path).stat().st_size:
            with Path(path).open("rb") as old:
                if not old.readline(100).startswith(",".join(HEADER).encode()):
                    raise InputError(f"{path} has other contents, and --skip-bad would write over it. Name a new file.")
        with open(path, "w", encoding="utf-8", errors="replace", newline="", opener=_private) as file:
            writer = csv.writer(file)
            writer.writerow(HEADER)
            writer.writerows(row for rows in bad for row in rows.rows())
    except OSError as error:
        raise InputError(f"--skip-bad cannot write {Path(path)}: {error.strerror}. Check the path.") from None


def _values(counts: Counter[str]) -> str:
    hidden = counts.pop("", 0)
    listed = ", ".join(f"{value!r} × {count:,}" for value, count in counts.most_common(_VALUES))
    hidden += sum(count for _, count in counts.most_common()[_VALUES:])
    return listed and f": {listed}" + (f", and {hidden:,} not shown" if hidden else "")


def _json(record: Any) -> str:
    try:
        held = record if isinstance(record, dict | list) else [record]
        return orjson.dumps(held, default=str, option=orjson.OPT_NON_STR_KEYS).decode()
    except orjson.JSONEncodeError:
        return ascii([record])


def _private(path: str, flags: int) -> int:
    descriptor = os.open(path, flags, 0o600)
    if Path(path).is_file():  # One that was there already has kept its mode.
        Path(path).chmod(0o600)
    return descriptor
