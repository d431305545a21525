"""How the writer and the server are doing: for the page, for Prometheus, and for a load balancer."""

import asyncio
import time
from http import HTTPStatus

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from rulefeed.web.query import Query
from rulefeed.web.routes import json
from rulefeed.web.watch import Watch

_WAIT_SECONDS, _LOOK_SECONDS = 1.0, 0.025  # how long `health` waits for a batch, and how often it looks


class Health:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.routes = [
            Route("/api/health", self.health),
            Route("/metrics", self.metrics),
            Route("/healthz", self.healthz),
        ]

    async def health(self, request: Request) -> Response:
        """With `after`, it waits a moment for any other batch than that, so that a page hears of one at once."""
        after, end = Query(request, ("after",)).whole("after", None), time.monotonic() + _WAIT_SECONDS
        while after is not None and time.monotonic() < end:
            if (await run_in_threadpool(self._watch.current)).catalogue.now.checkpoint.batch != after:
                break
            await asyncio.sleep(_LOOK_SECONDS)
        return json(await run_in_threadpool(self._watch.health))

    def metrics(self, _: Request) -> Response:
        health, registry = self._watch.health(), CollectorRegistry()
        last = health["last_batch"] or {}
        for name, value, help in [
            ("rules", sum(view["rules"] for view in health["views"]), "Current rules."),
            ("students", health["students"], "Students with an attempt that counts."),
            ("seq", health["seq"], "The seq of the last delta."),
            ("batch", health["batch"], "The number of the last batch."),
            ("shown_batch", health["shown_batch"], "The batch whose rules the page shows."),
            ("input_lag", health["lag"], "Input that the writer has yet to apply."),
            ("last_batch_timestamp_seconds", last.get("time"), "When the last batch was stored."),
            ("last_batch_seconds", last.get("seconds"), "How long the engine took over it."),
            ("writer_rescans", last.get("rescans"), "Header items rescanned since the writer started."),
        ]:
            if value is not None:
                Gauge(name, help, namespace="rulefeed", registry=registry).set(value)
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    def healthz(self, _: Request) -> Response:
        self._watch.current()
        if self._watch.trouble:
            return PlainTextResponse("the state cannot be read\n", HTTPStatus.SERVICE_UNAVAILABLE)
        return PlainTextResponse("ok\n")
