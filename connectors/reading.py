"""How input is read, declared once for the command line, the config file and Python."""

from dataclasses import dataclass

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.options import Options, option

ROLES = ("student", "course", "term", "grade", "type", "section", "time", "status", "sequence")
STATUSES = ("enrolled", "withdrawn", "dropped", "ignored")

FILE_OPTIONS = ("encoding", "sheet", "skip_bad")
"""The options for any file, whatever it holds. Messages have no use for them."""


@dataclass(frozen=True)
class Reading(Options):
    """The options that turn a file, frame or message into events. A state does not remember them."""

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
    ignore: tuple[str, ...] = option((), "A column to leave unread, such as a gradebook's totals.")
    input_format: str = option(
        "",
        "The format of the input. Default: by its extension, or else its first bytes.",
        choices=("csv", "tsv", "json", "jsonl", "parquet", "xlsx", "dat"),
    )
    encoding: str = option("utf-8", "The encoding of text without a byte-order mark, such as cp1252.")
    sheet: str = option("", "The sheet of a workbook, by name or by number from 1.")
    skip_bad: str = option("", "Go on past bad rows, and write them to this CSV file.")

    def __post_init__(self) -> None:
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


def split(pairs: tuple[str, ...]) -> list[tuple[str, str]]:
    """The two sides of each NAME=VALUE."""
    return [(name.strip(), value.strip()) for name, _, value in (pair.partition("=") for pair in pairs)]
