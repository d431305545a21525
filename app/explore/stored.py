"""A state as one batch left it."""

from collections.abc import Sequence
from os import PathLike

from rulefeed.api.mining import rules_of
from rulefeed.results.tables import RuleTable
from rulefeed.state.reader import Reader


class Stored:
    """Its records, and its rules, of which only those of views that it does not keep are mined."""

    def __init__(self, state: str | PathLike[str]) -> None:
        with Reader(state) as reader, reader.transaction():
            now, self.transcripts = reader.current(), reader.transcripts()
        self.checkpoint, self.settings, self.views = now.checkpoint, now.settings, now.views
        self._known = {view: (now.rules(view), now.summary(view)) for view in now.views}

    def rules(self, views: Sequence[str]) -> RuleTable:
        """The rules of any views under the state's settings. Views that are first asked for together share items."""
        if missing := [view for view in views if view not in self._known]:
            mined = rules_of(self.transcripts, missing, self.settings)
            self._known |= zip(missing, zip(mined.parts, mined.summaries, strict=True), strict=True)
        return RuleTable([self._known[view][0] for view in views], [self._known[view][1] for view in views])
