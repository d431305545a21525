"""Association rules over registrars' events, exact after every batch."""

from importlib import import_module
from typing import TYPE_CHECKING

from rulefeed.engine.errors import (
    BrokerError,
    DeliveryError,
    InputError,
    LimitError,
    RulefeedError,
    SettingsError,
    StateError,
    TopicError,
)

if TYPE_CHECKING:
    from rulefeed.advising.adviser import advise
    from rulefeed.advising.alerts import alerts
    from rulefeed.advising.backtest import backtest
    from rulefeed.advising.courses import courses
    from rulefeed.analyses.patterns.clicks import paths
    from rulefeed.analyses.patterns.courses import sequences
    from rulefeed.analyses.trees.decision import tree
    from rulefeed.analyses.tuning.learning import tune_membership
    from rulefeed.api.mining import itemsets, mine
    from rulefeed.api.stored import rules
    from rulefeed.delivery.digest import digest
    from rulefeed.exporting import export
    from rulefeed.live.engine import Engine
    from rulefeed.live.subscription import subscribe
    from rulefeed.timeline.history import compare, history

__version__: str
__all__ = [
    "BrokerError",
    "DeliveryError",
    "Engine",
    "InputError",
    "LimitError",
    "RulefeedError",
    "SettingsError",
    "StateError",
    "TopicError",
    "advise",
    "alerts",
    "backtest",
    "compare",
    "courses",
    "digest",
    "export",
    "history",
    "itemsets",
    "mine",
    "paths",
    "rules",
    "sequences",
    "subscribe",
    "tree",
    "tune_membership",
]

_HOMES = {
    "Engine": "live.engine",
    "advise": "advising.adviser",
    "alerts": "advising.alerts",
    "backtest": "advising.backtest",
    "compare": "timeline.history",
    "courses": "advising.courses",
    "export": "exporting",
    "digest": "delivery.digest",
    "history": "timeline.history",
    "itemsets": "api.mining",
    "mine": "api.mining",
    "paths": "analyses.patterns.clicks",
    "rules": "api.stored",
    "sequences": "analyses.patterns.courses",
    "subscribe": "live.subscription",
    "tree": "analyses.trees.decision",
    "tune_membership": "analyses.tuning.learning",
}
_LASTING = ("Engine", "subscribe")  # They outlast a call, so they refuse a forked process themselves.


def _load(name: str) -> object:
    """Import on first use, so that `rulefeed --help` does not wait for Numba and polars."""
    if name == "__version__":
        return import_module("importlib.metadata").version("rulefeed")
    if name not in _HOMES:
        raise AttributeError(f"module 'rulefeed' has no attribute {name!r}")
    found = getattr(import_module(f"rulefeed.{_HOMES[name]}"), name)
    if name not in _LASTING:
        found = import_module("rulefeed.results.forks").fork_safe(found)
        found.__module__ = __name__  # Pickle finds it here.
    return globals().setdefault(name, found)


if not TYPE_CHECKING:  # A type checker that saw it would let any misspelt name pass.
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
