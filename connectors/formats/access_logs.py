"""The requests in a web server's access log. A line matches a known format whole, or the format that the user gives.

No message quotes a line, since each holds a visitor's address.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC
from itertools import chain
from typing import Any

import apachelogs
import polars as pl

from rulefeed.connectors.values.cells import Fault
from rulefeed.engine.errors import SettingsError

FIELDS = {
    # What a field means, and its names in Apache's notation, in nginx's and in the W3C's. The first that is there wins.
    "forwarded": "%{x-forwarded-for}i %{x-real-ip}i %{cf-connecting-ip}i %{true-client-ip}i $http_x_forwarded_for "
    "$proxy_add_x_forwarded_for $http_x_real_ip $http_cf_connecting_ip cs(x-forwarded-for) x-forwarded-for",
    "address": "%a %h %{c}a %{c}h $remote_addr c-ip",
    "site": "%v %V %{host}i $server_name $host $http_host cs-host",
    "user": "%u $remote_user cs-username",
    "agent": "%{user-agent}i $http_user_agent cs(user-agent)",
    "request": "%r $request",
    "method": "%m $request_method cs-method",
    "path": "%U $request_uri $uri cs-uri cs-uri-stem",
    "query": "%q $args $query_string cs-uri-query",
    "status": "%>s %s $status sc-status",
    "local_time": "$time_local",
    "iso_time": "$time_iso8601",
    "epoch": "$msec",
    "date": "date",
    "clock": "time",
}
_SCHEMA = {"number": pl.Int64} | dict.fromkeys(FIELDS, pl.String)

_QUOTED = r'(?:[^"\\]|\\.)*'
_NAME = r"[^\s\[-][^\s\[]*"
_ADDRESSES = r"(?:unknown|(?:\d+\.){3}[\d:]+|\[?[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.\]]*|, ?)+"
_KNOWN = (
    r"^(?:(?<site>[\w.-]+\.[A-Za-z]+(?::\d+)?|[\w.-]+:\d+|localhost) )??"
    rf"(?<address>[\w:][\w.:%-]*) (?:-|[A-Za-z_][\w-]*) (?<user>-|{_NAME}(?: {_NAME})*) \[(?<local_time>[^\]]+)\] "
    rf'"(?<request>{_QUOTED})" (?<status>\d{{3}}) (?:\d+|-)'
    rf'(?: "{_QUOTED}" "(?<agent>{_QUOTED})"(?: "(?<forwarded>-|{_ADDRESSES})")?)?\s*$'
)
"""The common and the combined format. Apache may put the site before them, and nginx X-Forwarded-For after."""

_NICKNAMES = ("", "common", "combined", "vhost_common", "vhost_combined", "main")
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_W3C_FIELDS = "#Fields:"

_UNKNOWN = Fault(
    "it is not in the common or the combined log format",
    "Give the server's own LogFormat or log_format with --log-format. If the file is a table, name its --input-format.",
)
_UNLIKE_FORMAT = Fault("it does not match --log-format", "Copy the format from the server's configuration.")
_UNLIKE_FIELDS = Fault("it does not match the #Fields line above it", "Was the file cut short?")
_BLOCK, _LINES_AT_A_TIME = 2**24, 2**18  # A line's fields take several times the room of what is kept of them.


def requests_in(data: bytes, log_format: str) -> tuple[pl.DataFrame, dict[int, Fault]]:
    """The visitor, user, agent, site, time, page and status of each request; and by line, what is not a request."""
    lines = pl.concat(map(_lines, _blocks(data))).to_frame().with_row_index("number", 1)
    lines = lines.filter(pl.col("line").str.contains(r"\S"))
    parts: Iterable[pl.DataFrame]
    if log_format.lower() in _NICKNAMES and not lines["line"].str.starts_with(_W3C_FIELDS).any():
        parts, fault = map(_by_known_formats, lines.iter_slices(_LINES_AT_A_TIME)), _UNKNOWN
    elif re.search("[%$]", log_format):
        parts, fault = [_by_format(lines, log_format)], _UNLIKE_FORMAT
    else:
        parts, fault = list(_by_w3c_fields(lines, log_format)), _UNLIKE_FIELDS
        lines = lines.filter(~pl.col("line").str.starts_with("#"))
    empty = pl.DataFrame(schema=_SCHEMA)
    requests = pl.concat(_requests(pl.concat([empty, part], how="diagonal_relaxed")) for part in chain([empty], parts))
    requests = requests if requests["number"].is_sorted() else requests.sort("number")
    unread = lines["number"].filter(~lines["number"].cast(pl.Int64).is_in(requests["number"].implode()))
    return requests.drop("number"), dict.fromkeys(unread, fault)


def _blocks(data: bytes) -> Iterator[bytes]:
    """Whole lines, without the last one's line feed. Decoding a large log at once would hold it three times over."""
    start = 0
    while (end := data.find(b"\n", start + _BLOCK)) >= 0:
        yield data[start:end]
        start = end + 1
    yield data[start:]


def _lines(block: bytes) -> pl.Series:
    text = block.decode("utf-8-sig", "backslashreplace")
    return pl.Series("line", [text]).str.split("\n").explode().str.strip_chars_end("\r")


