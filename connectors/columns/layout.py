"""Which column plays which role: as the user says, as a preset has it, or by its usual name."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from rulefeed.connectors.columns.names import TIERS, catalogue, known_names, matching, plain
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

UNFILTERED = "(unfiltered)"
"""A field of a change event whose row lacks the columns that filters look at, and so passes them."""

COURSE_CODE = re.compile(r"[^\W\d_]{2,8}[ _-]?\d{2,5}[^\W\d]{0,2}")
_COURSE_NUMBER = re.compile(r"[^\W\d]?\d|[A-Z]{1,4}$")


class NoSuchColumn(InputError):
    """No column of the table is known to be the student, or the course."""


class RoleColumn(NamedTuple):
    """A preset's column that says who is a student, with the roles that it knows, in lower case."""

    column: str
    students: set[str]
    others: set[str]


class Gradebook(NamedTuple):
    """A table with a column for each course."""

    courses: tuple[str, ...]
    absent: tuple[str, ...]  # The cells, beside empty ones, that mean not taken.
    labels: str  # The column that labels the rows, if those with no student are headings.
    not_students: tuple[str, ...]  # The labels of rows to pass over.


@dataclass(frozen=True)
class Layout:
    columns: dict[str, tuple[str, ...]]  # By role. Several columns are joined.
    preset: str
    records: bool  # Whether each row names its own fields, and may leave some out.
    statuses: dict[str, str]  # The meaning of each code, in lower case.
    where: dict[str, set[str]]  # By column, the values to keep, in lower case.
    scope: frozenset[str]  # The filters that say whose records these are. A remembered one may have no column here.
    recalled: tuple[str, ...]  # The filters that hold here because the state remembers them.
    role_column: RoleColumn | None
    gradebook: Gradebook | None
    qualifiers: dict[str, str]  # By role, a column that completes its values if they need it.
    unread: tuple[str, ...]
    institutions: tuple[str, ...]  # Columns with no role that may tell students with the same id apart.
    attributes: dict[str, str]  # The column of each that the settings name.
    profile: str  # The column that holds attributes as an object, if any.

    def __str__(self) -> str:
        parts = [f"{role}={'+'.join(names)}" for role, names in self.columns.items()]
        parts += [f"attribute {name}={column}" for name, column in self.attributes.items()]
        if self.gradebook:
            courses = self.gradebook.courses
            parts.append(f"a gradebook of {len(courses):,} courses ({_listing(courses, 8)})")
        if absent := [role for role in ("term", "grade") if role not in self.columns]:
            parts += [f"no {role}" for role in absent if role == "term" or not self.gradebook]
        return ", ".join(parts) + (f" (preset {self.preset})" if self.preset else "")


def layout_of(table: Table, reading: Reading, records: bool, attributes: str = "") -> Layout:
    """How to read `table`, whose rows are `records` if each names its own fields and may leave some out."""
    layout = _by_names(table.names, reading, records, attributes)
    for role, qualifier in layout.qualifiers.items():
        if any(is_partial(role, value) for value in table.joined(layout.columns[role]).values):
            columns = layout.columns | {role: (qualifier, *layout.columns[role])}
            layout = replace(layout, columns=columns, unread=tuple(name for name in layout.unread if name != qualifier))
    if not records and "student" not in _named_roles(reading):
        _refuse_names_for_ids(table, layout)
    # In a registrar's table, a column called type may well say lecture or laboratory.
    if not records and "type" in layout.columns and "type" not in _named_roles(reading):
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
    named = {plain(part) for name in _named_roles(reading).values() for part in [name, *name.split("+")]} - {""}
    return len({plain(cell) for cell in row if cell} & (known_names() | named))


def named_columns(name: str, names: Sequence[str]) -> tuple[str, ...] | None:
    """The columns that the user means by `name`, or by `A+B`, if `names` has them."""
    if name in names:
        return (name,)
    parts = [matching([part.strip()], names) for part in name.split("+")]
    return tuple(part[0] for part in parts) if all(parts) else None


def fitted_to(names: tuple[str, ...], reading: Reading) -> Reading:
    """`reading` without the filters whose columns are not among `names`."""
    where = tuple(pair for pair in reading.where if named_columns(split([pair])[0][0], names))
    return reading if where == reading.where else replace(reading, where=where)


