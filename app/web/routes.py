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
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rulefeed.advising.advice import why_words
from rulefeed.advising.adviser import TOP
from rulefeed.advising.reasons import ASSOCIATIONS
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.rules.measures import measure
from rulefeed.explore import course as about
from rulefeed.explore import drawing
from rulefeed.explore.answers import Answers
from rulefeed.explore.network import STRENGTHS, Network
from rulefeed.explore.overview import attention, this_term
from rulefeed.explore.wording import claim, worded
from rulefeed.results import exports, frames
from rulefeed.results.sentences import finding_words
from rulefeed.results.tables import RuleTable
from rulefeed.web.changes import RecentChanges
from rulefeed.web.paging import PAGING, Paging
from rulefeed.web.query import FILTERS, Query
from rulefeed.web.watch import Watch

PAGE = 50
MOST_BODY = 65_536
GRID = (50, 25)
"""The plot keeps the rule with the highest lift in each cell of this grid."""

_SELECTING = ("q", "risks_of", "sort", "measures", *(name for name in FILTERS if name != "op"))
_NARROWING = ("strength", "course", "cluster")
_ADVISING = {"taken": (str, list, dict), "planned": (str, list), "offered": (str, list), "top": (int,)}
_LONG_JOBS = 4


def json(content: Any, status: int = HTTPStatus.OK) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


class Api:
    """Starlette runs the plain functions in threads, so none of them holds up the others."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._long_jobs = watch, BoundedSemaphore(_LONG_JOBS)
        changes = RecentChanges(watch)
        self.routes = [
            Route("/api/overview", self.overview),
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
        ]

    def overview(self, request: Request) -> Response:
        query, answers = Query(request, ("part", *PAGING)), self._watch.current()
        findings, paging = attention(answers.catalogue), Paging.of(query, "excess", 8)
        lists = {kind: _page(findings[kind], paging, answers) for kind in query.parts(findings)}
        return json({"term": this_term(answers.catalogue), **lists})

    def rules(self, request: Request) -> Response:
        query, answers = Query(request, (*_SELECTING, *PAGING)), self._watch.current()
        page = _page(_selected(answers, query), Paging.of(query, "excess", PAGE), answers)
        return json(answers.discreet(answers.catalogue.now.checkpoint)._asdict() | page)

    def export(self, request: Request) -> Response:
        if (form := request.path_params["format"]) not in exports.WRITERS:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"Rules are exported as {', '.join(exports.WRITERS)}.")
        file = BytesIO()
        with self._long_job():
            exports.WRITERS[form]([_selected(self._watch.current(), Query(request, _SELECTING)).to_polars()], file)
        return _download(file.getvalue(), f"rules.{form}")

    def plot(self, request: Request) -> Response:
        chosen = _selected(self._watch.current(), Query(request, _SELECTING))
        points = _thinned(chosen).to_polars().select("id", "view", *frames.SIDES, "support", "confidence", "lift")
        return json({"matching": len(chosen), "points": points.reverse().to_dict(as_series=False)})

    def history(self, request: Request) -> Response:
        query, named = Query(request, ("id", "view", *frames.SIDES, "per_term", "by")), request.query_params
        rule = named.get("id") or {"view": named.get("view"), **{side: named.getlist(side) for side in frames.SIDES}}
        attributes, by = self._watch.current().catalogue.attributes, query.text("by") or None
        with self._long_job():
            table = self._watch.timeline().history(rule, per_term=query.flag("per_term"), by=by)
        rows = [{**row, "words": claim(row, attributes)} for row in frames.rows(table.to_polars())]
        return json({"words": rows[0]["words"] if rows else [], "values" if by else "terms": rows})

    def courses(self, request: Request) -> Response:
        query, answers = Query(request, ("q", *PAGING)), self._watch.current()
        paging = Paging.of(query, "students", None)
        courses = answers.courses if paging.sort == "lost" else answers.courses.sort("course")
        if text := query.text("q"):
            courses = courses.filter(pl.col("course").is_in(answers.catalogue.containing(text)))
        return json({"matching": len(courses), "courses": paging.rows(courses)})

    def course(self, request: Request) -> Response:
        query, answers = Query(request, ("name", "part", *PAGING)), self._watch.current()
        catalogue, answer = answers.catalogue, dict[str, Any]()
        name = catalogue.found(query.text("name"))
        for part in query.parts(about.LISTS):
            listed, order = about.LISTS[part]
            answer[part] = _page(listed(catalogue, name), Paging.of(query, order, 8), answers)
        if not query.text("part"):
            answer |= answers.courses.row(by_predicate=pl.col("course") == name, named=True)
            answer["terms"] = about.by_term(catalogue, name).to_dicts()
            answer["standings"] = about.by_standing(catalogue, name).to_dicts()
        return json(answer)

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
        return json(await run_in_threadpool(lambda: _advised(self._watch.current(), body)))

    def _narrowed(self, query: Query) -> Network:
        answers = self._watch.current()
        course = answers.catalogue.found(typed) if (typed := query.text("course")) else None
        return answers.network.narrowed(query.text("strength", "weak"), course, query.whole("cluster", None))

    @contextmanager
    def _long_job(self) -> Iterator[None]:
        """Work that grows with the state is bounded, so that readers cannot take the machine from the engine."""
        if not self._long_jobs.acquire(blocking=False):
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "The server is busy. Try again in a moment.")
        try:
            yield
        finally:
            self._long_jobs.release()


def _selected(answers: Answers, query: Query) -> RuleTable:
    rules = answers.search(query.text("q"))
    if filters := query.filters():
        rules = rules.filter(**filters)
    if course := query.text("risks_of"):
        rules = about.risks_of(rules, answers.catalogue.found(course))
    return rules.with_measures(query.text("measures")).sort(query.text("sort", "excess"))


def _page(rules: RuleTable, paging: Paging, answers: Answers) -> dict[str, Any]:
    return {
        "matching": len(rules),
        "rules": _worded(paging.rules(rules), answers) if len(rules) and paging.limit else [],
    }


def _worded(rules: pl.DataFrame, answers: Answers) -> list[dict[str, Any]]:
    return [worded(rule, answers.catalogue.attributes) for rule in frames.rows(rules)]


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


def _advised(answers: Answers, body: bytes) -> dict[str, Any]:
    try:
        asked = orjson.loads(body)
    except orjson.JSONDecodeError:
        asked = None
    if not isinstance(asked, dict) or not all(isinstance(asked[key], _ADVISING.get(key, ())) for key in asked):
        raise SettingsError(
            'Send JSON such as {"taken": "MATH101=B,CS101", "planned": "MATH102", "top": 5}. '
            "Advice for a stored student is given by `rulefeed advise` alone."
        )
    adviser = answers.adviser
    whom = adviser.typed(asked.get("taken", ()))
    advice = adviser.advise(whom, planned=asked.get("planned"), offered=asked.get("offered"), top=asked.get("top", TOP))
    courses = advice.to_polars().to_dicts()
    for course in courses:
        course["rules"] = [rule | {"words": why_words(rule)} for rule in course["rules"]]
        course["risks"] = [rule | {"words": finding_words(rule)} for rule in course["risks"]]
    understood = [entry._asdict() for entry in advice.understood]
    return {"courses": courses, "understood": understood, "unknown": advice.unknown, "caveat": ASSOCIATIONS}


def _download(content: bytes, name: str) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=disposition, media_type="application/octet-stream")
