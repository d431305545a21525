"""Course names: one spelling for each, and aliases for renumbered and cross-listed courses."""

import re
import unicodedata
from functools import partial

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.lists import pairs
from rulefeed.engine.settings import Settings

MAX_COURSES = 1_000_000
"""Distinct courses in one input or one state."""

# A subject and a number. A long word before a single digit is a title, such as CALCULUS 1.
_SPACED_CODE = re.compile(r"(?:[^\W\d_]|&){1,4} \d[\w.]*|[^\W\d_]{5,8} \d\d[\w.]*")
_RESULT = re.compile(r"[<>]?=[^=]*$")  # What follows the course in an item's name.


def canonical(text: str, case_sensitive: bool) -> str:
    """The name that a course is stored under: `math 101` is `MATH101`."""
    name = unicodedata.normalize("NFC", text.strip())
    if case_sensitive:
        return name
    name = unicodedata.normalize("NFC", " ".join(name.upper().split()))
    return name.replace(" ", "") if _SPACED_CODE.fullmatch(name) else name


def course_of(item: str) -> str:
    """`MATH101` for `MATH101=DFW` or `MATH101>=B`."""
    return _RESULT.sub("", item)


def folded(name: str) -> str:
    """A name as a search compares it, so that `math 101` finds MATH101."""
    return "".join(unicodedata.normalize("NFC", name).casefold().split())


def aliases(settings: Settings) -> dict[str, str]:
    """The final name of each course that has an alias, at the end of any chain of them."""
    spelling = partial(canonical, case_sensitive=settings.case_sensitive)
    given = pairs(settings.aliases, "`aliases`", "MATH100=MATH101", spelling)
    successor = {old: spelling(new) for old, new in given.items() if spelling(new) != old}
    final = {}
    for old, new in successor.items():
        chain = [old]
        while new in successor:
            if new in chain:
                circle = " = ".join([*chain, new])
                raise SettingsError(f"`aliases` goes in a circle: {circle}. Point them all at one name.")
            chain.append(new)
            new = successor[new]
        if not new:
            raise SettingsError(f"`aliases` gives {chain[-1]} no new name. Write {chain[-1]}=NAME.")
        final[old] = new
    return final
