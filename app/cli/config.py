"""The file that `--config` names. One file serves every command, and each takes the keys that it has options for."""

import tomllib
from collections.abc import Collection
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

from rulefeed.cli import COMMANDS
from rulefeed.connectors.formats.documents import with_contents
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.options import Options
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import view_names


def configured(path: Path) -> dict[str, Any]:
    """The file's keys and values. The reading options are left for the command to check: `paths` has its own."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Check --config.") from None
    except ValueError as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}. Write lines like min_count = 25.") from None
    named = {key.replace("-", "_"): value for key, value in table.items()}
    views = named.pop("views", named.pop("view", None))
    try:
        reading, settings = _keys([Reading]), _keys([Settings])
        others = {name: value for name, value in named.items() if name not in reading | settings}
        declarations = _declarations(others)
        for declaration in declarations:
            named |= declaration.checked(others)
        not_settings = _keys(declarations) - settings
        rest = with_contents({name: value for name, value in named.items() if name not in not_settings})
        Settings().changed(rest)  # This refuses any key that no command knows.
        named |= Settings.checked(rest)
        if views is not None:
            named["view"] = view_names(map(str, views) if isinstance(views, list) else str(views))
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from None
    return named


def _declarations(keys: Collection[str]) -> list[type[Options]]:
    """The classes of options that a file may set. Commands are imported only until all `keys` are known."""
    modules = [f"rulefeed.cli.{target.partition(':')[0]}" for target, *_ in COMMANDS]
    while True:
        loaded = [declaration for declaration in Options.__subclasses__() if not declaration.one_off]
        if not modules or _keys(loaded).issuperset(keys):
            return loaded
        import_module(modules.pop())


def _keys(declarations: list[type[Options]]) -> set[str]:
    return {each.name for declaration in declarations for each in fields(declaration)}
