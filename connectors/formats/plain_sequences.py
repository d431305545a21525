"""Plain sequences, with no students or terms: SPMF's files, and lists of steps."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from operator import iadd
from pathlib import PurePath
from typing import Any, cast

import numpy as np
import polars as pl

from rulefeed.connectors.formats import baskets, files
from rulefeed.connectors.formats.baskets import ItemBaskets
from rulefeed.connectors.reading import Reading
from rulefeed.engine.analyses.sequences.steps import Sequences
from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.kernels.arrays import Longs, offsets

_STEP_END, _SEQUENCE_END = "-1", "-2"


def read_plain(source: Any, reading: Reading, *, spmf: bool) -> Sequences | None:
    """The sequences of `source`, or `None` if it holds records. Files are SPMF's if `spmf` or their names say so."""
    given: Any = [source] if isinstance(source, str | os.PathLike) else source
    is_list = isinstance(given, list | tuple)
    if is_list and given and all(isinstance(path, str | os.PathLike) for path in given):
        if not spmf and not any(".spmf" in PurePath(path).suffixes for path in given):
            return None
        parts = [_spmf(os.fspath(path), reading) for path in given]
    elif isinstance(given, pl.Series):
        parts = [_series(given)]
    elif is_list and all(isinstance(steps, list | tuple) for steps in given):
        parts = [(baskets.from_lists(reduce(iadd, given, [])), np.fromiter(map(len, given), np.int64, len(given)))]
    else:
        return None
    if reading.where or reading.column:
        raise SettingsError("Plain sequences have no columns. Leave out --where and --column.")
    starts, items, names = baskets.concatenated([steps for steps, _ in parts])
    return Sequences(items, starts, offsets(np.concatenate([sizes for _, sizes in parts])), names)


def _series(sequences: pl.Series) -> tuple[ItemBaskets, Longs]:
    if not (isinstance(sequences.dtype, pl.List) and sequences.dtype.inner == pl.List):
        raise InputError(f"A Series of sequences holds lists of steps, each a list of items, not {sequences.dtype}.")
    sizes = sequences.list.len().fill_null(0).to_numpy().astype(np.int64)
    return baskets.from_series(sequences.explode(empty_as_null=False, keep_nulls=False)), sizes


def _spmf(path: str, reading: Reading) -> tuple[ItemBaskets, Longs]:
    """A sequence a line, as in `1 2 -1 3 -1 -2`. A line led by #, % or @ is a note. `@ITEM=1=name` names an item."""
    with files.about(files.called(path)):
        starts, words, names = cast(ItemBaskets, files.read(path, replace(reading, input_format="dat")))
        line = np.arange(len(starts) - 1).repeat(np.diff(starts))
        is_note = np.array([name[0] in "#%@" for name in names], bool)[words[starts[line]]]
        names = _renamed(
            names, ([names[word] for word in words[starts[at] : starts[at + 1]]] for at in set(line[is_note]))
        )
        words, line = words[~is_note], line[~is_note]
        ends_step, ends_sequence = (np.equal(np.array(names, object), end)[words] for end in (_STEP_END, _SEQUENCE_END))
        is_stamp = np.array([name[0] + name[-1] == "<>" for name in names], bool)[words]
        if len(wrong := line[(ends_sequence != (np.diff(line, append=-1) != 0)) | is_stamp]):
            raise InputError(
                f"Line {wrong[0] + 1:,} is not a sequence. End each step with -1 and the line with -2, as in "
                "'1 2 -1 3 -1 -2', and leave out time stamps."
            )
    is_item = ~(ends_step | ends_sequence)
    step_ends = np.flatnonzero(~is_item & np.roll(is_item, 1))
    step_starts = np.append(0, np.cumsum(is_item)[step_ends])
    return ItemBaskets(step_starts, words[is_item], names), np.bincount(line[step_ends])


def _renamed(names: list[str], notes: Iterable[list[str]]) -> list[str]:
    named = (" ".join(note).split("=", 2) for note in notes)
    given = {note[1]: note[2] for note in named if note[0] == "@ITEM" and len(note) == 3 and note[1][:1] != "-"}
    return [given.get(name) or name for name in names]
