"""A request's parameters, checked."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from starlette.requests import Request

from rulefeed.engine.errors import SettingsError
from rulefeed.results.filters import Filter

FILTERS = tuple(each.name for each in fields(Filter))
_FILTER_TYPES = get_type_hints(Filter)

Default = TypeVar("Default", int, None)


class Query:
    """A misspelt filter would silently give too much, so a name that is not `known` is refused."""

    def __init__(self, request: Request, known: Collection[str]) -> None:
        self._values = request.query_params
        if unknown := self._values.keys() - set(known):
            raise SettingsError(f"There is no parameter {min(unknown)!r} here. Use {', '.join(known)}.")

    def text(self, name: str, default: str = "") -> str:
        return self._values.get(name) or default

    def whole(self, name: str, default: Default, most: int = 2**53) -> int | Default:
        return whole(name, text, most) if (text := self.text(name)) else default

    def flag(self, name: str) -> bool:
        return self.text(name, "0").lower() not in ("0", "false")

    def parts(self, known: Collection[str]) -> Collection[str]:
        """Which of an answer's lists are wanted: the one named as `part`, or else all."""
        if (part := self.text("part")) and part not in known:
            raise SettingsError(f"part is one of {', '.join(known)}, not {part!r}.")
        return [part] if part else known

    def filters(self) -> dict[str, Any]:
        """The keywords of `Filter` that were named."""
        named: dict[str, Any] = {}
        for name in filter(self.text, FILTERS):
            if get_origin(kind := _FILTER_TYPES[name]) is tuple:
                named[name] = self._values.getlist(name)
            elif kind is bool:
                named[name] = self.flag(name)
            elif int in get_args(kind):
                named[name] = self.whole(name, None)
            else:
                try:
                    named[name] = float(self.text(name))
                except ValueError:
                    raise SettingsError(f"{name} is a number, not {self.text(name)!r}.") from None
        Filter(**named)
        return named


def whole(name: str, text: str, most: int = 2**53) -> int:
    if text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= most:
        return int(text)
    raise SettingsError(f"{name} is a whole number from 0 to {most:,}, not {text!r}.")
