"""Debezium's change events: what a change to one row of a database does to the records."""

from base64 import b64decode
from decimal import Decimal
from typing import Any

from rulefeed.connectors.columns.layout import CHANGE_TIME, CHANGE_TYPE, layout_of
from rulefeed.connectors.formats.table import from_records
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.values.cells import BadValue, is_blank

Row = dict[str, Any]


def is_change(record: Row) -> bool:
    if "payload" in record and record.keys() <= {"schema", "payload"}:
        return record["payload"] is None or (isinstance(record["payload"], dict) and "op" in record["payload"])
    return "op" in record and ("before" in record or "after" in record)


def rows_of(record: Row, reading: Reading) -> list[Row]:
    """Rows that undo the change's `before` and then state its `after`, in the table's own columns.

    Undoing first makes an update right whatever it changed: the grade, the status or the key.
    """
    change = record if "op" in record else record["payload"]
    if change is None:  # a tombstone
        return []
    op = change["op"]
    if op not in ("c", "r", "u", "d"):
        raise BadValue("the change is not a create, read, update or delete", "Skip it in the connector.")
    before, after = (_decoded(change.get(side), side, record.get("schema")) for side in ("before", "after"))
    current = before if op == "d" else after
    if current is None:
        raise BadValue("the change has no row", "Have the table log whole rows (REPLICA IDENTITY FULL).")
    rows = _undoing(before or current, current if op == "u" else None, reading) if op in ("u", "d") else []
    if op != "d":
        rows.append({**current, CHANGE_TYPE: ""})
    if change.get("ts_ms") is not None:
        for row in rows:
            row[CHANGE_TIME] = change["ts_ms"]
    return rows


def _undoing(row: Row, successor: Row | None, reading: Reading) -> list[Row]:
    """A drop, and a grade event that clears the grade unless it may be another row's."""
    known = {**dict.fromkeys(successor or ()), **row}
    columns = layout_of(from_records([known], tuple(known)), reading, records=True).columns
    grade, section = columns.get("grade", ()), columns.get("section", ())
    ungraded = {name: value for name, value in known.items() if name not in grade}
    drop = {**ungraded, CHANGE_TYPE: "drop"}
    graded_elsewhere = successor is not None and not grade
    one_of_several = any(not is_blank(known[name]) for name in section)
    if graded_elsewhere or (one_of_several and all(is_blank(known[name]) for name in grade)):
        return [drop]
    return [drop, {**ungraded, **dict.fromkeys(grade), CHANGE_TYPE: "grade"}]


def _decoded(row: Any, side: str, schema: Any) -> Row | None:
    """`row`, with the decimals that `schema` declares turned from base64 into numbers."""
    if not isinstance(row, dict) or not all(isinstance(name, str) for name in row):
        return None
    try:
        sides = [part for part in schema["fields"] if part["field"] == side] if schema else []
        decimals = {
            field["field"]: Decimal(int.from_bytes(b64decode(row[field["field"]], validate=True), signed=True)).scaleb(
                -int(field["parameters"]["scale"])
            )
            for part in sides
            for field in part["fields"]
            if field.get("name") == "org.apache.kafka.connect.data.Decimal" and isinstance(row.get(field["field"]), str)
        }
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise BadValue("the change does not fit its schema", "Set decimal.handling.mode=string.") from None
    return row | decimals
