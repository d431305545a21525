"""The earlier names, until their last users have moved to `reader`, `writer` and `meta`."""

from rulefeed.state.meta import DELIVERED, LAG
from rulefeed.state.reader import Reader
from rulefeed.state.writer import Writer

__all__ = ["DELIVERED", "LAG", "Reader", "Writer"]
