"""Plain sequences, with no students or terms: SPMF's files, and lists of steps."""

import os
from collections.abc import Sequence, Set
from itertools import chain
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rulefeed.connectors.formats import basket_text, baskets, files
from rulefeed.connectors.formats.baskets import ItemBaskets
from rulefeed.connectors.reading import Reading
from rulefeed.engine.analyses.sequences.steps import Sequences
from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.kernels.arrays import Longs, offsets

_STEP_END, _SEQUENCE_END = "-1", "-2"


class Steps(NamedTuple):
    baskets: ItemBaskets  # A basket for each step, of one sequence after another.
    sizes: Longs  # The number of steps in each sequence.


def read_plain(source: Any, reading: Reading, *, spmf: bool) -> Sequences | None:
    """The sequences of `source`, or `None` if it holds records. Files are SPMF's if `spmf` or their names say so."""
    given: Any = [source] if isinstance(source, str | os.PathLike) else source
    if hasattr(given, "iloc") and given.ndim == 1:
        given = given.tolist()  # A pandas Series, such as groupby gives.
    is_list = isinstance(given, list | tuple) and not reading.query
    if is_list and given and all(isinstance(path, str | os.PathLike) for path in given):
        if not spmf and not any(".spmf" in PurePath(path).suffixes for path in given):
            return None
        parts = [_spmf(os.fspath(path), reading) for path in given]
    elif isinstance(given, pl.Series):
        parts = [_series(given)]
    elif is_list and all(map(baskets.is_collection, given)):
        parts = [_lists(given)]
    else:
        return None
    if reading.where or reading.column:
        raise SettingsError("Plain sequences have no columns. Leave out --where and --column.")
    starts, items, names = baskets.concatenated([steps for steps, _ in parts])
    return Sequences(items, starts, offsets(np.concatenate([sizes for _, sizes in parts])), names)


def _lists(sequences: Sequence[Any]) -> Steps:
    """A step is a collection of items, or one item alone."""
    if any(isinstance(sequence, Set) for sequence in sequences):
        raise InputError("A set has no order. Give each sequence as a list of steps.")
    steps = list(chain.from_iterable(sequences))
    if not {list, tuple}.issuperset(map(type, steps)):
        steps = [step if baskets.is_collection(step) else [step] for step in steps]
    return Steps(baskets.from_lists(steps), np.fromiter(map(len, sequences), np.int64, len(sequences)))


def _series(sequences: pl.Series) -> Steps:
    if not isinstance(sequences.dtype, pl.List):
        raise InputError(f"A Series of sequences holds lists of steps, not {sequences.dtype}.")
    steps = sequences.explode(empty_as_null=False, keep_nulls=False)
    steps = steps if steps.dtype.is_nested() else steps.reshape((-1, 1))
    return Steps(baskets.from_series(steps), sequences.list.len().fill_null(0).to_numpy().astype(np.int64))


def _spmf(path: str, reading: Reading) -> Steps:
    """A sequence a line, as in `1 2 -1 3 -1 -2`. A line led by #, % or @ is a note. `@ITEM=1=name` names an item."""
    with files.about(files.called(path)):
        lines = basket_text.lines_of(files.utf8(files.bytes_of(path), reading))
        is_note = lines.str.contains(basket_text.SPMF_NOTE)
        starts, words, names = basket_text.words(lines.filter(~is_note))
        line = np.flatnonzero(~is_note.to_numpy()).repeat(np.diff(starts))  # The line of each word, from 0.
        ends_step, ends_sequence = (np.equal(np.array(names, object), end)[words] for end in (_STEP_END, _SEQUENCE_END))
        is_stamp = np.array([name[0] + name[-1] == "<>" for name in names], bool)[words]
        if len(wrong := line[(ends_sequence != (np.diff(line, append=-1) != 0)) | is_stamp]):
            raise InputError(
                f"Line {wrong[0] + 1:,} is not a sequence. End each step with -1 and the line with -2, as in "
                "'1 2 -1 3 -1 -2', and leave out time stamps."
            )
    is_item = ~(ends_step | ends_sequence)
    step_ends = np.flatnonzero(~is_item & np.roll(is_item, 1))
    steps = ItemBaskets(np.append(0, np.cumsum(is_item)[step_ends]), words[is_item], names)
    given = basket_text.spmf_names(lines.filter(is_note))
    return Steps(steps.renamed(lambda number: given.get(number, number)), np.bincount(line[step_ends]))
