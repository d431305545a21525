"""Students' whole transcripts, a shard of students to an executor, and each view's baskets from them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np

from rulefeed.connectors import notices, profiles
from rulefeed.connectors.notices import Survey
from rulefeed.connectors.spark.chunks import Chunk, Facts
from rulefeed.connectors.spark.pool import Held, SparkPool, Tally, held
from rulefeed.connectors.spark.stages import Stage
from rulefeed.engine.arrays import Longs, offsets
from rulefeed.engine.errors import LimitError, RefusedEvents
from rulefeed.engine.events import Events, concatenated
from rulefeed.engine.records import terms
from rulefeed.engine.records.courses import MAX_COURSES
from rulefeed.engine.records.past import through
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.scratch import Source, source_of
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import VIEWS
from rulefeed.engine.vocabulary import Vocabulary

SHARD_EVENTS = 2_000_000


class _Plan(NamedTuple):
    """What all shards must agree on."""

    settings: Settings
    views: tuple[str, ...]
    until: str | None
    terms: list[str]
    in_file_order: bool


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
        holders = sum(facts.holders[name] for facts in shards.notes)
        baskets = shards.each(partial(_baskets, name, settings, holders))
        view = VIEWS[name](settings, Transcripts(), items)
        view.nodes.numbers(sorted({node for tally in baskets.notes for node in tally.nodes}))
        source = source_of(view)  # It has no students, and the items of all the shards.
        yield source._replace(pool=SparkPool(baskets, source, view.nodes))


def _by_student(shards: int, chunk: Chunk) -> Iterable[Chunk]:
    codes, students = chunk.events.student
    shard = (np.fromiter(map(crc32, map(str.encode, students)), np.int64, len(students)) % shards)[codes]
    order = np.argsort(shard.astype(np.min_scalar_type(shards)), kind="stable")
    for start, end in pairwise(offsets(np.bincount(shard, minlength=shards))):
        yield Chunk(chunk.place, chunk.events.take(order[start:end]), chunk.bad._replace(faults=[], contents=list))


def _transcripts(plan: _Plan, _: int, pieces: list[Chunk]) -> tuple[Transcripts, _Facts]:
    """Every shard knows every term, so that all put them in one order and under one numbering."""
    settings, nothing = plan.settings, concatenated([])
    parts: list[Events] = [piece.events for piece in sorted(pieces, key=lambda piece: piece.place)]
    events = concatenated([replace(nothing, term=nothing.term._replace(values=plan.terms)), *parts])
    survey = notices.survey(events)
    events = events if plan.in_file_order else profiles.in_term_order(events, settings)
    transcripts = Transcripts()
    transcripts.terms.numbers(plan.terms)
    try:
        transcripts.add(events if plan.until is None else through(events, plan.until, settings.term_order))
    except RefusedEvents as error:  # Their positions mean nothing outside the shard.
        raise LimitError(f"{error.reason[0].upper()}{error.reason[1:]}.") from None
    holders = {}
    for name in plan.views:
        choice = VIEWS[name](settings, transcripts, Vocabulary()).choice
        choice.start_over()
        holders[name] = choice.holders
    return replace(transcripts, attempts=transcripts.of(transcripts.everyone())), _Facts(survey, holders)


def _baskets(name: str, settings: Settings, holders: Longs | int, transcripts: Transcripts) -> tuple[Held, Tally]:
    view = VIEWS[name](settings, transcripts, Vocabulary())
    view.choice.start_over()
    view.choice.elsewhere = holders - view.choice.holders
    return held(source_of(view), view.nodes)