def _by_known_formats(lines: pl.DataFrame) -> pl.DataFrame:
    found = lines.lazy().select("number", pl.col("line").str.extract_groups(_KNOWN)).unnest("line")
    return found.collect(engine="streaming")  # That engine matches on every core.


def _by_format(lines: pl.DataFrame, log_format: str) -> pl.DataFrame:
    """apachelogs parses the lines. Each of nginx's variables is given to it as an environment variable of Apache's."""
    written = log_format.replace('\\"', '"').replace("\\t", "\t")
    is_nginx = bool(_VARIABLE.search(written))
    apache = _VARIABLE.sub(r"%{$\1\2}e", written.replace("%", "%%")) if is_nginx else written
    try:
        parser = apachelogs.LogParser(apache, encoding="utf-8", errors="replace")
    except apachelogs.Error as error:
        raise SettingsError(f"--log-format cannot be read: {error}.") from None
    rows: list[list[Any]] = []
    keys: dict[str, str] = {}
    for number, line in lines.iter_rows():
        with suppress(ValueError):  # The line does not match, or its date does not exist.
            entry = parser.parse(line.encode().decode("ascii", "backslashreplace"))
            values = entry.env_vars if is_nginx else entry.directives
            if moment := getattr(entry, "request_time", None) or getattr(entry, "begin_request_time", None):
                values["$msec"] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            keys = keys or _meanings(list(values))
            rows.append([number, *(None if values.get(key) is None else str(values[key]) for key in keys.values())])
    if rows and (lack := _lack(keys)):
        raise SettingsError(f"--log-format has no {lack}.")
    return pl.DataFrame(rows, {name: _SCHEMA[name] for name in ("number", *keys)}, orient="row")


def _by_w3c_fields(lines: pl.DataFrame, log_format: str) -> Iterator[pl.DataFrame]:
    """The W3C's extended format, which IIS writes. A `#Fields:` line names the fields of the lines below it."""
    line = pl.col("line")
    heading = pl.when(line.str.starts_with(_W3C_FIELDS)).then(line).forward_fill().fill_null(pl.lit(log_format))
    entries = lines.with_columns(heading=heading).filter(~line.str.starts_with("#"))
    for (fields,), group in entries.group_by("heading", maintain_order=True):
        if names := fields.removeprefix(_W3C_FIELDS).split():
            if lack := _lack(keys := _meanings(names)):
                raise SettingsError(f"The log's fields have no {lack}. Check its #Fields line, or --log-format.")
            cells = group.select("number", line.str.extract_all(r'"[^"]*"|\S+')).filter(line.list.len() == len(names))
            yield cells.select("number", **{name: line.list.get(names.index(key)) for name, key in keys.items()})


def _meanings(names: list[str]) -> dict[str, str]:
    """For each of the `FIELDS` that `names` has, its name there. Only Apache's one-letter names have a case."""
    given = {name if len(name) <= 3 else name.lower(): name for name in names}
    found = {meaning: [given[key] for key in keys.split() if key in given] for meaning, keys in FIELDS.items()}
    return {meaning: keys[0] for meaning, keys in found.items() if keys}


def _lack(keys: dict[str, str]) -> str:
    needed = {
        "visitor, such as %h, $remote_addr or c-ip": {"forwarded", "address", "user"},
        "page, such as %r, $request or cs-uri-stem": {"request", "path"},
        "time, such as %t, $time_local or date and time": {"local_time", "iso_time", "epoch", "date"},
    }
    return next((what for what, meanings in needed.items() if meanings.isdisjoint(keys)), "")


def _requests(fields: pl.DataFrame) -> pl.DataFrame:
    """The lines that have a time and a visitor. Behind a proxy, the visitor is the first address that it passed on."""
    col = pl.col
    fields = fields.with_columns(pl.when(~col(name).is_in(["-", ""])).then(col(name)) for name in FIELDS)
    moments = (
        col("local_time").str.to_datetime("%d/%b/%Y:%H:%M:%S %z", strict=False),
        col("iso_time").str.to_datetime("%Y-%m-%dT%H:%M:%S%#z", strict=False),
        (col("date") + " " + col("clock")).str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False),
    )
    client = col("forwarded").str.extract(r"^([^,\s+]+)").str.replace(r"^([\d.]+|\[.*\]):\d+$", "$1")
    target = pl.concat_str("path", col("query").str.strip_chars_start("?"), separator="?", ignore_nulls=True)
    request = pl.coalesce(
        "request", pl.when(col("path").is_not_null()).then(col("method").fill_null("GET") + " " + target)
    )
    # A format that lacks a field lets a neighbour take it in. An address or a site never has a space.
    is_sound = ~pl.any_horizontal(col("address", "site").str.contains(" ").fill_null(False))
    return (
        fields.filter(is_sound)
        .select(
            "number",
            "user",
            "agent",
            "status",
            site=col("site").str.replace(r":\d+$", ""),
            visitor=pl.coalesce(client, "address", "user"),
            time=pl.coalesce(*(each.dt.epoch("ms") / 1000 for each in moments), col("epoch").cast(float, strict=False)),
            page=request.str.extract(r"^(?:GET|POST) (\S+)"),
        )
        .drop_nulls(["time", "visitor"])
    )
