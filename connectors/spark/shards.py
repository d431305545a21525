"""Students' whole transcripts, a shard of students to an executor, and each view's baskets from them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from rulefeed.connectors.events import institutions, profiles
from rulefeed.connectors.events.institutions import Origins
from rulefeed.connectors.events.parsing import check_course_count, in_sequence
from rulefeed.connectors.feedback import notices
from rulefeed.connectors.feedback.notices import Survey
from rulefeed.connectors.sources import is_stream
from rulefeed.connectors.spark.chunks import Chunk, Facts, Names
from rulefeed.connectors.spark.pool import Held, SparkCases, SparkPool, Tally, held
from rulefeed.connectors.spark.scans import Place
from rulefeed.connectors.spark.stages import Stage
from rulefeed.engine.analyses.past import through
from rulefeed.engine.errors import LimitError, RefusedEvents
from rulefeed.engine.events import Column, Events, concatenated
from rulefeed.engine.findings import fields
from rulefeed.engine.findings.shards import ShardedFindings
from rulefeed.engine.kernels.arrays import Longs, grown
from rulefeed.engine.records import terms
from rulefeed.engine.records.attempts import AttemptTable
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.scratch import AnySource, FindingsSource, Source, source_of
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import BASKET_VIEWS, VIEWS, attempt_table
from rulefeed.engine.vocabulary import Vocabulary

SHARD_EVENTS = 2_000_000
_SPREAD = 16  # A smaller input still has a shard for each of its chunks, up to so many, so that executors share it.


class _Plan(NamedTuple):
    """What all shards must agree on."""

    settings: Settings
    views: tuple[str, ...]
    until: str | None
    names: Names
    in_file_order: bool

    def transcripts(self) -> Transcripts:
        """With no students. Every shard starts from these, so that all put the terms in one order, and number alike."""
        transcripts = Transcripts()
        transcripts.terms.numbers(self.names.terms)
        transcripts.courses.numbers(self.names.courses)
        transcripts.profiles.pairs.numbers(self.names.pairs)
        return transcripts

    def table(self, view: str, transcripts: Transcripts) -> AttemptTable:
        return attempt_table(self.settings, transcripts, [view])


class _Piece(NamedTuple):
    """One shard's part of a chunk."""

    place: Place
    events: Events
    sequence: Longs
    origins: tuple[Origins, ...]


class _Facts(NamedTuple):
    survey: Survey
    holders: dict[str, Longs]  # by view and then by term, if there is a window: the students who place it


def sources(
    chunks: Stage[Chunk, Facts], views: tuple[str, ...], until: str | None, settings: Settings
) -> Iterator[AnySource]:
    names = Names(*(sorted({name for facts in chunks.notes for name in facts.names[kind]}) for kind in range(3)))
    check_course_count(len(set(names.courses) - {""}))
    if until is not None or any(VIEWS[view].needs_order(settings) for view in views):
        terms.ranks(names.terms, settings.term_order)
    notices.tell_terms(_no_events(names.terms), settings)
    plan = _Plan(settings, views, until, names, is_stream(facts.layout for facts in chunks.notes))
    events = sum(facts.events for facts in chunks.notes)
    count = max(math.ceil(events / SHARD_EVENTS), min(len(chunks.notes), _SPREAD), 1)
    shards = chunks.regrouped(count, partial(_by_student, count), partial(_transcripts, plan))

    if shards.notes:
        survey = reduce(Survey.merged, (facts.survey for facts in shards.notes))
        notices.tell_doubts(survey, (name for facts in chunks.notes for name in facts.spellings), settings)
    items = Vocabulary()
    for view in views:
        yield _findings(plan, shards, items) if view == fields.NAME else _source(plan, view, shards, items)


def _findings(plan: _Plan, shards: Stage[Transcripts, _Facts], items: Vocabulary) -> FindingsSource:
    def ask(question: Callable[[AttemptTable], Any]) -> list[Any]:
        return shards.each(lambda transcripts: (None, question(plan.table(fields.NAME, transcripts)))).notes

    return FindingsSource(partial(ShardedFindings, plan.table(fields.NAME, plan.transcripts()), ask, items))


