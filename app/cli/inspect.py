"""`inspect`: how files are understood, with nothing changed."""

from collections.abc import Iterable, Iterator

from rulefeed.cli.options import Named, Only, takes
from rulefeed.cli.parameters import Files
from rulefeed.cli.terminal import flag, progress, say
from rulefeed.connectors.feedback.inspection import Inspection, inspected
from rulefeed.connectors.formats.documents import with_contents
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.sources import ItemBaskets, read_inputs
from rulefeed.engine.options import respelled
from rulefeed.engine.settings import EVENT_SETTINGS, Settings
from rulefeed.results.display import counted

_MOST_LISTED = 100


@takes(settings=Only(Settings, EVENT_SETTINGS), reading=Reading, without=["skip_bad"])
def inspect(files: Files, /, *, settings: Named, reading: Named) -> int:
    chosen = Settings().changed(with_contents(settings))
    with progress("Reading"):
        inputs = read_inputs(files, chosen, Reading(**reading))
    if isinstance(inputs, ItemBaskets):
        say(f"{counted(len(inputs.starts) - 1, 'basket')} of {counted(len(inputs.names), 'distinct item')}.")
        return 0
    found = inspected(inputs, chosen)
    for heading, lines in _sections(found):
        say(heading, style="bold")
        say(*(f"  {line}" for line in lines or ["none"]))
    return 2 if found.problems else 0


def _sections(found: Inspection) -> Iterator[tuple[str, list[str]]]:
    for source, layout in found.layouts:
        unread = [f"not read: {_listed(layout.unread)}"] if layout.unread else []
        yield f"Columns of {source}", [str(layout), *unread]
    events = _listed(
        counted(count, "row") if kind == "row" else f"{count:,} {kind}" for kind, count in found.kinds.items()
    )
    yield (
        "Records",
        [f"{events or 'no rows'}; {counted(found.students, 'student')}, {counted(found.courses, 'course')}"],
    )
    yield "Terms in order, with their rows", [_tally(found.terms)] if found.terms else []
    yield "Grades by band", [f"{band or 'no band'}: {_tally(counts)}" for band, counts in found.grades.items()]
    rows, regraded = found.repeats
    repeated = (
        f"{counted(rows, 'row')} for an attempt seen before; {counted(regraded, 'attempt')} with different grades"
    )
    yield "Duplicates", [repeated] if rows else []
    yield "Problems", [line for problem in found.problems for line in respelled(problem, flag).split("\n")]


def _tally(counts: dict[str, int]) -> str:
    return _listed(f"{value} ({count:,})" for value, count in counts.items())


def _listed(entries: Iterable[str]) -> str:
    entries = list(entries)
    more = f" and {len(entries) - _MOST_LISTED:,} more" if len(entries) > _MOST_LISTED else ""
    return ", ".join(entries[:_MOST_LISTED]) + more
