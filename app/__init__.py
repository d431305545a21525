"""Association rules over registrars' events, exact after every batch."""

from importlib import import_module
from typing import TYPE_CHECKING

from rulefeed.engine.errors import (
    BrokerError,
    InputError,
    LimitError,
    RulefeedError,
    SettingsError,
    StateError,
    TopicError,
)

if TYPE_CHECKING:
    from rulefeed.api import itemsets, mine
    from rulefeed.explore.adviser import advise
    from rulefeed.live import Engine
    from rulefeed.patterns.clicks import paths
    from rulefeed.patterns.courses import sequences
    from rulefeed.subscription import subscribe
    from rulefeed.timeline import compare, history
    from rulefeed.trees.decision import tree
    from rulefeed.tuning.learning import tune_membership

__version__: str
__all__ = [
    "BrokerError",
    "Engine",
    "InputError",
    "LimitError",
    "RulefeedError",
    "SettingsError",
    "StateError",
    "TopicError",
    "advise",
    "compare",
    "history",
    "itemsets",
    "mine",
    "paths",
    "sequences",
    "subscribe",
    "tree",
    "tune_membership",
]

_HOMES = {
    "Engine": "live",
    "advise": "explore.adviser",
    "compare": "timeline",
    "history": "timeline",
    "itemsets": "api",
    "mine": "api",
    "paths": "patterns.clicks",
    "sequences": "patterns.courses",
    "subscribe": "subscription",
    "tree": "trees.decision",
    "tune_membership": "tuning.learning",
}


def _load(name: str) -> object:
    """Import on first use, so that `rulefeed --help` does not wait for Numba and polars."""
    if name == "__version__":
        return import_module("importlib.metadata").version("rulefeed")
    if name not in _HOMES:
        raise AttributeError(f"module 'rulefeed' has no attribute {name!r}")
    return getattr(import_module(f"rulefeed.{_HOMES[name]}"), name)


if not TYPE_CHECKING:  # A type checker that saw it would let any misspelt name pass.
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
