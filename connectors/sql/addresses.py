"""Where a database is: its URL, which may hold a password. Nothing here needs the `sql` extra."""

import os
import re
from urllib.parse import unquote

from rulefeed.engine.errors import SettingsError

VARIABLE = "RULEFEED_DATABASE"

_BEFORE_HOST = re.compile(r"(?s)(://[^:/]*):.*@")
_AS_PARAMETER = re.compile(r"(?i)(?:password|passwd|pwd|secret|token)\s*=")


def address(named: str | None) -> str:
    """The URL that was named, or else the environment's. That also lends its password to the same URL without one."""
    held = os.environ.get(VARIABLE, "")
    if not named and not held:
        raise SettingsError(f"Name the database with --database URL, or in {VARIABLE}.")
    return held if not named or named == _BEFORE_HOST.sub(r"\1@", held) else named


def without_passwords(text: str) -> str:
    """`text`, with the password of any URL in it starred."""
    return re.sub(r"(:/+[^:/\s]*):\S*@", r"\1:***@", text)


def refuse_password(url: str) -> None:
    """Other users of a machine can read its command lines, and a shell keeps them."""
    if _BEFORE_HOST.search(url) or _AS_PARAMETER.search(unquote(url)):
        raise SettingsError(f"A password on a command line can be read by others. Put the whole URL in {VARIABLE}.")
