"""Which column plays which role: as the user says, as a preset has it, or by its usual name."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from rulefeed.connectors.columns.names import TIERS, catalogue, known_names, matching
from rulefeed.connectors.columns.names import plain as plain
from rulefeed.connectors.formats.table import Table
from rulefeed.connectors.reading import ROLES, Reading, split
from rulefeed.connectors.values import cells
from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.lists import entries
from rulefeed.engine.records import terms

FIELDS = ("type", "student", "course", "term", "grade", "section", "time")
"""The fields of an event, under their own names."""

CHANGE_TYPE, CHANGE_TIME = "(change type)", "(change time)"
"""The fields that a database's change event adds to its row. They come before the row's own."""

COURSE_CODE = re.compile(r"[^\W\d_]{2,8}[ _-]?\d{2,5}[^\W\d]{0,2}")
_COURSE_NUMBER = re.compile(r"[^\W\d]?\d|[A-Z]{1,4}$")


class NoSuchColumn(InputError):
    """No column of the table is known to be the student, or the course."""


@dataclass(frozen=True)
class Layout:
    columns: dict[str, tuple[str, ...]]  # by role; several columns are joined
    preset: str
    statuses: dict[str, str]  # the meaning of each code, in lower case
    where: dict[str, set[str]]  # by column, the values to keep, in lower case
    scope: frozenset[str]  # those of them that say whose records these are, such as an institution's
    gradebook: tuple[str, ...]  # the columns that are courses
    qualifiers: dict[str, str]  # by role, a column that completes its values if they need it
    unread: tuple[str, ...]
    attributes: dict[str, str]  # the column of each that the settings name
    profile: str  # the column that holds them as an object, if any

    def __str__(self) -> str:
        parts = [f"{role}={'+'.join(names)}" for role, names in self.columns.items()]
        parts += [f"attribute {name}={column}" for name, column in self.attributes.items()]
        if self.gradebook:
            parts.append(f"a gradebook of {len(self.gradebook):,} courses ({_listing(self.gradebook, 8)})")
        if absent := [role for role in ("term", "grade") if role not in self.columns]:
            parts += [f"no {role}" for role in absent if role == "term" or not self.gradebook]
        return ", ".join(parts) + (f" (preset {self.preset})" if self.preset else "")


def layout_of(table: Table, reading: Reading, records: bool, attributes: str = "") -> Layout:
    """How to read `table`, whose rows are `records` if each names its own fields and may leave some out."""
    layout = _by_names(table.names, reading, records, attributes)
    for role, qualifier in layout.qualifiers.items():
        if any(is_partial(role, value) for value in table.joined(layout.columns[role]).values):
            layout = replace(layout, columns=layout.columns | {role: (qualifier, *layout.columns[role])})
    # In a registrar's table, a column called type may well say lecture or laboratory.
    if not records and "type" in layout.columns and "type" not in dict(split(reading.column)):
        types = [value.lower() for value in _texts(table, layout.columns["type"])]
        known = tuple(filter(None, cells.KINDS))
        if not types or (layout.unread and not any(value.startswith(known) for value in types)):
            columns = {role: names for role, names in layout.columns.items() if role != "type"}
            unread = (*layout.unread, *layout.columns["type"]) if types else layout.unread
            layout = replace(layout, columns=columns, unread=unread)
    return layout


def is_partial(role: str, value: Any) -> bool:
    """Whether a course such as 101, H101 or TRNS needs its subject, or a term such as Fall or 02 its year.

    A year alone is no term. A subject alone is half of a course, which must not pass for none.
    """
    if cells.is_blank(value):
        return role == "course"
    if role == "course":
        return bool(_COURSE_NUMBER.match(str(value).strip()))
    return not re.search(r"\d{3}", terms.canonical(str(value)))


def header_score(row: Iterable[str | None], reading: Reading) -> int:
    """How many cells of `row` are names that a column is known to go by."""
    named = {plain(part) for _, name in split(reading.column) for part in [name, *name.split("+")]} - {""}
    return len({plain(cell) for cell in row if cell} & (known_names() | named))


def named_columns(name: str, names: Sequence[str]) -> tuple[str, ...] | None:
    """The columns that the user means by `name`, or by `A+B`, if `names` has them."""
    if name in names:
        return (name,)
    parts = [matching([part.strip()], names) for part in name.split("+")]
    return tuple(part[0] for part in parts) if all(parts) else None


@lru_cache(maxsize=256)
def _by_names(names: tuple[str, ...], reading: Reading, records: bool, attributes: str) -> Layout:
    preset_name, preset = _preset(names, reading)

    def resolved(name: str, option: str, required: bool = not records) -> tuple[str, ...]:
        found = named_columns(name, names)
        if found is None and required:
            raise InputError(f"{option} names a column that is not there: {name!r}. {_columns_are(names)}")
        return found or ()

    def chosen(role: str, name: str) -> tuple[str, ...]:
        """A record that has none of the named field may have the event's own. One with half of it is at fault."""
        is_begun = any(named_columns(part.strip(), names) for part in name.split("+"))
        return resolved(name, "--column", required=is_begun or not records) or (role,) * (role in names)

    columns = {role: chosen(role, name) if name else () for role, name in split(reading.column)}
    columns |= {role: (name,) for role, name in [("type", CHANGE_TYPE), ("time", CHANGE_TIME)] if name in names}
    if CHANGE_TYPE in names:  # a log of changes is in order already
        columns["sequence"] = ()
    where: dict[str, set[str]] = {}
    for name, value in split(reading.where):
        where.setdefault(resolved(name, "--where", required=True)[0], set()).add(value.casefold())
    asked = frozenset(where)
    for name, values in preset.get("where", {}).items():
        for column in matching([name], names):
            where.setdefault(column, {value.casefold() for value in values})
    ignored = [found for name in reading.ignore for found in resolved(name, "--ignore")]

    def free() -> list[str]:
        taken = {*ignored, *(name for group in columns.values() for name in group)}
        return [name for name in names if name not in taken]

    unnamed = [role for role in ROLES if role not in columns]
    for role in unnamed:
        if not (reading.gradebook and role not in ("student", "term")):
            # An event's own field names are never in doubt.
            exact = records and role in FIELDS and role in free()
            columns[role] = (role,) if exact else _discovered(role, free(), preset.get("columns", {}))
    qualifiers = {
        role: found[0]
        for role, part in [("course", "subject"), ("term", "year")]
        if role in unnamed and len(columns.get(role, ())) == 1 and (found := _candidates(part, free(), {}))
    }
    columns = {role: columns[role] for role in ROLES if columns.get(role)}
    if "student" not in columns:
        raise NoSuchColumn(_missing("student", names))

    held = {name: column for name in entries(attributes) for column in resolved(name, "", required=False)[:1]}
    profile = "attributes" if "attributes" in free() and (records or "type" in columns) else ""
    ignored += [*held.values(), profile]
    only_profiles = (held or profile) and not columns.keys() & {"course", "grade"}

    gradebook: tuple[str, ...] = ()
    if reading.gradebook or not columns.keys() & {"course", "type"}:
        gradebook = _course_columns([name for name in free() if name not in where], reading.gradebook)
        if not (gradebook or only_profiles) or not columns.keys().isdisjoint(["course", "grade"]):
            raise NoSuchColumn(_missing("course", names))
    elif "course" not in columns and not records and free() and not only_profiles:
        raise NoSuchColumn(_missing("course", names))

    statuses = {
        code.casefold(): meaning
        for codes_by_meaning in (catalogue()["statuses"], preset.get("statuses", {}))
        for meaning, codes in codes_by_meaning.items()
        for code in codes
    } | {code.casefold(): meaning for code, meaning in split(reading.status)}
    unread = tuple(name for name in free() if name not in where and name not in gradebook)
    scope = asked.difference(*columns.values())
    return Layout(columns, preset_name, statuses, where, scope, gradebook, qualifiers, unread, held, profile)


