"""A state as one batch left it."""

from collections.abc import Sequence
from os import PathLike

from rulefeed.api.mining import rules_of
from rulefeed.results.tables import RuleTable
from rulefeed.state.store import Reader


class Stored:
    """Its records, and its rules, which are mined only if its writer has not left them since the last batch."""

    def __init__(self, state: str | PathLike[str]) -> None:
        with Reader(state) as reader:
            self.checkpoint = reader.checkpoint()  # First: if a batch comes in between, the next look finds it.
            self.settings, self.views, self.transcripts, _ = reader.contents(with_published=False)
            left = reader.rules_at_closing()
            self._known = left if reader.checkpoint() == self.checkpoint else {}

    def rules(self, views: Sequence[str]) -> RuleTable:
        """The rules of any views under the state's settings. Views that are first asked for together share items."""
        if missing := [view for view in views if view not in self._known]:
            mined = rules_of(self.transcripts, missing, self.settings)
            self._known |= zip(missing, zip(mined.parts, mined.summaries, strict=True), strict=True)
        return RuleTable([self._known[view][0] for view in views], [self._known[view][1] for view in views])
