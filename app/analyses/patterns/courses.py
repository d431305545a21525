"""Course paths: what students take, or get, term after term."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rulefeed.analyses.patterns.limits import Basis, Shape
from rulefeed.analyses.patterns.table import SequenceTable
from rulefeed.api.keywords import split
from rulefeed.api.loading import State, transcripts_of
from rulefeed.connectors.formats.plain_sequences import read_plain
from rulefeed.engine.analyses.sequences.terms import term_sequences
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.options import Options, option, refuse_others
from rulefeed.engine.results import Rules
from rulefeed.engine.settings import RECORD_SETTINGS, Settings
from rulefeed.engine.views.base import View
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.results.filters import Filter

SETTINGS = (*RECORD_SETTINGS, "min_count", "min_support", "max_length", "window", "max_itemsets")


@dataclass(frozen=True)
class Steps(Options):
    view: str = option("courses", "What a step holds: a term's courses, or its results.", choices=("courses", "grades"))
    max_gap: int = option(
        0, "Most of a student's own terms from one step to the next: 1 is the very next, and 0 is no limit.", least=0
    )
    max_length: int | None = option(
        None, "Most items in a pattern; 0 is no limit. Default 3, and 0 for closed and maximal patterns.", least=0
    )


def sequences(
    source: Any = None,
    *,
    state: State | None = None,
    until: str | None = None,
    course: str | Sequence[str] = (),
    **options: Any,
) -> SequenceTable:
    """The frequent sequential patterns of `source`, or of the records in a `state`. A step is a set.

    `source` is records as `mine` takes them, SPMF files, or sequences: a list or Series of lists of steps, each an item
    or a list of items. `course` keeps the patterns with any of these courses. `options` are `view`, `kind`,
    `max_gap`, `min_steps`, the settings and the reading options.
    """
    shape, steps = Shape.taken(options), Steps.taken(options)
    if spmf := options.get("input_format") == "spmf":
        del options["input_format"]
    named, reading = split(options)
    refuse_others(named, SETTINGS, "Sequences have")
    if (found := read_plain(source, reading, spmf=spmf) if state is None else None) is None:
        settings, transcripts = transcripts_of(source, state, until, named, reading)
        graded = steps.view == "grades"
        found, unit = term_sequences(transcripts, settings, graded=graded), "student"
    elif until is not None or steps.view != "courses":
        raise SettingsError("Plain sequences have no terms or grades. Leave out --view and --until.")
    else:
        settings, unit = Settings().changed(named), "sequence"
    length = View.itemset_length * (shape.kind == "all") if steps.max_length is None else steps.max_length
    support = float(View.thresholds(settings).support)
    basis = Basis(found.total, unit, settings.min_count, support, length, steps.max_gap)
    table = SequenceTable(found, basis, shape, settings.max_itemsets)
    if course:
        each = np.arange(1, len(table.items) + 1, dtype=np.int32)[:, None]
        items = Rules(steps.view, each, np.ones((len(each), 4), np.int32), Vocabulary(table.items))
        table = table.holding(Filter.taken({"course": course}).passes(items))
    return table
