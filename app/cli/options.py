"""A command's options, made from the dataclasses that declare them."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, fields
from inspect import Parameter as Argument
from inspect import signature
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, get_origin, get_type_hints

from cyclopts import Group, Parameter

from rulefeed.cli.config import configured
from rulefeed.connectors.sql.addresses import refuse_password
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.settings import Settings
from rulefeed.extras import require

Named = dict[str, Any]
"""The options of one group that the user named, on the command line or in the config file."""

Command = Callable[..., int | None]


@dataclass(frozen=True)
class Only:
    """Some of the fields of a dataclass."""

    declaration: type
    names: Collection[str]


Declarations = type | Only | tuple[type | Only, ...]


def takes(
    *,
    without: Sequence[str] = (),
    hidden: Sequence[str] = (),
    helps: Mapping[str, str] = MappingProxyType({}),
    **groups: Declarations,
) -> Callable[[Command], Command]:
    """Give a command `--config`, and an option for each field of some dataclasses.

    `takes(settings=Settings)` replaces the command's parameter `settings` with those options, and passes it
    what the user named. A field that two dataclasses have belongs to the first. `helps` has the help of the
    options that mean something else in this command. Those that are `hidden` change nothing here: they are taken, so
    that one list of settings serves several commands, but are not shown.

    A command that takes `query` may be given that in place of its files, and then gets an empty list of them.
    """

    def decorate(command: Command) -> Command:
        own = [argument for argument in signature(command).parameters.values() if argument.name not in groups]
        # By option, the group that receives it. It is empty for the command's own, and for those that it goes without.
        owners = dict.fromkeys([*without, *(argument.name for argument in own)], "")
        added = [_option("config", Path | None, None, help="A TOML file of settings. Options override it.")]
        for group, declarations in groups.items():
            panel = Group.create_ordered(group.replace("_", " ").capitalize())
            for declared, kind in _fields(declarations):
                if declared.name not in owners:
                    owners[declared.name] = group
                    if not declared.metadata.get("secret"):
                        shown = declared.name not in hidden
                        added.append(_declared_option(declared, kind, helps.get(declared.name), panel, shown))

        reads_files = owners.get("query") and own[0].kind is Argument.POSITIONAL_ONLY
        shown_own = [own[0].replace(default=None), *own[1:]] if reads_files else own

        @functools.wraps(command)
        def run(*files: Any, config: Path | None = None, **typed: Any) -> int | None:
            refuse_password(typed.get("database") or "")
            named = (configured(config) if config else {}) | typed
            if reads_files:
                files = _one_input(files, named, typed, is_required=own[0].default is Argument.empty)
            grouped = {
                group: {name: value for name, value in named.items() if owners.get(name) == group} for group in groups
            }
            plain = {argument.name: named[argument.name] for argument in own if argument.name in named}
            return command(*files, **plain, **grouped)

        run.__signature__ = signature(command).replace(parameters=[*shown_own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {argument.name: argument.annotation for argument in [*own, *added]}
        return run

    return decorate


def _one_input(files: tuple[Any, ...], named: Named, typed: Named, *, is_required: bool) -> tuple[Any, ...]:
    """The command's files, which a query can replace. A config file's query gives way to an input that was typed."""
    if any(files) or (typed.get("state") and not is_required):
        for name in {"database", "query"}.difference(typed):
            named.pop(name, None)
    elif is_required:
        # A replay into a state may have no input, and only change its settings.
        if not (named.get("query") or named.get("database") or typed.get("state")):
            raise SettingsError("Name the input: FILES, or --database URL --query SQL.")
        files = ([],)
    if named.get("query"):
        require("sql")
    return files


def _fields(declarations: Declarations) -> Iterator[tuple[Field[Any], Any]]:
    """Each declared field, with its type."""
    for each in declarations if isinstance(declarations, tuple) else (declarations,):
        declaration = each.declaration if isinstance(each, Only) else each
        kinds = get_type_hints(declaration)
        for declared in fields(declaration):
            if not isinstance(each, Only) or declared.name in each.names:
                yield declared, kinds[declared.name]


def _declared_option(declared: Field[Any], kind: Any, help: str | None, panel: Group, shown: bool) -> Argument:
    choices = declared.metadata.get("choices")
    help = help or declared.metadata["help"] + (f" [choices: {', '.join(choices)}]" if choices else "")
    if get_origin(kind) in (Sequence, tuple):
        kind = list[str]
    # A state remembers a setting, so one that is a flag needs a way to be turned off again.
    negative = None if kind is bool and hasattr(Settings, declared.name) else ()
    default = declared.default or None
    metavar = "FILE" if "document" in declared.metadata else None
    return _option(declared.name, kind, default, help=help, group=panel, negative=negative, show=shown, metavar=metavar)


def _option(name: str, kind: Any, default: Any, **appearance: Any) -> Argument:
    annotation = Annotated[kind, Parameter(**appearance)]
    return Argument(name, Argument.KEYWORD_ONLY, default=default, annotation=annotation)
