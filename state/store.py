"""The earlier names, until their last users have moved to `reader`, `writer` and `meta`."""

from typing import Any, NamedTuple

from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.results import Rules, Summary
from rulefeed.engine.settings import Settings
from rulefeed.state import reader
from rulefeed.state.meta import DELIVERED, LAG
from rulefeed.state.writer import Writer

__all__ = ["DELIVERED", "LAG", "Reader", "Writer"]


class Contents(NamedTuple):
    settings: Settings
    views: tuple[str, ...]
    transcripts: Transcripts
    published: Any


class Reader(reader.Reader):
    def contents(self, *, with_published: bool) -> Contents:
        with self.transaction():
            return Contents(self.settings, self.views, self.transcripts(), with_published and self.published())

    def rules_at_closing(self) -> dict[str, tuple[Rules, Summary]]:
        now = self.current()
        return {view: (now.rules(view), now.summary(view)) for view in now.views}
