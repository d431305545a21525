"""Options are declared once, as fields of a dataclass. The command line, the config file and Python all use that."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Self

import orjson

from rulefeed.engine.errors import SettingsError

MOST = 2**31 - 1
_PARAMETERS = {"after", "notify", "since", "view"}  # Options that functions take directly, and that messages name.


def option(default: Any, help: str, **checks: Any) -> Any:
    """An option. Without checks it is a flag, repeated text if its default is a tuple, or else text.

    - `share`: a number from 0 to 1. `least`: a whole number from there.
    - `span`: a number between two, and a whole one if the second is.
    - `choices`: one of these, in any case.
    - `form`: repeated pairs, such as NAME=VALUE.
    - `document`: a mapping, kept as JSON text. Outside the engine it may be a file.
    - `path`: the name of a file, kept as a `Path`.
    - `secret`: it is never a command-line option, and is never shown.
    - `hint`: a sentence that follows the refusal of a number or a choice.
    """
    return field(default=default, repr="secret" not in checks, metadata={"help": help, **checks})


def respelled(message: str, spelling: Callable[[str], str]) -> str:
    """A message names an option by its Python keyword, in backticks. Each interface spells that in its own way."""
    known = {each.name for declaration in Options.__subclasses__() for each in fields(declaration)} | _PARAMETERS
    return re.sub(r"`(\w+)`", lambda named: spelling(named[1]) if named[1] in known else named[0], message)


def refuse_others(named: Iterable[str], kept: Collection[str], subject: str) -> None:
    """Refuse a keyword for which the command of the same name has no option."""
    for name in named:
        if name not in kept:
            raise SettingsError(f"{subject} no `{name}`. Leave it out, or check its spelling.")


@dataclass(frozen=True)
class Options:
    """Checks each field that differs from its default, and stores it as a plain value."""

    discreet: ClassVar[bool] = False  # Messages do not show what was given, as a secret may be in the wrong place.
    one_off: ClassVar[bool] = False  # The options speak of one run, so a config file cannot hold them.

    def __post_init__(self) -> None:
        for name, value in self.checked(vars(self)).items():
            object.__setattr__(self, name, value)

    @classmethod
    def checked(cls, named: Mapping[str, Any]) -> dict[str, Any]:
        """Those of its own keywords that differ from their defaults, as plain values."""
        return {
            each.name: _checked(each, value, "" if cls.discreet else f", not {value!r}")
            for each in fields(cls)
            if (value := named.get(each.name, each.default)) is not each.default
        }

    @classmethod
    def taken(cls, options: dict[str, Any]) -> Self:
        """Made of its own keywords, which are taken out of `options`. A value of `None` names nothing."""
        named = {each.name: options.pop(each.name, None) for each in fields(cls)}
        return cls(**{name: value for name, value in named.items() if value is not None})


def _checked(declaration: Field[Any], value: Any, given: str) -> Any:
    checks, default = declaration.metadata, declaration.default
    name = declaration.name if "secret" in checks else f"`{declaration.name}`"
    hint = f" {checks['hint']}" if "hint" in checks else ""
    if "share" in checks:
        return _number(value, 0.0, 1.0, f"{name} is a share from 0 to 1 (0.05 is 5%){given}.{hint}")
    if "span" in checks or "least" in checks:
        least, most = checks.get("span") or (checks["least"], MOST)
        kind = "whole number" if isinstance(most, int) else "number"
        return _number(value, least, most, f"{name} is a {kind} from {least:,.10g} to {most:,.10g}{given}.{hint}")
    if "document" in checks:
        return _document(value, f"{name} is a file, or a mapping of text to what JSON can hold.")
    if isinstance(default, bool):
        if not isinstance(value, bool):
            raise SettingsError(f"{name} is true or false{given}.")
        return value
    if isinstance(default, tuple):
        entries = _repeated(value)
        if not all(isinstance(entry, str) and ("form" not in checks or entry.find("=") > 0) for entry in entries):
            raise SettingsError(f"{name} takes {checks.get('form', 'text')}.")
        return entries
    if isinstance(value, Mapping | list | tuple):
        value = ",".join(map(str, _repeated(value)))
    elif isinstance(value, os.PathLike) or type(value) is int:
        value = str(value)
    if not isinstance(value, str):
        raise SettingsError(f"{name} is text{given}. Put it in quotes.")
    if "path" in checks:
        return Path(value)
    if "choices" not in checks or value == default:
        return value
    for choice in checks["choices"]:
        if choice.casefold() == value.casefold():
            return choice
    raise SettingsError(f"{name} is one of {', '.join(checks['choices'])}{given}.{hint}")


def _number(value: Any, least: float, most: float, refusal: str) -> float:
    """It has the type of `most`. It may be text, as the environment gives it."""
    if isinstance(value, Real | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if least <= (number := float(value)) <= most and type(most)(number) == number:
                return type(most)(number)
    raise SettingsError(refusal)


def _repeated(value: Any) -> tuple[Any, ...]:
    """One value, several, or a mapping whose lists repeat their key."""
    if isinstance(value, Mapping):
        return tuple(f"{key}={'' if entry is None else entry}" for key in value for entry in _repeated(value[key]))
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _document(value: Any, refusal: str) -> str:
    with suppress(TypeError, ValueError):
        mapping = orjson.loads(value or "{}") if isinstance(value, str) else value
        if isinstance(mapping, Mapping):
            return orjson.dumps(dict(mapping), option=orjson.OPT_SERIALIZE_NUMPY).decode() if mapping else ""
    raise SettingsError(refusal)
