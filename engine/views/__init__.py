"""Views: each turns a student's transcript into baskets. A new view is a class in this folder, listed in `VIEWS`."""

from collections.abc import Iterable
from typing import Any

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.records.attempts import AttemptTable
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings
from rulefeed.engine.views.base import BasketView, View
from rulefeed.engine.views.findings import FindingsView
from rulefeed.engine.views.forward import Next, Outcomes
from rulefeed.engine.views.fuzzy import Fuzzy
from rulefeed.engine.views.plain import Courses, Grades
from rulefeed.engine.views.ranges import Ranges

BASKET_VIEWS: dict[str, type[BasketView[Any]]] = {
    view.name: view for view in (Grades, Courses, Ranges, Fuzzy, Outcomes, Next)
}
"""The views whose rules are mined from baskets."""

VIEWS: dict[str, type[View]] = {FindingsView.name: FindingsView, **BASKET_VIEWS}
DEFAULT_VIEWS = ("findings", "grades", "courses", "outcomes", "next")


def view_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """The views that the user named, once each."""
    distinct = tuple(dict.fromkeys([names] if isinstance(names, str) else names))
    for name in distinct or ("",):
        if name not in VIEWS:
            raise SettingsError(f"There is no view {name!r}. The views are {', '.join(VIEWS)}.")
    return distinct


def attempt_table(settings: Settings, transcripts: Transcripts, views: Iterable[str]) -> AttemptTable:
    """The table that these views share. It refuses unknown grades only if one needs them."""
    return AttemptTable(settings, transcripts, graded=any(VIEWS[name].graded for name in views))