@lru_cache(maxsize=256)
def _by_names(names: tuple[str, ...], reading: Reading, records: bool, attributes: str) -> Layout:
    """The layout as far as the header decides it: first what the user named, then the preset's and the usual names."""
    preset_name, preset = _preset(names, reading)
    columns = _chosen(names, reading, records)
    if reading.has_records():
        _refuse_other_columns(names, reading, columns, preset)
    where, unseen = _filters(names, reading)
    role_columns = [column for name in preset.get("role_columns", ()) for column in matching([name], names)]
    role_column = None
    if role_columns and where.keys().isdisjoint(role_columns) and UNFILTERED not in names:
        students, others = ({role.casefold() for role in preset[kind]} for kind in ("students", "others"))
        role_column = RoleColumn(role_columns[0], students, others)
    taken = [found for name in reading.ignore for found in _resolved(name, names, "" if records else "--ignore")]
    taken += [UNFILTERED, *(found for name in reading.recalled("ignore") for found in _resolved(name, names))]

    def free() -> list[str]:
        used = {*taken, *(name for group in columns.values() for name in group)}
        return [name for name in names if name not in used]

    is_wide = reading.gradebook or "courses" in preset
    unnamed = [role for role in ROLES if role not in columns]
    for role in unnamed:
        if not is_wide or role in ("student", "term"):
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
    institutions = tuple(matching([*catalogue()["institution"], *catalogue()["site"]], free()))

    attribute_columns = {name: column for name in entries(attributes) for column in _resolved(name, names)[:1]}
    profile = "attributes" if "attributes" in free() and (records or "type" in columns) else ""
    taken += [*attribute_columns.values(), profile, *where, *role_columns[:1]]
    only_profiles = (attribute_columns or profile) and not columns.keys() & {"course", "grade"}

    gradebook = None
    if is_wide or not columns.keys() & {"course", "type"}:
        gradebook = _gradebook([name for name in free() if name not in qualifiers.values()], names, reading, preset)
        if not (gradebook or only_profiles) or not columns.keys().isdisjoint(["course", "grade"]):
            raise NoSuchColumn(_missing("course", names))
        taken += gradebook.courses if gradebook else ()
    elif "course" not in columns and not records and free() and not only_profiles:
        raise NoSuchColumn(_missing("course", names))
    elif reading.absent and not records:
        raise InputError("--absent is for a table with a column for each course. Leave it out, or add --gradebook.")

    statuses = {
        code.casefold(): meaning
        for codes_by_meaning in (catalogue()["statuses"], preset.get("statuses", {}))
        for meaning, codes in codes_by_meaning.items()
        for code in codes
    } | {code.casefold(): meaning for code, meaning in split([*reading.recalled("status"), *reading.status])}
    scope = frozenset([*where, *unseen]).difference(role_columns, *columns.values())
    return Layout(
        columns,
        preset_name,
        records,
        statuses,
        where,
        scope,
        tuple(pair for pair in reading.recalled("where") if split([pair])[0][0] not in unseen),
        role_column,
        gradebook,
        qualifiers,
        tuple(free()),
        institutions,
        attribute_columns,
        profile,
    )


def _named_roles(reading: Reading) -> dict[str, str]:
    return dict(split([*reading.recalled("column"), *reading.column]))


def _resolved(name: str, names: tuple[str, ...], required_by: str = "") -> tuple[str, ...]:
    """The columns that `name` means, or none. If an option requires them, their absence is an error."""
    found = named_columns(name, names)
    if found is None and required_by:
        raise InputError(f"{required_by} names a column that is not there: {name!r}. {_columns_are(names)}")
    return found or ()


def _chosen(names: tuple[str, ...], reading: Reading, records: bool) -> dict[str, tuple[str, ...]]:
    """The columns that the user named, for this run or for an earlier one on the same state."""
    columns: dict[str, tuple[str, ...]] = {}
    for role, name in split(reading.column):
        # A record that has none of the named field may have the event's own. One with half of it is at fault.
        is_begun = any(named_columns(part.strip(), names) for part in name.split("+"))
        found = _resolved(name, names, "--column" if is_begun or not records else "") if name else ()
        columns[role] = (role,) if name and not found and role in names else found
    for role, name in split(reading.recalled("column")):
        earlier, was = _resolved(name, names) if name else (), f"--column {shlex.quote(f'{role}={name}')}"
        if role not in columns and role == "student" and "+" in name:
            columns[role] = _resolved(name, names, f"This state's {was}")
        elif role not in columns and (earlier or not name):
            columns[role] = earlier
        elif role in ("student", "course", "term") and earlier and columns[role] != earlier:
            raise InputError(
                f"This state's records were read with {was}, and another column would count them twice. "
                f"Leave out --column {role}=, or replay everything into a new state."
            )
    return columns | {role: (name,) for role, name in [("type", CHANGE_TYPE), ("time", CHANGE_TIME)] if name in names}


