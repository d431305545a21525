"""Deltas as server-sent events. Each reader follows the log by itself, so a slow one delays nobody else."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from http import HTTPStatus
from typing import Any

import orjson
import polars as pl
from starlette.concurrency import iterate_in_threadpool, run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from rulefeed.engine.errors import StateError
from rulefeed.engine.results import Checkpoint
from rulefeed.live.subscription import POLL_SECONDS
from rulefeed.results import exports, frames
from rulefeed.results.tables import DeltaTable
from rulefeed.state.reader import Reader
from rulefeed.web.changes import batches_after, strongest
from rulefeed.web.query import FILTERS, Query, whole
from rulefeed.web.watch import Watch

MOST_READERS = 64
MOST_NOTABLE = 100
_CHUNK = 2000  # deltas made into text at a time
_QUIET_POLLS = 100  # between comments that find a vanished reader and keep a proxy from hanging up
_IDENTITY = ("op", "seq", "batch", "term", "id", "view", "reason")


class Events:
    def __init__(self, watch: Watch) -> None:
        self._watch, self._readers = watch, 0

    async def respond(self, request: Request) -> Response:
        query = Query(request, ("after", "notable", *FILTERS))
        resumed = request.headers.get("Last-Event-ID")
        after = whole("Last-Event-ID", resumed) if resumed else query.whole("after", None)
        feed = _Feed(self._watch, after, query.filters(), query.whole("notable", None, MOST_NOTABLE))
        if self._readers >= MOST_READERS:
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, f"{MOST_READERS} readers are following already.")
        await run_in_threadpool(feed.check)
        return StreamingResponse(
            self._stream(feed), headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream"
        )

    async def _stream(self, feed: "_Feed") -> AsyncIterator[bytes]:
        self._readers += 1
        try:
            yield b"retry: 1000\n\n"
            polls = 0
            with Reader(self._watch.state) as log:
                while not self._watch.stop.is_set():
                    async for text in iterate_in_threadpool(feed.news(log)):
                        yield text
                    if (polls := polls + 1) % _QUIET_POLLS == 0:
                        yield b":\n\n"
                    await asyncio.sleep(POLL_SECONDS)
        except StateError as error:
            yield b"event: gone\ndata: %b\n\n" % orjson.dumps({"error": str(error)})
        finally:
            self._readers -= 1


class _Feed:
    """One reader's place in the log. It holds no transaction while it waits for the reader."""

    def __init__(self, watch: Watch, after: int | None, filters: dict[str, Any], notable: int | None) -> None:
        self._watch, self._after, self._filters, self._notable = watch, after, filters, notable

    def check(self) -> None:
        """Refuse a `seq` that the log does not reach, while the status can still say so."""
        if self._after is not None:
            with self._watch.reading() as log:
                try:
                    next(log.after(self._after), None)
                except StateError:
                    message = f"The log does not reach seq {self._after}. Connect afresh, with no `after`."
                    raise HTTPException(HTTPStatus.GONE, message) from None

    def news(self, log: Reader) -> Iterator[bytes]:
        for batch, checkpoint in batches_after(log, self._after, self._watch):
            deltas, least = batch.filter(**self._filters), log.settings.min_count
            if self._notable is None:
                yield from self._every(deltas, least)
            else:
                notable = strongest(deltas, self._notable, self._watch.current())
                yield b"".join(b"data: %b\n\n" % orjson.dumps(row) for row in notable)
            yield _ending(checkpoint, deltas)
            self._after = checkpoint.seq

    def _every(self, deltas: DeltaTable, least: int) -> Iterator[bytes]:
        """A snapshot has gaps in `seq` and cannot be resumed half way, so its deltas have no id."""
        for chunk in deltas.to_polars().iter_slices(_CHUNK):
            lines = pl.Series("line", exports.json_lines(_masked(chunk, least)).split(b"\n")[:-1]).cast(pl.String)
            start = pl.lit("") if self._after is None else pl.format("id: {}\n", "seq")
            yield chunk.select(pl.format("{}data: {}\n\n", start, lines).str.join()).item().encode()


def _masked(deltas: pl.DataFrame, least: int) -> pl.DataFrame:
    """Once `min_count` has been raised, the log and the removals still carry counts, and names, that too few hold."""
    is_common = pl.col("count") >= least
    return deltas.with_columns(
        pl.when(is_common).then(pl.exclude(*_IDENTITY, *frames.SIDES)),
        pl.when(is_common).then(pl.col(frames.SIDES)).otherwise([]),
    )


def _ending(checkpoint: Checkpoint, deltas: DeltaTable) -> bytes:
    record = frames.checkpoint_frame(checkpoint).row(0, named=True) | deltas.tally()
    return b"id: %d\ndata: %b\n\n" % (checkpoint.seq, orjson.dumps(record))
