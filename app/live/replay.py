"""History through an engine, a term at a time, in a way that can be stopped at any moment and run again."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

from rulefeed.api.keywords import split
from rulefeed.api.stored import Views
from rulefeed.connectors.events import institutions
from rulefeed.connectors.events.extracts import replacing
from rulefeed.connectors.formats.baskets import check_options
from rulefeed.connectors.sources import ItemBaskets, Loaded, load
from rulefeed.engine.errors import InputError, RefusedEvents, SettingsError, StateError
from rulefeed.engine.events import Column, Events, Kind, concatenated
from rulefeed.engine.kernels.arrays import Longs
from rulefeed.engine.kernels.jit import meanwhile
from rulefeed.engine.options import Options, option
from rulefeed.engine.records import terms
from rulefeed.engine.records.admission import admit
from rulefeed.engine.records.attempts import AttemptTable
from rulefeed.engine.records.changes import Changes, attempts_of, between
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.results import Deltas, Op, joined
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import DEFAULT_VIEWS, VIEWS, view_names
from rulefeed.live.engine import Engine
from rulefeed.results.display import counted
from rulefeed.results.tables import DeltaTable
from rulefeed.state.reader import Reader

POSITION = "last replay"
NO_TERM, RARE_TERM = "(no term)", "(rare term)"
_MANY_EVENTS = 200_000

_log = logging.getLogger("rulefeed")


@dataclass(frozen=True)
class Batching(Options):
    one_off = True

    batch_size: int | None = option(
        None, "Most events in a batch, or baskets of a .dat file. Default: a term.", least=1
    )
    replace_terms: bool = option(False, "The input is the whole truth for its terms: remove what it lacks.")
    force: bool = option(False, "Let --replace-terms remove so much that the input looks incomplete.")
    dry_run: bool = option(False, "Say how many attempts would be added, regraded and removed, and change nothing.")


class Step(NamedTuple):
    """One committed batch, or the net effect of those of one term."""

    term: str  # the latest that the input has reached, or `NO_TERM`, or `RARE_TERM` if too few hold it to name it
    events: int
    deltas: DeltaTable
    seconds: float
    ends_term: bool


class _Progress(NamedTuple):
    """How far a state's last replay got. It holds only while no other batch has come since."""

    digest: str
    remaining: int  # events
    order: str  # `term_order` as a digest. Under another, the events that were applied are not the first ones.
    batch: int


