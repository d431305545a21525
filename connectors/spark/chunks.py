"""Stretches of rows, parsed and checked on the executors before anything is mined."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from pyspark.errors import AnalysisException

from rulefeed.connectors.columns.layout import Layout
from rulefeed.connectors.events.institutions import Origins
from rulefeed.connectors.feedback import notices, problems
from rulefeed.connectors.feedback.problems import BadRows
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.sources import from_sheet
from rulefeed.connectors.spark.scans import Place, Scan, Stretcher
from rulefeed.connectors.spark.stages import Batches, Stage, stage
from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.errors import InputError
from rulefeed.engine.events import Events, Kind
from rulefeed.engine.kernels.arrays import Longs
from rulefeed.engine.settings import Settings

_FAULTS = 1000  # of a chunk, that the driver is told of


class Chunk(NamedTuple):
    place: Place
    events: Events
    sequence: Longs | None
    origins: tuple[Origins, ...]
    bad: BadRows


class Names(NamedTuple):
    terms: list[str]
    courses: list[str]
    pairs: list[str]  # attributes with their values

    @classmethod
    def of(cls, events: Events) -> "Names":
        return cls(events.term.values, events.course.values, events.section.take(events.kind == Kind.PROFILE).values)


class Facts(NamedTuple):
    """What the driver learns of a chunk. None of it names a student."""

    place: Place
    size: int
    has_head: bool
    events: int
    layout: Layout
    names: Names
    spellings: list[Any]
    unit: str
    faults: list[tuple[int, Fault]]
    bad: int


def read(scans: Iterable[Scan], settings: Settings, reading: Reading, held: ExitStack) -> Stage[Chunk, Facts]:
    """Bad rows raise `InputError`, unless `reading` skips them."""
    chunks = stage([(rows, partial(_parsed, stretches, settings, reading)) for rows, stretches in scans], held)
    files = [list(facts) for _, facts in groupby(sorted(chunks.notes, key=_place), lambda facts: facts.place.file)]
    for file in files:
        with problems.about(file[0].place.name):
            _check_alike(file)
    told: list[Layout] = []
    for first, *_ in files:
        if first.layout not in told:
            told.append(first.layout)
            notices.tell_layouts(first.place.name, [first.layout])
    _settle(chunks, files, reading.skip_bad)
    notices.tell_if_none_match(reading, sum(facts.events for facts in chunks.notes))
    return chunks


def _parsed(
    stretches: Stretcher, settings: Settings, reading: Reading, batches: Batches
) -> Iterator[tuple[Chunk, Facts]]:
    for place, sheet, size, has_head in stretches(batches):
        with problems.about(place.name):
            parsed, bad, *_ = from_sheet(place.name, sheet, settings, reading)
        contents = bad.contents() if reading.skip_bad else []
        events, [layout] = parsed.events, parsed.layouts
        chunk = Chunk(place, events, parsed.sequence, parsed.origins, bad._replace(contents=partial(list, contents)))
        good = len(events), layout, Names.of(events), parsed.spellings
        yield chunk, Facts(place, size, has_head, *good, bad.unit, bad.faults[:_FAULTS], len(bad.faults))


def _place(facts: Facts) -> Place:
    return facts.place


def _check_alike(file: list[Facts]) -> None:
    """Chunks are read apart, so they must agree on what a reader of the whole file would decide once."""
    if len(file) > 1 and not file[0].has_head:
        raise InputError(
            "It is cut into parts, so it must begin as the largest file of its path does, and end its lines with line "
            "feeds. Name it by a path of its own, or save it again."
        )
    typed = {name for facts in file for name in facts.layout.columns.get("type", ())}
    for name in typed.intersection(name for facts in file for name in facts.layout.unread):
        raise InputError(f"Some types in {name!r} are unknown. If the column means something else: --column type=")


def _settle(chunks: Stage[Chunk, Facts], files: list[list[Facts]], skip_bad: str) -> None:
    """Refuse the input, or have the executors write its bad rows into a new folder."""
    above, bad = {}, []
    for file in files:
        rows, faults = 0, []
        for facts in file:
            above[facts.place], rows = rows, rows + facts.size
            faults += _shifted(facts.faults, above[facts.place])
        bad += [BadRows(file[0].place.name, file[0].unit, faults, list)] if faults else []
    count = sum(facts.bad for facts in chunks.notes)
    if skip_bad and bad:
        rejects = chunks.table(
            problems.HEADER,
            lambda chunk: chunk.bad._replace(faults=_shifted(chunk.bad.faults, above[chunk.place])).rows(),
        )
        private = {"fs.permissions.umask-mode": "077", "fs.file.impl.disable.cache": "true"}
        try:
            rejects.write.options(header=True, escape='"', **private).csv(skip_bad)
        except AnalysisException:
            raise InputError(f"{skip_bad} exists. With --spark, --skip-bad takes a new folder.") from None
    problems.announce(bad, count, skip_bad)


def _shifted(faults: list[tuple[int, Fault]], rows: int) -> list[tuple[int, Fault]]:
    return [(row + rows, fault) for row, fault in faults]
