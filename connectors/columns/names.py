"""The names that columns go by, from `presets.toml`."""

import tomllib
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

TIERS = ("usual", "fallback")


@cache
def catalogue() -> dict[str, Any]:
    return tomllib.loads(files("rulefeed.connectors.columns").joinpath("presets.toml").read_text("utf-8"))


def plain(name: str) -> str:
    """A column's name without case, accents, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold().replace("đ", "d")))


def matching(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    """Those of `names` that are among `wanted`, however they are written."""
    plains = _plains(tuple(wanted))
    return [name for name in names if plain(name) in plains]


@cache
def known_names() -> set[str]:
    """The plain names of the columns of every role and preset."""
    presets = catalogue()["presets"].values()
    tables = [*(catalogue()[tier] for tier in TIERS), *(preset["columns"] for preset in presets)]
    return {plain(name) for table in tables for names in table.values() for name in names}


@lru_cache(maxsize=256)
def _plains(names: tuple[str, ...]) -> set[str]:
    return set(map(plain, names)) - {""}