class Replay:
    """An input, read and checked in full. Nothing is written before `open`. With no files it only changes settings."""

    def __init__(self, source: Any, state: Path | None, batching: Batching, view: Views = None, **options: Any) -> None:
        self._state, self._options = state, options
        self._views = None if view is None else view_names(view)
        named, reading = split(options)
        self._stored = stored = _stored_setup(state)
        self._settings = settings = (stored.settings if stored else Settings()).changed(named)
        views = self._views or (stored.views if stored else None)
        loaded: Loaded | ItemBaskets = Loaded(concatenated([]), in_file_order=True)
        if not isinstance(source, list) or source or reading.query or reading.database:
            with meanwhile(_start_numba):
                reading = reading.continuing(stored.reading if stored else None)
                loaded = load(source, settings, reading, views, stored.settings if stored else None)
        elif not (stored and (named or self._views)):
            raise SettingsError(
                "Name the input: FILES, or --database URL --query SQL. With none, name a setting for a state to take."
            )
        records, self._institutions = cache(self._stored_records), {}
        if state and isinstance(loaded, Loaded):
            known = institutions.joining(loaded.origins, stored.positions if stored else {}, records)
            self._institutions = institutions.after(loaded.events, known)
        size = batching.batch_size
        self._digest: str | None = None
        self.changes = Changes()
        """What the steps have done to the records, once the last has been taken."""
        self.doubt: str | None = None
        """In a dry run, why the input would be refused."""
        if isinstance(loaded, ItemBaskets):
            check_options(reading, self._views)
            if batching.replace_terms:
                raise SettingsError("Plain baskets have no terms. Leave out --replace-terms.")
            self._views = self._views if stored else ("courses",)
            self._digest = _digest(loaded)
            self._plan = _plan_baskets(loaded, size, self._digest[:16])
        elif batching.replace_terms:
            # This keeps no place: what still differs from the state is what remains to be done.
            events, doubt = replacing(records().frame(), loaded.events, settings.min_count)
            self.doubt = None if batching.force else doubt
            if self.doubt and not batching.dry_run:
                raise InputError(f"{doubt} Nothing was applied. If it is right, add --force.")
            self._plan = _plan_terms(events, size, settings)
        else:
            self._digest = loaded.digest() if state else None
            events = loaded.events
            self._plan = _plan_events(events, size) if loaded.in_file_order else _plan_terms(events, size, settings)

    @property
    def terms(self) -> Sequence[str]:
        """Every label that a step may have."""
        return [*self._plan.terms, NO_TERM, RARE_TERM]

    def rehearse(self) -> Changes:
        """What the steps would do to the records. It works on a copy in memory, and mines nothing."""
        records, events = self._stored_records(), self._plan.events
        views = self._views or (self._stored.views if self._stored else DEFAULT_VIEWS)
        ordered = any(VIEWS[name].needs_order(self._settings) for name in views)
        with _refusing_whole():
            admit(events, records, self._settings, ordered=ordered, forward=any(VIEWS[name].forward for name in views))
        students = list(dict.fromkeys(events.student.values))
        before = attempts_of(records, students)
        outdated = records.apply(events, *records.register(events)).outdated
        return between(before, attempts_of(records, students), outdated)

    def open(self) -> Engine:
        return Engine(self._state, self._views, **self._options)

    def remaining(self, engine: Engine) -> int:
        """How many events the engine has yet to apply.

        Some are passed over only if this input was the last thing to reach the state. After anything else, such as an
        erasure or a correction, applying it again may well change the records.
        """
        if stored := engine.positions.get(POSITION):
            last = _Progress(*stored)
            opening_batches = self._stored is not None and self._stored[:2] != (engine.settings, engine.views)
            is_latest = last.digest == self._digest and last.batch >= engine.checkpoint.batch - opening_batches
            if is_latest and (not last.remaining or last.order == _order(engine.settings)):
                return last.remaining
        return len(self._plan.events)

    def steps(self, engine: Engine) -> Iterator[Step]:
        """Refuse the input at once if the records cannot take all of it. Each step then commits a batch."""
        events = self._plan.events
        done = len(events) - self.remaining(engine)
        if done:
            _say_resuming(done, len(events))
            engine.remember(self._position(len(events) - done, engine.checkpoint.batch))
        if done == len(events):
            return iter(())
        with _refusing_whole():
            engine.check(events.take(slice(done, None)) if done else events)
        return self._committed(engine, done)

    def _committed(self, engine: Engine, done: int) -> Iterator[Step]:
        """Each batch stores how far it got."""
        events, cuts, term_starts, names = self._plan
        students, outdated, batch = list(dict.fromkeys(events.student.values)), engine.outdated, engine.checkpoint.batch
        before = attempts_of(engine.transcripts, students)
        # Counting the summaries once at the end is quicker, if most of the records are yet to come.
        is_long = len(events) - done > max(engine.transcripts.registers.size.sum(), _MANY_EVENTS)
        edges = np.unique([done, *cuts[cuts > done], len(events)])
        reached = np.searchsorted(term_starts, edges[1:]) - 1
        ends_term = np.diff(reached, append=-1) != 0
        for (start, stop), term, last in zip(pairwise(edges.tolist()), reached, ends_term.tolist(), strict=True):
            began, batch = time.perf_counter(), batch + 1
            positions = self._position(len(events) - stop, batch) | self._institutions
            batch_events, defer = events.take(slice(start, stop)), is_long and stop < len(events)
            deltas = engine.commit(batch_events, positions=positions, backfill=True, defer_summaries=defer)
            yield Step(_label(names[term], engine), stop - start, deltas, time.perf_counter() - began, last)
        self.changes = between(before, attempts_of(engine.transcripts, students), engine.outdated - outdated)

    def _position(self, remaining: int, batch: int) -> dict[str, Any]:
        return {POSITION: [self._digest, remaining, _order(self._settings), batch] if self._digest else None}

    def _stored_records(self) -> Transcripts:
        if not (self._state and (self._stored or (self._state.exists() and self._state.stat().st_size))):
            return Transcripts()
        with Reader(self._state) as reader:
            return reader.transcripts()


def by_term(steps: Iterable[Step]) -> Iterator[Step]:
    """Each term's batches as if they were one, as soon as its last is committed."""
    held: list[Step] = []
    for step in steps:
        held.append(step)
        if step.ends_term:
            parts = sorted((part for each in held for part in each.deltas.parts), key=_view)
            yield step._replace(
                events=sum(each.events for each in held),
                deltas=DeltaTable([_net(list(run)) for _, run in groupby(parts, _view)], views=step.deltas.views),
                seconds=sum(each.seconds for each in held),
            )
            held = []


def in_term_order(events: Events, settings: Settings) -> Events:
    rank = terms.turns(events.term, settings.term_order)
    return events.take(np.argsort(rank, kind="stable")) if (np.diff(rank) < 0).any() else events