def _refuse_other_columns(
    names: tuple[str, ...], reading: Reading, columns: dict[str, tuple[str, ...]], preset: dict[str, Any]
) -> None:
    """A state that has found its students, courses or terms by their usual names cannot take them from elsewhere."""
    ignored = matching(reading.ignore, names)
    for role in ("student", "course", "term"):
        if role not in columns or role in dict(split(reading.recalled("column"))):
            continue
        others = {name for other, group in columns.items() if other != role for name in group}
        try:
            usual = _discovered(
                role, [name for name in names if name not in {*ignored, *others}], preset.get("columns", {})
            )
        except InputError:  # It could never have been read without a choice.
            continue
        # A subject or a year completes the usual column by itself.
        is_completed = (
            role != "student"
            and columns[role][-1:] == usual
            and all(plain(name) in known_names() for name in columns[role])
        )
        if usual and usual != columns[role] and not is_completed:
            raise InputError(
                f"This state has read each {role} from its usual column, here {'+'.join(usual)!r}, and another choice "
                f"would count its records twice. If that column holds something else, add "
                f"--ignore {shlex.quote(usual[-1])}. Otherwise leave out --column {role}=, or replay everything into a "
                "new state."
            )


def _filters(names: tuple[str, ...], reading: Reading) -> tuple[dict[str, set[str]], list[str]]:
    """The values to keep in each column, and the remembered filters whose columns are not there."""
    where: dict[str, set[str]] = {}
    unseen = []
    for pairs, required_by in [(reading.where, "--where"), (reading.recalled("where"), "")]:
        for name, value in split(pairs) if UNFILTERED not in names else ():
            if found := _resolved(name, names, required_by):
                where.setdefault(found[0], set()).add(value.casefold())
            else:
                unseen.append(name)
    return where, unseen


def _preset(names: tuple[str, ...], reading: Reading) -> tuple[str, dict[str, Any]]:
    def fits(preset: dict[str, Any]) -> bool:
        has_courses = "courses" not in preset or any(re.fullmatch(preset["courses"], name) for name in names)
        return has_courses and any(all(matching([one], names) for one in needed) for needed in preset["known_by"])

    presets: dict[str, dict[str, Any]] = catalogue()["presets"]
    forced = reading.preset.lower()
    if forced not in ("", "none", *presets):
        raise SettingsError(f"--preset is one of {', '.join(presets)} or none, not {reading.preset!r}.")
    for name, preset in presets.items():
        for form in (preset, preset.get("gradebook")):
            if forced in ("", name) and form and fits(form):
                return name, form
    return (forced, presets[forced]) if forced in presets else ("", {})


def _refuse_names_for_ids(table: Table, layout: Layout) -> None:
    """A column called Student may hold names, which would make one student of two namesakes."""
    ids = matching([*catalogue()["usual"]["student"], *catalogue()["fallback"]["student"]], layout.unread)
    if ids and not layout.preset:
        students = _texts(table, layout.columns["student"])
        if 2 * sum(" " in student.strip() for student in students) > len(students):
            raise InputError(_either("student", [(ids[0],), layout.columns["student"]]))


def _either(role: str, choices: list[tuple[str, ...]]) -> str:
    options = " or ".join(f"--column {shlex.quote(role + '=' + '+'.join(choice))}" for choice in choices)
    return f"More than one column could be the {role}. Choose with {options}"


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
        raise InputError(_either(role, choices))
    return choices[0] if choices else ()


def _candidates(role: str, names: list[str], preset: dict[str, list[str]]) -> list[str]:
    """The columns that could play `role`: by the preset's names, or else the usual ones, or else the fallbacks."""
    if preset.get(role) == []:
        return []
    tiers = [*([name] for name in preset.get(role, [])), *(catalogue()[tier].get(role, []) for tier in TIERS)]
    return next(filter(None, (matching(tier, names) for tier in tiers)), [])


def _gradebook(free: list[str], names: tuple[str, ...], reading: Reading, preset: dict[str, Any]) -> Gradebook | None:
    """Unless the user or a preset says that the table is one, its courses must all look like course codes."""
    if "courses" in preset:
        courses = tuple(name for name in free if re.fullmatch(preset["courses"], name))
        return Gradebook(courses, (*preset["absent"], *reading.absent), names[0], tuple(preset["not_students"]))
    others = matching([*catalogue()["about_student"], *catalogue()["fallback"]["student"]], free)
    courses = tuple(name for name in free if name not in others and not name.startswith("(column "))
    is_known = reading.gradebook or (len(courses) > 1 and all(map(COURSE_CODE.fullmatch, courses)))
    return Gradebook(courses, reading.absent, "", ()) if courses and is_known else None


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
    return "The names of the columns look like data, so they are not shown: is the header missing?"


def _listing(names: Sequence[str], most: int) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