def _source(plan: _Plan, name: str, shards: Stage[Transcripts, _Facts], items: Vocabulary) -> Source:
    nobody = np.zeros(1, np.int64)
    holders = sum((facts.holders.get(name, nobody) for facts in shards.notes), nobody)
    baskets = shards.each(partial(_baskets, plan, name, holders))
    view = BASKET_VIEWS[name](plan.table(name, Transcripts()), items)
    view.nodes.numbers(sorted({node for tally in baskets.notes for node in tally.nodes}))
    source = source_of(view)  # It has no students, and the items of all the shards.
    return source._replace(pool=(SparkCases if view.forward else SparkPool)(baskets, source, view.nodes))


def _by_student(shards: int, chunk: Chunk) -> Iterable[_Piece]:
    origins = [(each, _rows_by_shard(each.events.student.take(each.rows), shards)) for each in chunk.origins]
    for shard, rows in enumerate(_rows_by_shard(chunk.events.student, shards)):
        sequence = np.zeros(len(rows), np.int64) if chunk.sequence is None else chunk.sequence[rows]
        own = tuple(_only(each, each.rows[places[shard]]) for each, places in origins)
        yield _Piece(chunk.place, chunk.events.take(rows), sequence, own)


def _rows_by_shard(students: Column, shards: int) -> list[Longs]:
    hashes = np.fromiter(map(crc32, map(str.encode, students.values)), np.int64, len(students.values))
    shard = (hashes % shards).astype(np.min_scalar_type(shards))[students.codes]
    return np.split(np.argsort(shard, kind="stable"), np.bincount(shard, minlength=shards).cumsum()[:-1])


def _only(origins: Origins, rows: Longs) -> Origins:
    cells = origins.cells._replace(codes=origins.cells.codes[rows])
    return origins._replace(cells=cells, events=origins.events.take(rows), rows=np.arange(len(rows)), records=None)


def _no_events(terms: list[str]) -> Events:
    """They list the terms all the same."""
    nothing = concatenated([])
    return replace(nothing, term=nothing.term._replace(values=terms))


def _in_order(pieces: list[_Piece], terms: list[str]) -> Events:
    """By file, then by any sequence column, then by row. They list all the terms."""
    pieces = sorted(pieces, key=lambda piece: piece.place)
    events = concatenated([_no_events(terms), *(piece.events for piece in pieces)])
    if not (sequence := np.concatenate([piece.sequence for piece in pieces])).any():
        return events
    file = np.repeat([piece.place.file for piece in pieces], [len(piece.events) for piece in pieces])
    order = in_sequence(events, sequence)
    order = order[file[order].argsort(kind="stable")]
    return replace(events.take(order), term=Column(events.term.codes[order], terms))


def _transcripts(plan: _Plan, _: int, pieces: list[_Piece]) -> tuple[Transcripts, _Facts]:
    institutions.check(origins for piece in pieces for origins in piece.origins)
    settings, events = plan.settings, _in_order(pieces, plan.names.terms)
    survey, transcripts = notices.survey(events), plan.transcripts()
    events = events if plan.in_file_order else profiles.without_repeats(events)
    try:
        transcripts.add(events if plan.until is None else through(events, plan.until, settings.term_order))
    except RefusedEvents as error:  # Their positions mean nothing outside the shard.
        raise LimitError(f"Some rows cannot be taken: {error.reason}.") from None
    holders = {}
    for name in BASKET_VIEWS.keys() & plan.views if settings.window else ():
        view = BASKET_VIEWS[name](plan.table(name, transcripts), Vocabulary())
        view.place_window(view.table.everyone())
        holders[name] = grown(view.window.holders, len(transcripts.terms))[: len(transcripts.terms)]
    return replace(transcripts, registers=transcripts.of(transcripts.everyone())), _Facts(survey, holders)


def _baskets(plan: _Plan, name: str, holders: Longs, transcripts: Transcripts) -> tuple[Held, Tally]:
    """The window is placed by the `holders` of all the shards."""
    view = BASKET_VIEWS[name](plan.table(name, transcripts), Vocabulary())
    everyone, view.window.holders = view.table.everyone(), holders
    view.settle_window()
    return held(source_of(view, view.baskets(transcripts.everyone(), everyone)), view.nodes)