class _Plan(NamedTuple):
    events: Events  # in the order in which they are applied
    cuts: Longs  # where batches start
    term_starts: Longs  # where each term is first met
    terms: list[str]


def _plan_terms(events: Events, size: int | None, settings: Settings) -> _Plan:
    """Transcript rows go in term order, and no batch holds two terms."""
    events = in_term_order(events, settings)
    starts, names = _first_meetings(events.term)
    spans = pairwise([*starts, len(events)])
    cuts = [np.arange(start, stop, size or len(events)) for start, stop in spans]
    return _Plan(events, np.concatenate([starts, *cuts]), starts, names)


def _plan_events(events: Events, size: int | None) -> _Plan:
    """Typed events keep their order. With no batch size, a batch ends where a new term first appears."""
    starts, names = _first_meetings(events.term)
    return _Plan(events, np.arange(0, len(events), size) if size else starts, starts, names)


def _plan_baskets(baskets: ItemBaskets, size: int | None, prefix: str) -> _Plan:
    """Each basket enrols a student of its own. Other content has another `prefix`, and so adds to these."""
    sizes, count = np.diff(baskets.starts), len(baskets.items)
    names = (f"{prefix}:" + pl.int_range(len(sizes), eager=True).cast(pl.String)).to_list()
    student = Column(np.arange(len(sizes), dtype=np.int32).repeat(sizes), names)
    absent = Column(np.zeros(count, np.int32), [""])
    kind, time = np.full(count, Kind.ENROL, np.uint8), np.zeros(count, np.int64)
    events = Events(kind, student, Column(baskets.items, baskets.names), absent, absent, absent, time)
    return _Plan(events, baskets.starts[:: size or len(baskets.starts)], *_first_meetings(absent))


def _digest(baskets: ItemBaskets) -> str:
    return sha256(orjson.dumps(tuple(baskets), option=orjson.OPT_SERIALIZE_NUMPY)).hexdigest()


def _first_meetings(term: Column) -> tuple[Longs, list[str]]:
    first: dict[str, int] = {}
    for row in pl.Series(term.codes).arg_unique().sort():
        first.setdefault(term.values[term.codes[row]], row)
    return np.array(list(first.values()), np.int64), list(first)


def _view(deltas: Deltas) -> str:
    return deltas.rules.view


def _net(parts: list[Deltas]) -> Deltas:
    """A delta for each rule that these batches of one view moved, but none for one that came and went."""
    if len(parts) == 1:
        return parts[0]
    rules, op = joined([part.rules for part in parts]), np.concatenate([part.op for part in parts])
    rows = pl.DataFrame({"id": rules.ids()}).with_row_index().group_by("id")
    first, last = rows.agg(first=pl.first("index"), last=pl.last("index")).drop("id").to_numpy().T
    is_new, is_current = op[first] == Op.ADDED, op[last] <= Op.CHANGED
    net = np.where(is_current, np.where(is_new, Op.ADDED, Op.CHANGED), op[last]).astype(np.uint8)
    seq = np.concatenate([part.seq for part in parts])[last]
    return Deltas(rules.take(last), net, seq, parts[-1].batch, parts[-1].term).take(is_current | ~is_new)


class _Setup(NamedTuple):
    settings: Settings
    views: tuple[str, ...]
    reading: dict[str, Any] | None
    positions: dict[str, Any]


def _stored_setup(state: Path | None) -> _Setup | None:
    """`None` for a state that is yet to be made. Opening the engine says what is wrong with any other."""
    if state:
        with suppress(StateError), Reader(state) as reader:
            return _Setup(reader.settings, reader.views, reader.reading, reader.positions())
    return None


def _start_numba() -> None:
    """The first kernel of a process takes most of a second to load, which reading a large file can hide."""
    AttemptTable(Settings(), Transcripts()).everyone()


def _order(settings: Settings) -> str:
    return sha256(settings.term_order.encode()).hexdigest()[:16]


def _label(term: str, engine: Engine) -> str:
    if not term:
        return NO_TERM
    return term if engine.transcripts.is_common(term, engine.settings.min_count) else RARE_TERM


@contextmanager
def _refusing_whole() -> Iterator[None]:
    """A position among events that have been put in term order would tell nobody anything."""
    try:
        yield
    except RefusedEvents as refusal:
        events = counted(len(refusal.positions), "event")
        raise InputError(
            f"Nothing was applied, since {events} would be refused. The first: {refusal.reason}."
        ) from None


def _say_resuming(done: int, total: int) -> None:
    message = f"Going on after the {done:,} of {total:,} events that this state already has."
    if done == total:
        message = "This state already has all of this input."
    _log.info(message)
