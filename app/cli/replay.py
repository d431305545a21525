"""`replay`: history through the engine, shown as deltas or as a summary of each term."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import polars as pl

from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import Output
from rulefeed.cli.parameters import Files, Measures, NewState, Viewing
from rulefeed.cli.showing import describe_views, say_changes
from rulefeed.cli.terminal import progress, say
from rulefeed.connectors.reading import Reading
from rulefeed.engine.rules.measures import measure_names
from rulefeed.engine.settings import Settings
from rulefeed.live.engine import Engine
from rulefeed.live.replay import Batching, Replay, Step, by_term
from rulefeed.results.tables import DeltaTable

_LINE = "{:<{width}} {:>9} {:>8} {:>8} {:>8} {:>8} {:>8} {:>8}"
_NO_TERM, _NEW_SETTINGS = "(no term)", "(settings)"
SUREST = "confidence_low"  # The highest risk that the counts vouch for. Lift would favour tiny counts.


@takes(batching=Batching, settings=(Viewing, Settings), reading=Reading, output=Output)
def replay(
    files: Files,
    /,
    *,
    state: NewState = None,
    measures: Measures = None,
    batching: Named,
    settings: Named,
    reading: Named,
    output: Named,
) -> None:
    destination, columns = Output(**output).sparing(*files, state), measure_names(measures or ())
    with progress("Reading"):
        history = Replay(files, state, Batching(**batching), **settings, **reading)
    if not destination.is_table:
        destination.write(delta_frames(history, destination, columns))
        return
    with history.open() as engine:
        summarise(history, engine)
        describe_views(engine.rules(), destination)
    if state:
        say(f"To read them: rulefeed rules --state {state}", style="dim")


def delta_frames(history: Replay, output: Output, measures: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
    """The state is opened only once the output is, so that a bad --output changes nothing."""
    with history.open() as engine:
        yield engine.opening.with_measures(measures).to_polars()
        for step in _tracked(history, engine, shown=bool(output.output) or not sys.stdout.isatty()):
            yield step.deltas.with_measures(measures).to_polars()
        describe_views(engine.rules(), output)


def summarise(history: Replay, engine: Engine) -> None:
    """Print a line for each term, and its most notable changes."""
    width = max(map(len, [_NEW_SETTINGS, *history.terms]))
    headings = "Term", "Events", "Added", "Changed", "Removed", "Rules", "Rescans", "Seconds"
    say(_LINE.format(*headings, width=width), style="bold")
    opening = [Step(_NEW_SETTINGS, 0, engine.opening, 0, True)] if len(engine.opening) else []
    rescans = engine.stats()["rescans"]
    for step in chain(opening, by_term(_tracked(history, engine))):
        stats = engine.stats()
        ops = step.deltas.tally().values()
        numbers = (f"{number:,}" for number in (step.events, *ops, stats["rules"], stats["rescans"] - rescans))
        say(_LINE.format(step.term or _NO_TERM, *numbers, f"{step.seconds:.2f}", width=width))
        for deltas in filter(None, _notable(step.deltas, engine.views)):
            say_changes(deltas, indent="  ")
        rescans = stats["rescans"]
    say()


def _tracked(history: Replay, engine: Engine, shown: bool = True) -> Iterator[Step]:
    with progress("Replaying", history.remaining(engine), shown=shown) as advance:
        for step in history.steps(engine):
            advance(step.events)
            yield step


def _notable(deltas: DeltaTable, views: Sequence[str]) -> Iterable[DeltaTable]:
    """The surest new rise in risk, the strongest new rule of each other view, and the strongest that went."""
    added = deltas.filter(op="added")
    risk = added.filter(view="outcomes").filter(risks=True).top(1, SUREST)
    others = (added.filter(view=view).top(1, "leverage") for view in views if view != "outcomes" or not risk)
    return [risk, *others, deltas.filter(op="removed").top(1, "leverage")]
