"""The JSON API. Nothing here takes or gives a student."""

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
from rulefeed.engine.rules.measures import measure
from rulefeed.explore import drawing
from rulefeed.explore.network import STRENGTHS, Network, unknown_course
from rulefeed.explore.wording import ASSOCIATIONS, worded
from rulefeed.results import exports, frames
from rulefeed.results.tables import RuleTable, Table
from rulefeed.timeline.history import identified
from rulefeed.web.query import FILTERS, Query
from rulefeed.web.snapshot import Snapshot, Watch

PAGE, MOST_ROWS = 50, 1000
MOST_BODY = 65_536
GRID = (50, 25)
"""The plot keeps the rule with the highest lift in each cell of this grid."""

_SELECTING = ("q", "sort", "measures", *(name for name in FILTERS if name != "op"))
_NARROWING = ("strength", "course", "cluster")
_ADVISING = {"taken": (str, list, dict), "planned": (str, list), "offered": (str, list), "top": (int,)}
_LONG_JOBS = 4


def json(content: Any, status: int = HTTPStatus.OK) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


class Api:
    """Starlette runs the plain functions in threads, so none of them holds up the others."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._long_jobs = watch, BoundedSemaphore(_LONG_JOBS)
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
            Route("/api/health", lambda _: json(watch.health())),
            Route("/metrics", self.metrics),
            Route("/healthz", self.healthz),
        ]

    def rules(self, request: Request) -> Response:
        query, snapshot = Query(request, (*_SELECTING, "offset", "limit")), self._watch.snapshot
        chosen, start = _selected(snapshot, query), query.whole("offset", 0)
        page = chosen[start : start + query.whole("limit", PAGE, MOST_ROWS)]
        return json(
            {
                **snapshot.discreet(snapshot.checkpoint)._asdict(),
                "matching": len(chosen),
                "rules": _listed(page, snapshot),
            }
        )

    def export(self, request: Request) -> Response:
        if (form := request.path_params["format"]) not in exports.WRITERS:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"Rules are exported as {', '.join(exports.WRITERS)}.")
        file = BytesIO()
        with self._long_job():
            exports.WRITERS[form]([_selected(self._watch.snapshot, Query(request, _SELECTING)).to_polars()], file)
        return _download(file.getvalue(), f"rules.{form}")

    def plot(self, request: Request) -> Response:
        chosen = _selected(self._watch.snapshot, Query(request, _SELECTING))
        points = _thinned(chosen).to_polars().select("id", *frames.SIDES, "support", "confidence", "lift").reverse()
        return json({"matching": len(chosen), "points": {column.name: column.to_list() for column in points}})

    def history(self, request: Request) -> Response:
        Query(request, ("id", "view", *frames.SIDES))
        named, snapshot = request.query_params, self._watch.snapshot
        rule = named.get("id") or {"view": named.get("view"), **{side: named.getlist(side) for side in frames.SIDES}}
        with self._long_job():
            terms = snapshot.timeline.history(identified(rule, self._watch.state))
        return json({"terms": [row for row in _listed(terms, snapshot) if row["term"] in snapshot.catalogue.terms]})

    def courses(self, _: Request) -> Response:
        return json({"courses": self._watch.snapshot.catalogue.listing().to_dicts()})

    def course(self, request: Request) -> Response:
        query, snapshot = Query(request, ("name", "limit")), self._watch.snapshot
        catalogue, limit = snapshot.catalogue, query.whole("limit", 8, MOST_ROWS)
        name = catalogue.spelled(query.text("name"))
        if catalogue.takers[number := catalogue.courses.get(name, 0)] < catalogue.settings.min_count:
            raise HTTPException(HTTPStatus.NOT_FOUND, unknown_course(query.text("name")))
        about = {
            part: {"matching": len(rules), "rules": _listed(rules[:limit], snapshot)}
            for part, rules in catalogue.about(name).items()
        }
        return json(catalogue.frame.row(number, named=True) | about)

    def network(self, request: Request) -> Response:
        query = Query(request, (*_NARROWING, "limit"))
        graph = self._narrowed(query)
        return json(
            {
                "strengths": {name: (graph.links["strength"] == name).sum() for name in STRENGTHS},
                "links": graph.links.head(query.whole("limit", PAGE, MOST_ROWS)).to_dicts(),
                "clusters": graph.clusters.to_dicts(),
                "isolated": graph.isolated.to_dicts(),
            }
        )

    def picture(self, request: Request) -> Response:
        query = Query(request, (*_NARROWING, "top"))
        with self._long_job():
            picture = drawing.svg(self._narrowed(query), query.whole("top", drawing.DRAWN))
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
        course = snapshot.catalogue.spelled(query.text("course")) or None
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
    return rules.with_measures(query.text("measures")).sort(query.text("sort", "lift"))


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
