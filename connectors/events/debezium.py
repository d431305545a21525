"""Debezium's change events: what a change to one row of a database does to the records.

A change comes in an envelope (`op`, `before`, `after`), flattened (`__deleted`), or as a tombstone, which has only
a key. Unless its table logs whole rows, an update has no `before`, and that of a delete is true only in the columns
of the primary key: the others hold a filler, such as 0 or null.
"""

import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from rulefeed.connectors.columns.layout import (
    CHANGE_TIME,
    CHANGE_TYPE,
    UNFILTERED,
    Layout,
    NoSuchColumn,
    fitted_to,
    layout_of,
)
from rulefeed.connectors.formats.table import from_records
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.values import cells, times
from rulefeed.connectors.values.cells import BadValue, Fault

Row = dict[str, Any]

NOT_AN_OBJECT = Fault(
    "it is not an object",
    'An event looks like {"student": "S1", "course": "MATH101", "term": "Fall 2024", "grade": "B+"}',
)

_MARKERS = frozenset(["__deleted", "__op"])
_SIGNS = _MARKERS | {"op", "payload"}
_CLOCKS = ("ts_ns", "ts_us", "ts_ms")
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_WHOLE_ROWS = "Have the table log whole rows: ALTER TABLE ... REPLICA IDENTITY FULL."
_DECIMALS_AS_TEXT = "Set decimal.handling.mode=string in the connector."
_ZERO = re.compile(r"0?(\.0*)?")
# A number of up to 12 bytes in base64, as far as it can be told from a code: by its padding, or by its mixed case.
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,3}(?:[A-Za-z0-9+/][AQgw]=|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048])=")
_UNPADDED = re.compile(r"(?=.*(?:[a-z].*[A-Z]|[A-Z]{2}[a-z]|\+.))[A-Za-f][A-Za-z0-9+/]{3}")


class Keyed(NamedTuple):
    """A message whose key is an object, which holds the columns of a primary key. A tombstone's value is `None`."""

    key: Row
    value: Any


class _Change(NamedTuple):
    op: str  # Debezium's letter, or "" for a flattened row that may be new or updated.
    before: Row | None
    after: Row | None
    stamps: Row  # The envelope's times, and its `source`.


def is_change(record: Any) -> bool:
    """Whether `record` needs `rows_of`: it is a change, or has a key or a schema."""
    if not isinstance(record, dict):
        return isinstance(record, Keyed)
    return not _SIGNS.isdisjoint(record) and (_is_wrapped(record) or _is_envelope(record) or is_flattened(record))


def is_flattened(names: Iterable[str]) -> bool:
    return not _MARKERS.isdisjoint(names)


def is_delete(value: Any) -> bool:
    """Whether a tombstone that follows this message says nothing more."""
    change = _opened(value)[0]
    if not isinstance(change, dict):
        return False
    return change.get("op") == "d" if _is_envelope(change) else _flattened_op(change) == "d"


def in_order(records: Iterable[Any]) -> list[tuple[int, Any]]:
    """The records with their positions, less each tombstone that follows its delete.

    Changes of one millisecond that have no finer time change places, so that they follow the database's log.
    """
    kept: list[tuple[int, Any]] = []
    deleted: set[str] = set()  # The keys whose last message was a delete. Messages with no key share one.
    ties: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for position, record in enumerate(records):
        key, value = (repr(record.key), record.value) if isinstance(record, Keyed) else ("", record)
        value = _opened(value)[0]
        if value is None and key in deleted:
            continue
        if is_delete(value):
            deleted.add(key)
        else:
            deleted.discard(key)
        match value:
            case {"ts_ms": int(millisecond), "source": {"lsn": int(lsn)}} if not value.get("ts_us"):
                ties[millisecond].append((lsn, len(kept)))
        kept.append((position, record))
    ordered = kept.copy()
    for tied in ties.values():
        for (_, place), (_, origin) in zip(tied, sorted(tied), strict=True):
            ordered[place] = kept[origin]
    return ordered


def rows_of(record: Row | Keyed, reading: Reading) -> list[Row]:
    """Rows that undo the change's `before` and then state its `after`, in the table's own columns.

    Undoing first makes an update right whatever it changed: the grade, the status or the key.
    """
    key = _decoded(*_opened(record.key)) if isinstance(record, Keyed) else None
    value, schema = _opened(record.value if isinstance(record, Keyed) else record)
    if value is None:
        return _tombstone(key, reading) if key else []
    if not isinstance(value, dict):
        raise BadValue(*(value if isinstance(value, Fault) else NOT_AN_OBJECT))
    if not (_is_envelope(value) or is_flattened(value) or (key and _is_whole_row(key, value, reading))):
        row = _decoded(value, schema) or {}
        if schema is None:
            _refuse_base64(row, _layout(row, reading))
        return [row]

    change = _change(value, schema)
    current = change.before if change.op == "d" else change.after
    if current is None:
        raise BadValue("the change has no row", _WHOLE_ROWS)
    layout = _layout(current, reading)
    if schema is None:
        _refuse_base64(current, layout)
    rows = _undoing(change, set(key or ()), layout, reading) if change.op not in ("c", "r") else []
    if change.op != "d":
        rows.append({**current, CHANGE_TYPE: ""})
    time = _time(change, current, layout)
    return rows if time is None else [{**row, CHANGE_TIME: time} for row in rows]


