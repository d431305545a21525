"""How input is read, declared once for the command line, the config file and Python."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

from rulefeed.connectors.columns.names import known_names, plain
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.options import Options, option

ROLES = ("student", "course", "term", "grade", "type", "section", "time", "status", "sequence")
STATUSES = ("enrolled", "withdrawn", "dropped", "ignored")

FILE_OPTIONS = ("encoding", "sheet", "delimiter", "skip_bad", "database", "query")
"""The options for any file, whatever it holds. Messages have no use for them."""

_NEW_STATE = "Leave it out, or replay everything into a new state."


@dataclass(frozen=True)
class Reading(Options):
    """The options that turn a file, frame or message into events."""

    column: tuple[str, ...] = option(
        (),
        f"ROLE=NAME names a column, course=A+B joins two, and ROLE= reads none. Roles: {', '.join(ROLES)}.",
        form="ROLE=NAME",
    )
    preset: str = option(
        "",
        "The system that wrote the file: banner, peoplesoft, canvas, oneroster, midfield, or none. "
        "Default: known by its columns.",
    )
    status: tuple[str, ...] = option(
        (), f"CODE=MEANING for the status column. Meanings: {', '.join(STATUSES)}.", form="CODE=MEANING"
    )
    where: tuple[str, ...] = option(
        (), "COLUMN=VALUE keeps only those rows. Repeat a column to allow more values.", form="COLUMN=VALUE"
    )
    gradebook: bool = option(False, "The table has a row per student and a column per course.")
    absent: tuple[str, ...] = option((), "In a gradebook, the cell that means not taken, such as 0.")
    ignore: tuple[str, ...] = option((), "A column to leave unread, such as a gradebook's totals.")
    input_format: str = option(
        "",
        "The format of the input. Default: by its extension, or else its first bytes.",
        choices=("csv", "tsv", "json", "jsonl", "parquet", "xlsx", "dat", "baskets", "one-hot"),
    )
    encoding: str = option("utf-8", "The encoding of text without a byte-order mark, such as cp1252.")
    delimiter: str = option("", "What separates fields or items: tab, space or one character. Default: the commonest.")
    sheet: str = option("", "The sheet of a workbook, by name or by number from 1.")
    skip_bad: str = option("", "Go on past bad rows, and write them to this CSV file.")
    database: str = field(
        default="",
        repr=False,
        metadata={"help": "A SQLAlchemy URL to read in place of files. One with a password goes in RULEFEED_DATABASE."},
    )
    query: str = option("", "The SELECT that gives the rows of the database.")

    def __post_init__(self) -> None:
        if isinstance(self.absent, int | float):  # In Python and in a config file, 0 needs no quotes.
            object.__setattr__(self, "absent", str(self.absent))
        super().__post_init__()
        roles = [role for role, _ in split(self.column)]
        for role in roles:
            if role not in ROLES:
                raise SettingsError(f"--column has no role {role!r}. The roles are {', '.join(ROLES)}.")
            if roles.count(role) > 1:
                raise SettingsError(f"--column names the {role} twice. To join two columns, write {role}=A+B.")
        for _, meaning in split(self.status):
            if meaning not in STATUSES:
                raise SettingsError(f"--status gives a code one of {', '.join(STATUSES)}, not {meaning!r}.")

    def has_records(self) -> bool:
        """Whether these options add to the records of a state."""
        return isinstance(self, _Continued)

    def recalled(self, name: str) -> tuple[str, ...]:
        """What a state remembers of an option, beside what was given for this run."""
        return ()

    def remembered(self) -> dict[str, list[str]]:
        """The options that decide who and what a row is, for a state to keep. `continuing` takes them back."""
        columns, statuses = (dict(split([*self.recalled(name), *getattr(self, name)])) for name in ("column", "status"))
        # To leave a type or a time unread speaks of one file. Kept, it would blind the state to a later drop or erase.
        unread = {role for role, name in columns.items() if not name and role not in ("course", "term", "section")}
        kept = {
            "column": [f"{role}={name}" for role, name in columns.items() if role not in unread],
            "where": [
                *self.recalled("where"),
                *(pair for pair in self.where if not self._has_role(split([pair])[0][0])),
            ],
            "status": [f"{code}={meaning}" for code, meaning in statuses.items()],
            "ignore": sorted({*self.recalled("ignore"), *(name for name in self.ignore if not self._has_role(name))}),
        }
        return {name: entries for name, entries in kept.items() if entries}

    def continuing(self, stored: Mapping[str, Sequence[str]] | None) -> "Reading":
        """These options for a state whose records were read with `stored`. `None` stands for a state with no records.

        Raises `SettingsError` for a change that would give the stored students other ids, or mix others with them.
        """
        if stored is None:
            return self
        old, new = (dict(split(pairs)).get("student") for pairs in (stored.get("column", ()), self.column))
        if new is not None and len(_parts(new)) != len(_parts(old or "student")):
            was = f"--column {shlex.quote(f'student={old}')}" if old else "one column"
            raise SettingsError(
                f"This state's students were read from {was}, so student={new} would count each twice. {_NEW_STATE}"
            )
        were, are = _filters(stored.get("where", ())), _filters(self.where)
        for column in were.keys() & are.keys():
            if were[column] != are[column]:
                was = " ".join(f"--where {shlex.quote(pair)}" for pair in stored["where"])
                raise SettingsError(
                    f"This state's records were read with {was}. Another value would mix others with them. {_NEW_STATE}"
                )
        memory = {
            **stored,
            "where": [pair for pair in stored.get("where", ()) if _filters([pair]).keys().isdisjoint(are)],
        }
        entries = tuple(f"{name} {entry}" for name, entries in memory.items() for entry in entries)
        given = {each.name: getattr(self, each.name) for each in fields(Reading)}
        return _Continued(**given, memory=entries)

    def _has_role(self, column: str) -> bool:
        """Filtering by such a column, or ignoring it, says something of one input and nothing of the state."""
        named = [name for _, name in split([*self.recalled("column"), *self.column])]
        return plain(column) in known_names() or any(plain(column) in _parts(name) for name in named)


@dataclass(frozen=True)
class _Continued(Reading):
    """The options of one run, with those that its state remembers. They hold wherever an input has their columns."""

    memory: tuple[str, ...] = ()  # Each is an option's name, a space, and one of its entries.

    def recalled(self, name: str) -> tuple[str, ...]:
        return tuple(entry.removeprefix(f"{name} ") for entry in self.memory if entry.startswith(f"{name} "))


def split(pairs: Sequence[str]) -> list[tuple[str, str]]:
    """The two sides of each NAME=VALUE."""
    return [(name.strip(), value.strip()) for name, _, value in (pair.partition("=") for pair in pairs)]


def _parts(name: str) -> list[str]:
    return list(map(plain, name.split("+")))


def _filters(where: Sequence[str]) -> dict[str, set[str]]:
    allowed: dict[str, set[str]] = {}
    for name, value in split(where):
        allowed.setdefault(plain(name), set()).add(value.casefold())
    return allowed