def _preset(names: tuple[str, ...], reading: Reading) -> tuple[str, dict[str, Any]]:
    presets: dict[str, dict[str, Any]] = catalogue()["presets"]
    if not reading.preset:
        for name, preset in presets.items():
            if any(all(matching([one], names) for one in columns) for columns in preset["known_by"]):
                return name, preset
    elif (name := reading.preset.lower()) in presets:
        return name, presets[name]
    elif name != "none":
        raise SettingsError(f"--preset is one of {', '.join(presets)} or none, not {reading.preset!r}.")
    return "", {}


def _discovered(role: str, names: list[str], preset: dict[str, list[str]]) -> tuple[str, ...]:
    """The column, or the two, that play `role`. Refuses where several could."""
    choices: list[tuple[str, ...]] = [(name,) for name in _candidates(role, names, preset)]
    if role == "course" and role not in preset:
        subjects, numbers = (_candidates(part, names, preset) for part in ("subject", "number"))
        pairs = [(subject, number) for subject in subjects for number in numbers]
        whole = [] if "subject" in preset else matching(catalogue()["usual"]["course"], names)
        if pairs:
            choices = [*pairs, *((name,) for name in whole)]
    if len(choices) > 1:
        options = " or ".join(f"--column {shlex.quote(role + '=' + '+'.join(choice))}" for choice in choices)
        raise InputError(f"More than one column could be the {role}. Choose with {options}")
    return choices[0] if choices else ()


def _candidates(role: str, names: list[str], preset: dict[str, list[str]]) -> list[str]:
    if preset.get(role) == []:
        return []
    tiers = [*([name] for name in preset.get(role, [])), *(catalogue()[tier].get(role, []) for tier in TIERS)]
    return next(filter(None, (matching(tier, names) for tier in tiers)), [])


def _course_columns(names: list[str], declared: bool) -> tuple[str, ...]:
    """The courses of a gradebook. Unless it is `declared` to be one, they must all look like course codes."""
    others = matching(catalogue()["about_student"], names)
    courses = tuple(name for name in names if name not in others and not name.startswith("(column "))
    return courses if declared or (len(courses) > 1 and all(map(COURSE_CODE.fullmatch, courses))) else ()


def _texts(table: Table, names: tuple[str, ...]) -> list[str]:
    return [str(value) for value in table.joined(names).values if not cells.is_blank(value)]


def _missing(role: str, names: tuple[str, ...]) -> str:
    remedy = f"Name it with --column {role}=NAME"
    if role == "course":
        remedy += ", or join two with --column course=SUBJECT+NUMBER. If each course has a column: --gradebook"
    return f"No column is known to be the {role}. {_columns_are(names)} {remedy}"


def _columns_are(names: tuple[str, ...]) -> str:
    """The columns, unless their names may be a first row of data, which holds a student's id."""
    is_header = header_score(names, Reading()) > 1 or _candidates("student", list(names), {})
    if is_header or not any(re.search(r"\d|@", name) for name in names if not name.startswith("(column ")):
        plainly = [name for name in names if not re.search(r"\d{3}|@", name)]
        if len(names) - len(plainly) > 1:  # A table with a column for each student has their ids in its header.
            return f"The columns are {_listing(plainly, 40)}, and {len(names) - len(plainly):,} that may be ids."
        return f"The columns are {_listing(names, 40)}."
    return f"The {len(names)} names of the columns look like data, so they are not shown: is the header missing?"


def _listing(names: Sequence[str], most: int) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
