"""Page views, from a web server's access log or a learning platform's table.

Addresses, ids and query strings stay in this file: visitors leave it as numbers, and no message quotes a line.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rulefeed.connectors.columns.layout import named_columns
from rulefeed.connectors.columns.names import plain
from rulefeed.connectors.columns.text_tables import parts, read_columns
from rulefeed.connectors.feedback import problems
from rulefeed.connectors.feedback.notices import log
from rulefeed.connectors.formats import files
from rulefeed.connectors.formats.access_logs import requests_in
from rulefeed.connectors.formats.table import encode_series
from rulefeed.connectors.reading import Reading, split
from rulefeed.connectors.sources import QUERY, queried
from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.analyses.sequences.visits import Clicks
from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.options import Options, option

USUAL_NAMES = {
    "visitor": "visitor, user id, user, username, user full name, student id, id student, student, client, session id, "
    "session, ip address, ip",
    "page": "page, url, path, event context, resource, activity",
    "time": "time, timestamp, time created, created at, date time, date",
    "seconds": "seconds, duration",
    "status": "http status, status",
}
"""By role, the names that its column goes by, the likeliest first."""

HIDDEN = "(visitor)"
_SHORTEST_ID = 4  # A shorter id in a path is more likely to be the number of a page.
_URL = r"^(?:/|\w+://)|^\S*(?:/|[?;][\w.-]+=)\S*$"
_WRITTEN_TIME = re.compile(r"(\d{1,4})([/.-])\d\d?\2(\d{1,4})(?:(,? |T)\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AaPp][Mm])?)?")
_ASSET = r"(?i)\.(css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|bmp|woff2?|ttf|otf|eot|webmanifest)$|^/robots\.txt$"
_ROBOT = r"(?i)bot\b|crawl|spider|slurp"

_NO_VISITOR = Fault("the visitor is blank", "Fill it in, or name another column: --column visitor=NAME")
_BAD_SECONDS = Fault("the seconds are not a number from 0", "To leave them unread: --column seconds=")


@dataclass(frozen=True)
class LogReading(Options):
    """The options that turn a log into page views."""

    column: tuple[str, ...] = option(
        (),
        f"ROLE=NAME names a table's column, and ROLE= reads none. Roles: {', '.join(USUAL_NAMES)}.",
        form="ROLE=NAME",
    )
    input_format: str = option(
        "",
        "The format of the input. Default: a table if its extension says so, and else an access log.",
        choices=("log", "csv", "tsv", "json", "jsonl", "parquet", "xlsx"),
    )
    log_format: str = option(
        "",
        "The server's own LogFormat (Apache), log_format (nginx) or #Fields (IIS). "
        "Default: the common or the combined format, or the log's #Fields line.",
    )
    time_format: str = option(
        "", "How a table writes times, such as '%d/%m/%y, %H:%M'. Default: ISO 8601, or epoch seconds or milliseconds."
    )
    keep_query: tuple[str, ...] = option(
        (), "A query parameter that tells pages apart, such as id. Its values then appear in the results."
    )
    drop: tuple[str, ...] = option((), "Leave out the pages that this regular expression finds, such as ^/api/.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for role, _ in split(self.column):
            if role not in USUAL_NAMES:
                raise SettingsError(f"--column has no role {role!r} in a log. The roles are {', '.join(USUAL_NAMES)}.")
        for pattern in self.drop:
            try:
                pl.Series([""]).str.contains(pattern)
            except pl.exceptions.PolarsError:
                raise SettingsError(f"--drop takes a regular expression, which {pattern!r} is not.") from None


def read_clicks(source: Any, options: LogReading, reading: Reading) -> Clicks:
    """The views of pages that people asked for and got, from all the files of `source` together, or from a query."""
    frames, bad = [], []
    sheet = queried(source, reading)
    given: list[tuple[str, Any]] = [(QUERY, sheet.grid.frame)] if sheet else parts(source)
    for name, part in given:
        with files.about(name):
            requests, unit, faults = (_access_log if _is_log(part, options) else _table)(part, options, reading)
        frames.append(requests)
        if faults:
            # What a bad line held is never written out, so each gets an empty record.
            bad.append(problems.BadRows(name, unit, sorted(faults.items()), ([""] * len(faults)).copy))
    problems.settle(bad, reading.skip_bad)
    return _clicks(pl.concat(frames, how="diagonal"), options)


def _is_log(part: Any, options: LogReading) -> bool:
    if not isinstance(part, str):
        return False
    if options.input_format:
        return options.input_format == "log"
    return bool(options.log_format) or files.extension(part) not in files.READERS


def _access_log(path: str, options: LogReading, _: Reading) -> tuple[pl.DataFrame, str, dict[int, Fault]]:
    requests, faults = requests_in(files.bytes_of(path), options.log_format)
    return requests.with_columns(seconds=pl.lit(None, pl.Float64), is_url=True), "line", faults


def _table(part: Any, options: LogReading, reading: Reading) -> tuple[pl.DataFrame, str, dict[int, Fault]]:
    wanted = {role: names.split(", ") for role, names in USUAL_NAMES.items()}
    wanted |= {role: [name] for role, name in split(options.column)}
    reading = Reading(
        input_format=options.input_format, encoding=reading.encoding, sheet=reading.sheet, delimiter=reading.delimiter
    )
    table, text, lines, unit, faults = read_columns(
        part, (name for names in wanted.values() for name in names), reading
    )
    found = {role: column for role, names in wanted.items() if (column := _first(names, table.names))}
    for role in sorted({"visitor", "page", *(role for role, name in split(options.column) if name)} - found.keys()):
        # The header is not listed, since a file without one would show a visitor's row in its place.
        raise InputError(f"No column holds the {role}. Check the header, and name it with --column {role}=NAME.")
    log.info("Reading %s.", ", ".join(f"{role}={name}" for role, name in found.items()))
    blank = pl.repeat(None, table.size, dtype=pl.String, eager=True)
    cells = {role: text(found[role]) if role in found else blank for role in USUAL_NAMES}
    time, seconds = _times(cells["time"], options.time_format), cells["seconds"].cast(pl.Float64, strict=False)
    checks = {
        _BAD_SECONDS: cells["seconds"].is_not_null() & ~seconds.is_between(0, np.inf, "left").fill_null(False),
        _bad_time(cells["time"], time): time.is_null() & ("time" in found),
        _NO_VISITOR: cells["visitor"].is_null(),
    }
    faults = {lines[row]: fault for fault, fails in checks.items() for row in fails.arg_true()} | faults
    requests = pl.DataFrame(cells | {"time": time, "seconds": seconds, "user": blank, "agent": blank, "site": blank})
    # A page may be a title, in which # and ? are ordinary characters.
    requests = requests.with_columns(
        is_url=pl.col("page").str.contains(_URL) | (plain(found["page"]) in ("url", "path"))
    )
    requests = requests.filter(~pl.any_horizontal(*(fails.alias(str(at)) for at, fails in enumerate(checks.values()))))
    # Platforms list the newest first, and only the order of the rows tells views in one minute apart.
    newest_first = requests["time"].n_unique() > 1 and requests["time"].is_sorted(descending=True)
    return requests.reverse() if newest_first else requests, unit, faults


def _first(wanted: Sequence[str], names: Sequence[str]) -> str | None:
    return next((found[0] for name in wanted if name and (found := named_columns(name, names))), None)


def _times(text: pl.Series, form: str) -> pl.Series:
    """Epoch seconds, or null. A time with no zone is UTC."""
    cell = pl.first()
    if form:
        moment = _seconds(cell.str.to_datetime(form, strict=False))
    else:
        iso, number = cell.str.replace(" ", "T", literal=True), cell.cast(pl.Float64, strict=False).fill_nan(None)
        forms = ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d"]
        written = (_seconds(iso.str.to_datetime(form, strict=False)) for form in forms)
        moment = pl.coalesce(pl.when(number > 1e11).then(number / 1000).otherwise(number), *written)
    try:
        return text.to_frame().select(moment).to_series()
    except pl.exceptions.PolarsError:
        raise SettingsError(f"--time-format cannot use {form!r}. Write it as in '%d/%m/%y, %H:%M'.") from None


def _bad_time(text: pl.Series, read: pl.Series) -> Fault:
    """It shows the first time that could not be read, and each format that reads them all."""
    cause, sample = "the time cannot be read", text.filter(read.is_null()).drop_nulls().first()
    if not isinstance(sample, str):
        return Fault(cause, "Fill it in. To leave times unread: --column time=")
    if not (parts := _WRITTEN_TIME.fullmatch(sample)):  # It may be no time at all, but something about a person.
        form = re.sub(r"[^\W\d]", "a", re.sub(r"\d", "9", sample[:40]))
        return Fault(cause, f"It has the form {form!r}. Give that with --time-format, in strftime's notation.")
    first, sign, last, gap, seconds, fraction, half = parts.groups("")
    year = "%Y" if len(last) > 2 else "%y"
    dates = [["%Y", "%m", "%d"]] if len(first) > 2 else [["%d", "%m", year], ["%m", "%d", year]]
    clock = (
        gap and f"{gap}{'%I' if half else '%H'}:%M{seconds and ':%S'}{fraction and '%.f'}{half and half[:-2] + '%p'}"
    )
    forms = [sign.join(date) + clock for date in dates]
    fitting = [f"--time-format '{form}'" for form in forms if _times(text, form).null_count() == text.null_count()]
    remedy = (
        f"Use {' or '.join(fitting)}" if fitting else "No one --time-format reads every row. Mend those that differ."
    )
    return Fault(cause, f"The first is {sample!r}. {remedy}")


def _seconds(moment: pl.Expr) -> pl.Expr:
    return moment.dt.epoch("ms") / 1000


def _clicks(requests: pl.DataFrame, options: LogReading) -> Clicks:
    """The requests that count, in order of visitor and time. A URL loses its host, query, fragment and session."""
    bare = pl.col("page").str.replace_all(r"(?s)^\w+://[^/?#]*|[?#].*|;[^/?#]*=[^/?#]*", "").replace("", "/")
    path = pl.when("is_url").then(bare).otherwise("page")
    status = pl.col("status").cast(pl.Int64, strict=False)
    reasons = {
        "failed or redirected": status.is_between(300, 599) & (status != 304),
        "by robots": pl.col("agent").str.contains(_ROBOT),
        "not for pages": pl.col("page").is_null() | (pl.col("is_url") & pl.col("path").str.contains(_ASSET)),
        "by --drop": pl.any_horizontal(False, *map(pl.col("path").str.contains, options.drop)),
    }
    requests = requests.with_columns(path=path).with_columns(
        reason=pl.coalesce(pl.when(applies).then(pl.lit(reason)) for reason, applies in reasons.items())
    )
    if dropped := sorted(requests["reason"].drop_nulls().value_counts().rows()):
        log.info("Of %s requests, left out %s.", f"{len(requests):,}", ", ".join(f"{n:,} {why}" for why, n in dropped))
    views = (
        requests.filter(pl.col("reason").is_null())
        .sort("visitor", "user", "agent", "site", "time", maintain_order=True)
        .with_columns(number=pl.struct("visitor", "user", "agent", "site").rle_id().cast(pl.Int64))
    )
    ids = pl.concat([requests["visitor"], requests["user"]]).drop_nulls().unique()
    query = (views["page"].str.extract(rf"[?&;]({re.escape(name)}=[^&;#]*)") for name in options.keep_query)
    kept = pl.concat_str(*query, separator="&", ignore_nulls=True) if options.keep_query else pl.lit("")
    page = pl.concat_str(_without_people(views["path"], ids), kept.replace("", None), separator="?", ignore_nulls=True)
    codes, pages = encode_series(pl.select(page).to_series())
    return Clicks(views["number"].to_numpy(), views["time"].to_numpy(), views["seconds"].to_numpy(), codes, pages)


def _without_people(paths: pl.Series, ids: pl.Series) -> pl.Series:
    """The paths, with each part hidden that is an e-mail address or a visitor's id: `/users/(visitor)/grades`."""
    known = ids.filter(ids.str.len_chars() >= _SHORTEST_ID).str.to_lowercase().implode()
    part = pl.element()
    bare = part.str.to_lowercase().str.replace_all(r"^~|^user: |\.[a-z]{3,4}$", "")
    is_person = bare.is_in(known) | part.str.to_lowercase().is_in(known) | part.str.contains(r".(@|%40)[\w-]+\.\w")
    distinct = paths.unique()
    hidden = distinct.str.split("/").list.eval(pl.when(is_person).then(pl.lit(HIDDEN)).otherwise(part)).list.join("/")
    return paths.replace_strict(distinct, hidden, return_dtype=pl.String)
