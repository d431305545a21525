"""The JSON API. Nothing here takes or gives a student."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from io import BytesIO
from threading import BoundedSemaphore
from typing import Any

import numpy as np
import orjson
import polars as pl
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from rulefeed.advising.adviser import TOP
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.records.courses import folded
from rulefeed.engine.rules.measures import measure
from rulefeed.explore import drawing
from rulefeed.explore.catalogue import risks_of
from rulefeed.explore.network import STRENGTHS, Network
from rulefeed.explore.wording import ASSOCIATIONS, worded
from rulefeed.results import exports, frames
from rulefeed.results.tables import RuleTable, Table
from rulefeed.timeline.history import identified
from rulefeed.web.changes import RecentChanges
from rulefeed.web.paging import PAGING, Paging
from rulefeed.web.query import FILTERS, Query
from rulefeed.web.snapshot import Snapshot, Watch

PAGE = 50
MOST_BODY = 65_536
GRID = (50, 25)
"""The plot keeps the rule with the highest lift in each cell of this grid."""

_SELECTING = ("q", "risks_of", "sort", "measures", *(name for name in FILTERS if name != "op"))
_NARROWING = ("strength", "course", "cluster")
_ADVISING = {"taken": (str, list, dict), "planned": (str, list), "offered": (str, list), "top": (int,)}
_LONG_JOBS = 4
_WAIT_SECONDS, _LOOK_SECONDS = 1.0, 0.015  # how long `health` waits for a batch, and how often it looks


def json(content: Any, status: int = HTTPStatus.OK) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


class Api:
    """Starlette runs the plain functions in threads, so none of them holds up the others."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._long_jobs = watch, BoundedSemaphore(_LONG_JOBS)
        changes = RecentChanges(watch)
        self.routes = [
            Route("/api/rules", self.rules),
            Route("/api/rules.{format}", self.export),
            Route("/api/plot", self.plot),
            Route("/api/history", self.history),
            Route("/api/courses", self.courses),
            Route("/api/course", self.course),
            Route("/api/network", self.network),
            Route("/api/network.svg", self.picture),
            Route("/api/network.graphml", self.graphml),
            Route("/api/advice", self.advice, methods=["POST"]),
            Route("/api/changes", lambda _: json({"batches": changes.batches()})),
            Route("/api/health", self.health),
            Route("/metrics", self.metrics),
            Route("/healthz", self.healthz),
        ]

    def rules(self, request: Request) -> Response:
        query, snapshot = Query(request, (*_SELECTING, *PAGING)), self._watch.snapshot
        page = _page(_selected(snapshot, query), Paging.of(query, "lift", PAGE), snapshot)
        return json(snapshot.discreet(snapshot.checkpoint)._asdict() | page)

    def export(self, request: Request) -> Response:
        if (form := request.path_params["format"]) not in exports.WRITERS:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"Rules are exported as {', '.join(exports.WRITERS)}.")
        file = BytesIO()
        with self._long_job():
            exports.WRITERS[form]([_selected(self._watch.snapshot, Query(request, _SELECTING)).to_polars()], file)
        return _download(file.getvalue(), f"rules.{form}")

    def plot(self, request: Request) -> Response:
        chosen = _selected(self._watch.snapshot, Query(request, _SELECTING))
        points = (
            _thinned(chosen).to_polars().select("id", "view", *frames.SIDES, "support", "confidence", "lift").reverse()
        )
        return json({"matching": len(chosen), "points": {column.name: column.to_list() for column in points}})

    def history(self, request: Request) -> Response:
        Query(request, ("id", "view", *frames.SIDES))
        named, snapshot = request.query_params, self._watch.snapshot
        rule = named.get("id") or {"view": named.get("view"), **{side: named.getlist(side) for side in frames.SIDES}}
        with self._long_job():
            terms = snapshot.timeline.history(identified(rule, self._watch.state))
        return json({"terms": [row for row in _listed(terms, snapshot) if row["term"] in snapshot.catalogue.terms]})

    def courses(self, request: Request) -> Response:
        query = Query(request, ("q", *PAGING))
        courses = self._watch.snapshot.catalogue.listing()
        if wanted := folded(query.text("q")):
            courses = courses.filter([wanted in folded(name) for name in courses["course"]])
        return json({"matching": len(courses), "courses": Paging.of(query, "students", None).rows(courses)})

    def course(self, request: Request) -> Response:
        query, snapshot = Query(request, ("name", "part", *PAGING)), self._watch.snapshot
        catalogue = snapshot.catalogue
        parts = catalogue.about(name := catalogue.found(query.text("name")))
        if part := query.text("part"):
            if part not in parts:
                raise SettingsError(f"part is one of {', '.join(parts)}, not {part!r}.")
            return json({part: _page(parts[part], Paging.of(query, "confidence_low", 8), snapshot)})
        lists = {part: _page(rules, Paging.of(query, "confidence_low", 8), snapshot) for part, rules in parts.items()}
        return json(catalogue.listing().row(by_predicate=pl.col("course") == name, named=True) | lists)

    def network(self, request: Request) -> Response:
        query = Query(request, (*_NARROWING, *PAGING))
        graph = self._narrowed(query)
        is_own = pl.any_horizontal(pl.col("source", "target") == graph.centre) if graph.centre else None
        return json(
            {
                "course": graph.centre,
                "strengths": {name: (graph.links["strength"] == name).sum() for name in STRENGTHS},
                "matching": len(graph.links),
                "links": Paging.of(query, "weight", PAGE).rows(graph.links, first=is_own),
                "clusters": graph.clusters.to_dicts(),
                "isolated": graph.isolated.to_dicts(),
            }
        )

    def picture(self, request: Request) -> Response:
        query = Query(request, (*_NARROWING, "top", "width"))
        with self._long_job():
            picture = drawing.svg(self._narrowed(query), query.whole("top", drawing.DRAWN), query.whole("width", None))
        return Response(picture, media_type="image/svg+xml")

    def graphml(self, request: Request) -> Response:
        with self._long_job():
            return _download(self._narrowed(Query(request, _NARROWING)).graphml(), "network.graphml")

    async def advice(self, request: Request) -> Response:
        """The transcript comes in the body, which proxies do not log."""
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MOST_BODY:
                raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A body has {MOST_BODY:,} bytes at most.")
        return json(await run_in_threadpool(_advised, self._watch.snapshot, body))

    async def health(self, request: Request) -> Response:
        """With `after`, it waits a moment for any other batch than that, so that a page hears of one at once."""
        after, end = Query(request, ("after",)).whole("after", None), time.monotonic() + _WAIT_SECONDS
        while self._watch.snapshot.checkpoint.batch == after and time.monotonic() < end:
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
        if self._watch.trouble:
            return PlainTextResponse("the state cannot be read\n", HTTPStatus.SERVICE_UNAVAILABLE)
        return PlainTextResponse("ok\n")

    def _narrowed(self, query: Query) -> Network:
        snapshot = self._watch.snapshot
        course = snapshot.catalogue.found(typed) if (typed := query.text("course")) else None
        return snapshot.network.narrowed(query.text("strength", "weak"), course, query.whole("cluster", None))

    @contextmanager
    def _long_job(self) -> Iterator[None]:
        """Work that grows with the state is bounded, so that readers cannot take the machine from the engine."""
        if not self._long_jobs.acquire(blocking=False):
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "The server is busy. Try again in a moment.")
        try:
            yield
        finally:
            self._long_jobs.release()


