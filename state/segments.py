"""A segment: rows of some students' registers, as the columns of one row of SQLite."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.records.profiles import Profiles
from rulefeed.engine.records.register_table import Tails
from rulefeed.engine.records.registers import ROW, TIMES, Structured
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.state.packing import pack, unpack

COLUMNS = "students, sizes, rows, times, profile_names, profile_sizes, profile_rows, profile_times"
PLACES = ", ".join("?" for _ in COLUMNS.split(","))


def encoded(transcripts: Transcripts, attempts: Tails, attributes: Tails) -> list[bytes | None]:
    """The values of `COLUMNS`. A segment spells out its own attributes, so that they are deleted with it."""
    names = orjson.dumps(list(map(transcripts.students.names.__getitem__, attempts.students.tolist())))
    if not (attributes.kept.any() or attributes.added.any()):
        return [names, *_packed(attempts), None, None, None, None]
    profiles, rows, words = transcripts.profiles, attributes.rows.copy(), []
    for field, vocabulary in (("course", profiles.attributes), ("grade", profiles.pairs)):
        used, rows[field] = np.unique(rows[field], return_inverse=True)
        words.append([vocabulary.names[number] for number in used.tolist()])
    return [names, *_packed(attempts), orjson.dumps(words), *_packed(attributes._replace(rows=rows))]


def decoded(transcripts: Transcripts, values: Sequence[Any], only: set[str] | None) -> tuple[Tails, Tails]:
    """The attempts and the attributes in a segment, of all its students or `only` of some. It numbers the students."""
    names, attempts, words, attributes = orjson.loads(values[0]), values[1:4], values[4], values[5:]
    chosen = None if only is None else np.array([name in only for name in names], bool)
    students = transcripts.numbered(names if only is None else [name for name in names if name in only])
    if words is None:
        nothing = np.zeros(len(students), np.int32)
        return _unpacked(students, attempts, chosen), Tails(students, nothing, nothing, np.zeros(0, ROW), None)
    profile_tails = _unpacked(students, attributes, chosen)
    _renumber(profile_tails.rows, orjson.loads(words), transcripts.profiles)
    return _unpacked(students, attempts, chosen), profile_tails


def structured(blob: bytes, fields: np.dtype[Any]) -> Structured:
    """A packed table that has a column for each of these fields, which are all of one type."""
    return np.ascontiguousarray(unpack(blob, fields[0])).view(fields).ravel()


def _unstructured(rows: Structured) -> Structured:
    return rows.view(rows.dtype[0]).reshape(-1, len(rows.dtype.descr))


def _packed(tails: Tails) -> list[bytes | None]:
    rows, times = _unstructured(tails.rows), None if tails.times is None else _unstructured(tails.times)
    sizes = np.column_stack([tails.kept, tails.added])
    return [pack(sizes), pack(rows), pack(times) if times is not None and times.any() else None]


def _unpacked(students: Ints, blobs: Sequence[Any], chosen: Any) -> Tails:
    (kept, added), rows = unpack(blobs[0], np.int32).T, structured(blobs[1], ROW)
    times = None if blobs[2] is None else structured(blobs[2], TIMES)
    if chosen is None:
        return Tails(students, kept, added, rows, times)
    own = np.flatnonzero(chosen.repeat(added))
    return Tails(students, kept[chosen], added[chosen], rows[own], None if times is None else times[own])


def _renumber(rows: Structured, words: list[list[str]], profiles: Profiles) -> None:
    rows["course"] = profiles.attributes.numbers(words[0])[rows["course"]]
    rows["grade"] = profiles.pairs.numbers(words[1])[rows["grade"]]