def _is_whole_row(key: Row, value: Row, reading: Reading) -> bool:
    """A row with no type replaces the last one of its key, if that key is its attempt. Compaction would see to it."""
    layout, _ = _layout_by_names(tuple(name for name in value if isinstance(name, str)), reading)
    return "course" in layout.columns and "type" not in layout.columns and key.keys() >= set(_attempt(layout))


def _attempt(layout: Layout) -> list[str]:
    return [name for role in ("student", "course", "term") for name in layout.columns.get(role, ())]


def _change(value: Row, schema: Any) -> _Change:
    if _is_envelope(value):
        before, after = (_decoded(value.get(side), _field(schema, side)) for side in ("before", "after"))
        change = _Change(value["op"], before, after, value)
    else:
        row = _decoded({name: cell for name, cell in value.items() if not str(name).startswith("__")}, schema)
        stamps = {clock: value.get(f"__{clock}") for clock in _CLOCKS}
        source = {clock: value.get(f"__source_{clock}") for clock in _CLOCKS}
        op = _flattened_op(value)
        if str(value.get("__deleted")).lower() not in ("true", "false", "none", ""):
            raise BadValue("__deleted is neither true nor false", "In a table, give it as text.")
        change = _Change(op, row if op == "d" else None, None if op == "d" else row, stamps | {"source": source})
    if change.op not in ("c", "r", "u", "d") and (change.op != "" or _is_envelope(value)):
        raise BadValue("the change is not a create, read, update or delete", "Skip it in the connector.")
    return change


def _undoing(change: _Change, key: set[str], layout: Layout, reading: Reading) -> list[Row]:
    """The events that take back the old row. `key` has the columns of the primary key, if the message has one."""
    row = {**dict.fromkeys(change.after or ()), **(change.before or change.after or {})}
    grade, section = layout.columns.get("grade", ()), layout.columns.get("section", ())
    attempt = _attempt(layout)
    has_grade = change.before is not None and not all(_is_filler(row.get(name)) for name in grade)
    is_whole = has_grade or (change.op == "u" and change.before is not None)
    is_natural = key.issuperset(attempt)
    if change.op == "u" and not change.before and not is_natural and (key or _leads_with_an_id(row, layout)):
        raise BadValue("the update does not say what its row was, and its key is not the attempt", _WHOLE_ROWS)
    if change.op == "d" and not is_whole and _lacks_attempt(row, key, attempt, layout):
        raise BadValue("the delete does not say whose attempt it removes", _WHOLE_ROWS)

    def is_hidden(name: str) -> bool:
        """Whether the old row's value is unknown. A key that is the attempt has one row, so then it is not needed."""
        return not is_whole and name not in key and (is_natural or (not key and _is_filler(row.get(name))))

    filters = [*layout.where, *([layout.role_column.column] if layout.role_column else [])]
    needed = {*attempt, *section, *filters}
    known = {
        name: cell if name in needed and (name in attempt or not is_hidden(name)) else None
        for name, cell in row.items()
    }
    if change.after:  # An update that loses on its own time must undo nothing.
        known |= {name: change.after.get(name) for name in layout.columns.get("time", ())}
    if any(map(is_hidden, filters)) or (is_natural and fitted_to(tuple(row), reading) != reading):
        known[UNFILTERED] = None
    if has_grade:
        return [{**known, CHANGE_TYPE: "drop"}, {**known, CHANGE_TYPE: "grade"}]
    # A row that had no grade, or whose table has none, leaves alone a grade that another row or table gave.
    if change.op == "d":
        keeps_grade = bool(section) and not grade
    else:
        keeps_grade = not grade or (is_whole and any(known[name] is not None for name in section))
    return [{**known, CHANGE_TYPE: "drop" if keeps_grade else "retract"}]


def _lacks_attempt(row: Row, key: set[str], attempt: list[str], layout: Layout) -> bool:
    """Whether a delete has fillers in the place of its student, course or term."""
    if key:
        outside = [row.get(name) for name in attempt if name not in key]
        return bool(outside) and all(map(_is_filler, outside))
    terms = [row[name] for name in layout.columns.get("term", ()) if row.get(name) is not None]
    return all(_is_filler(row.get(name)) for name in layout.columns.get("course", ())) or any(map(_is_filler, terms))