def _selected(snapshot: Snapshot, query: Query) -> RuleTable:
    rules = snapshot.search(query.text("q")).filter(**query.filters())
    if course := query.text("risks_of"):
        rules = risks_of(rules, snapshot.catalogue.found(course))
    return rules.with_measures(query.text("measures")).sort(query.text("sort", "lift"))


def _page(rules: RuleTable, paging: Paging, snapshot: Snapshot) -> dict[str, Any]:
    rows = frames.rows(paging.rules(rules))
    return {"matching": len(rules), "rules": [worded(rule, snapshot.catalogue.attributes) for rule in rows]}


def _listed(table: Table, snapshot: Snapshot) -> list[dict[str, Any]]:
    return [worded(rule, snapshot.catalogue.attributes) for rule in frames.rows(table.to_polars())]


def _thinned(table: RuleTable) -> RuleTable:
    """Few enough rules for a browser to draw. A small table stays whole."""
    if len(table) <= GRID[0] * GRID[1]:
        return RuleTable(table.parts)
    support, confidence, lift = (
        np.concatenate([measure(name, part) for part in table.parts]) for name in ("support", "confidence", "lift")
    )
    across, up = (
        ((axis - axis.min()) / (np.ptp(axis) or 1) * (cells - 1)).round().astype(np.int64)
        for axis, cells in zip((np.log(support), confidence), GRID, strict=True)
    )
    cells = pl.DataFrame({"cell": across * GRID[1] + up, "lift": lift}).with_row_index()
    is_kept = np.zeros(len(table), bool)
    is_kept[cells.group_by("cell").agg(pl.col("index").get(pl.col("lift").arg_max()))["index"]] = True
    masks = np.split(is_kept, np.cumsum([len(part) for part in table.parts]))
    return RuleTable([part.take(mask) for part, mask in zip(table.parts, masks, strict=False)])


def _advised(snapshot: Snapshot, body: bytes) -> dict[str, Any]:
    try:
        asked = orjson.loads(body)
    except orjson.JSONDecodeError:
        asked = None
    if not isinstance(asked, dict) or not all(isinstance(asked[key], _ADVISING.get(key, ())) for key in asked):
        raise SettingsError(
            'Send JSON such as {"taken": "MATH101=B,CS101", "planned": "MATH102", "top": 5}. '
            "Advice for a stored student is given by `rulefeed advise` alone."
        )
    adviser = snapshot.adviser
    whom = adviser.typed(asked.get("taken", ()))
    advice = adviser.advise(whom, planned=asked.get("planned"), offered=asked.get("offered"), top=asked.get("top", TOP))
    courses = [
        row | {kind: [worded(rule, advice.attributes) for rule in row[kind]] for kind in ("rules", "risks")}
        for row in advice.to_polars().iter_rows(named=True)
    ]
    return {"courses": courses, "unknown": advice.unknown, "caveat": ASSOCIATIONS}


def _download(content: bytes, name: str) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=disposition, media_type="application/octet-stream")
