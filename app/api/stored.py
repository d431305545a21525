"""The rules that a state holds. Nothing here mines."""

import os
from collections.abc import Iterable
from typing import Any

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.views import view_names
from rulefeed.results.tables import RuleTable
from rulefeed.state.reader import Reader, Snapshot

Views = str | Iterable[str] | None


def rules(
    state: str | os.PathLike[str], view: Views = None, *, measures: str | Iterable[str] = (), **filters: Any
) -> RuleTable:
    """The rules of a state after its last batch, with exact counts, whether or not it is being written.

    `view` names one view or several, `measures` adds columns, and the `filters` are those of `RuleTable.filter`.
    """
    with Reader(state) as reader:
        table = rule_table(reader.current(), view).with_measures(measures)
    return table.filter(**filters) if filters else table


def rule_table(now: Snapshot, views: Views = None) -> RuleTable:
    names = among(views, now.views)
    return RuleTable([now.rules(name) for name in names], [now.summary(name) for name in names])


def among(views: Views, kept: tuple[str, ...]) -> tuple[str, ...]:
    """The views that the user named, if a state keeps them; all of its views if none was named."""
    names = kept if views is None else view_names(views)
    for name in names:
        if name not in kept:
            raise SettingsError(f"This state keeps {', '.join(kept)}, not {name}. Add the view with `replay --view`.")
    return names