def _leads_with_an_id(row: Row, layout: Layout) -> bool:
    """With no key to go by, a table that begins with an id of its own is taken to have that for its key."""
    first = next(iter(row))
    return first in layout.unread and first.lower().endswith(("id", "key"))


def _tombstone(key: Row, reading: Reading) -> list[Row]:
    try:
        layout = _layout(key, reading)
    except NoSuchColumn:
        layout = None
    if not layout or "course" not in layout.columns:
        remedy = f"Keep deletes as events (delete.tombstone.handling.mode=rewrite). {_WHOLE_ROWS}"
        raise BadValue("the tombstone's key does not say whose attempt it removes", remedy)
    _refuse_base64(key, layout)
    has_filters = fitted_to(tuple(key), reading) == reading
    return [{**key, CHANGE_TYPE: "retract", **({} if has_filters else {UNFILTERED: None})}]


def _time(change: _Change, row: Row, layout: Layout) -> Any:
    """The finest time at which the connector read the change. It reads the log in order, even within a transaction.

    A snapshot is read in no order, so rows that have a sequence number are put that many microseconds after its start.
    """
    source = change.stamps.get("source")
    read, committed = (
        next((stamps[clock] for clock in _CLOCKS if stamps.get(clock) not in (None, "")), None)
        for stamps in (change.stamps, source if isinstance(source, dict) else {})
    )
    if change.op == "r" and "sequence" in layout.columns and (committed or read):
        number = cells.sequence(row.get(layout.columns["sequence"][0]))
        return times.written(times.read(committed or read) + min(number, times.SECOND * 1000))
    return committed if read is None else read


def _layout(row: Row, reading: Reading) -> Layout:
    """The columns of a change's table. Whether the row has those that `where` needs is left to the parser."""
    names = (*row, CHANGE_TYPE)
    layout, fitted = _layout_by_names(names, reading)
    return layout_of(from_records([row], names), fitted, records=True) if layout.qualifiers else layout


@lru_cache(maxsize=256)
def _layout_by_names(names: tuple[str, ...], reading: Reading) -> tuple[Layout, Reading]:
    fitted = fitted_to(names, reading)
    return layout_of(from_records([], names), fitted, records=True), fitted


def _refuse_base64(row: Row, layout: Layout) -> None:
    for role in ("student", "course", "term", "grade", "section"):
        names = layout.columns.get(role, ())
        is_id = role in ("student", "course") and len(names) == 1
        for cell in map(row.get, names):
            if (
                type(cell) is str
                and len(cell) % 4 == 0
                and (_BASE64.fullmatch(cell) or (is_id and _UNPADDED.fullmatch(cell)))
            ):
                raise BadValue(f"the {role} is a decimal in base64, and the message has no schema", _DECIMALS_AS_TEXT)


def _is_wrapped(record: Row) -> bool:
    return "payload" in record and record.keys() <= {"schema", "payload"}


def _is_envelope(record: Row) -> bool:
    return "op" in record and not record.keys().isdisjoint(["before", "after"])


def _is_filler(cell: Any) -> bool:
    return cell is None or bool(_ZERO.fullmatch(str(cell)))


def _flattened_op(row: Row) -> Any:
    return "d" if str(row.get("__deleted")).lower() == "true" else row.get("__op") or ""


def _opened(message: Any) -> tuple[Any, Any]:
    """A key's or a value's payload, and its schema if it has one."""
    is_wrapped = isinstance(message, dict) and _is_wrapped(message)
    return (message["payload"], message.get("schema")) if is_wrapped else (message, None)


def _field(schema: Any, name: str) -> Any:
    try:
        return next((field for field in schema["fields"] if field["field"] == name), None) if schema else None
    except (LookupError, TypeError):
        raise BadValue("the change does not fit its schema", _DECIMALS_AS_TEXT) from None


def _decoded(row: Any, schema: Any) -> Row | None:
    """`row` with numbers for its decimals: those that `schema` declares, and those that carry their own scale."""
    if not isinstance(row, dict) or not all(isinstance(name, str) for name in row):
        return None
    try:
        declared = [field for field in schema["fields"] if field.get("name") == _DECIMAL] if schema else []
        encoded = {field["field"]: (row.get(field["field"]), field["parameters"]["scale"]) for field in declared}
        for name, cell in row.items():
            if type(cell) is dict and cell.keys() == {"scale", "value"}:
                encoded[name] = cell["value"], cell["scale"]
        return row | {
            name: Decimal(int.from_bytes(b64decode(text, validate=True), signed=True)).scaleb(-int(scale))
            for name, (text, scale) in encoded.items()
            if isinstance(text, str)
        }
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise BadValue("the change does not fit its schema", _DECIMALS_AS_TEXT) from None
