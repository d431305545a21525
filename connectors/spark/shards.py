"""Students' whole transcripts, a shard of students to an executor, and each view's baskets from them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from rulefeed.connectors.events import profiles
from rulefeed.connectors.feedback import notices
from rulefeed.connectors.feedback.notices import Survey
from rulefeed.connectors.spark.chunks import Chunk, Facts
from rulefeed.connectors.spark.pool import Held, SparkCases, SparkPool, Tally, held
from rulefeed.connectors.spark.scans import Place
from rulefeed.connectors.spark.stages import Stage
from rulefeed.engine.analyses.past import through
from rulefeed.engine.errors import LimitError, RefusedEvents
from rulefeed.engine.events import Column, Events, concatenated
from rulefeed.engine.kernels.arrays import Longs, grown, offsets
from rulefeed.engine.records import terms
from rulefeed.engine.records.attempts import Attempts
from rulefeed.engine.records.courses import MAX_COURSES
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.scratch import Source, source_of
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import BASKET_VIEWS, attempt_table
from rulefeed.engine.views.base import BasketView
from rulefeed.engine.vocabulary import Vocabulary

SHARD_EVENTS = 2_000_000


class _Plan(NamedTuple):
    """What all shards must agree on."""

    settings: Settings
    views: tuple[str, ...]
    until: str | None
    terms: list[str]
    in_file_order: bool


class _Piece(NamedTuple):
    """One shard's part of a chunk."""

    place: Place
    events: Events
    sequence: Longs


class _Facts(NamedTuple):
    survey: Survey
    holders: dict[str, Longs]  # by view, what places its window


def sources(
    chunks: Stage[Chunk, Facts], views: tuple[str, ...], until: str | None, settings: Settings
) -> Iterator[Source]:
    names = sorted({term for facts in chunks.notes for term in facts.terms})
    terms.ranks(names, settings.term_order)
    in_file_order = any("type" in facts.layout.columns for facts in chunks.notes)
    plan = _Plan(settings, views, until, names, in_file_order)
    events = sum(facts.events for facts in chunks.notes)
    count = max(math.ceil(events / SHARD_EVENTS), min(len(chunks.notes), math.ceil(math.log2(events + 2))), 1)
    shards = chunks.regrouped(count, partial(_by_student, count), partial(_transcripts, plan))

    if shards.notes:
        survey = reduce(Survey.merged, (facts.survey for facts in shards.notes))
        if len(survey.courses) > MAX_COURSES:
            raise LimitError(f"There are more than {MAX_COURSES:,} courses. Check the course column.")
        notices.tell_doubts(survey, (name for facts in chunks.notes for name in facts.spellings), settings)
    items = Vocabulary()
    for name in views:
        holders = sum((facts.holders[name] for facts in shards.notes), np.zeros(len(names) + 1, np.int64))
        baskets = shards.each(partial(_baskets, name, settings, holders))
        view, _ = _view(name, settings, Transcripts(), items)
        view.nodes.numbers(sorted({node for tally in baskets.notes for node in tally.nodes}))
        source = source_of(view)  # It has no students, and the items of all the shards.
        yield source._replace(pool=(SparkCases if view.forward else SparkPool)(baskets, source, view.nodes))


def _by_student(shards: int, chunk: Chunk) -> Iterable[_Piece]:
    codes, students = chunk.events.student
    shard = (np.fromiter(map(crc32, map(str.encode, students)), np.int64, len(students)) % shards)[codes]
    order = np.argsort(shard.astype(np.min_scalar_type(shards)), kind="stable")
    for start, end in pairwise(offsets(np.bincount(shard, minlength=shards))):
        rows = order[start:end]
        sequence = np.zeros(len(rows), np.int64) if chunk.sequence is None else chunk.sequence[rows]
        yield _Piece(chunk.place, chunk.events.take(rows), sequence)


def _in_order(pieces: list[_Piece], terms: list[str]) -> Events:
    """By file, then by any sequence column, then by row. They list all the terms."""
    pieces, nothing = sorted(pieces, key=lambda piece: piece.place), concatenated([])
    first = replace(nothing, term=nothing.term._replace(values=terms))
    events = concatenated([first, *(piece.events for piece in pieces)])
    if not (sequence := np.concatenate([piece.sequence for piece in pieces])).any():
        return events
    file = np.repeat([piece.place.file for piece in pieces], [len(piece.events) for piece in pieces])
    return replace(events.take(order := np.lexsort((sequence, file))), term=Column(events.term.codes[order], terms))


def _transcripts(plan: _Plan, _: int, pieces: list[_Piece]) -> tuple[Transcripts, _Facts]:
    """Every shard knows every term, so that all put them in one order and under one numbering."""
    settings, events = plan.settings, _in_order(pieces, plan.terms)
    survey = notices.survey(events)
    events = events if plan.in_file_order else profiles.without_repeats(events)
    transcripts = Transcripts()
    transcripts.terms.numbers(plan.terms)
    try:
        transcripts.add(events if plan.until is None else through(events, plan.until, settings.term_order))
    except RefusedEvents as error:  # Their positions mean nothing outside the shard.
        raise LimitError(f"{error.reason[0].upper()}{error.reason[1:]}.") from None
    holders, size = {name: np.zeros(0, np.int64) for name in plan.views}, len(plan.terms) + 1
    for name in plan.views if settings.window else ():
        holders[name] = _view(name, settings, transcripts, Vocabulary())[0].window.holders
    holders = {name: grown(counts, size)[:size] for name, counts in holders.items()}
    return replace(transcripts, registers=transcripts.of(transcripts.everyone())), _Facts(survey, holders)


def _view(
    name: str, settings: Settings, transcripts: Transcripts, items: Vocabulary
) -> tuple[BasketView[Any], Attempts]:
    """A view whose window is placed by these records, and their attempts."""
    view = BASKET_VIEWS[name](attempt_table(settings, transcripts, [name]), items)
    view.place_window(everyone := view.table.everyone())
    return view, everyone


def _baskets(name: str, settings: Settings, holders: Longs, transcripts: Transcripts) -> tuple[Held, Tally]:
    view, everyone = _view(name, settings, transcripts, Vocabulary())
    view.window.holders = holders  # Those of all the shards place it.
    view.settle_window()
    return held(source_of(view, view.baskets(transcripts.everyone(), everyone)), view.nodes)
