"""`replay`: history through the engine, shown as deltas or as a summary of each term."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import polars as pl

from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import Output
from rulefeed.cli.parameters import Files, Measures, NewState, Viewing
from rulefeed.cli.showing import announce, describe_views, say_changes
from rulefeed.cli.terminal import progress, say
from rulefeed.connectors.reading import Reading
from rulefeed.engine.findings import fields
from rulefeed.engine.records.changes import Changes
from rulefeed.engine.rules.measures import measure_names
from rulefeed.engine.settings import Settings
from rulefeed.live.engine import Engine
from rulefeed.live.replay import RARE_TERM, Batching, Replay, Step, by_term
from rulefeed.results.display import counted
from rulefeed.results.tables import BY_EXCESS, DeltaTable

_LINE = "{:<{width}} {:>9} {:>8} {:>8} {:>8} {:>8} {:>8} {:>8}"
_NEW_SETTINGS = "(settings)"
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
        history = Replay(files, state, how := Batching(**batching), **settings, **reading)
    if how.dry_run:
        changes = history.rehearse()
        announce(f"Dry run: {_told(changes)} Nothing was changed.", destination)
        if history.doubt:
            announce(f"{history.doubt} It will be refused without --force.", destination)
        _warn_of_outdated(changes, "would be")
        if not destination.is_table:
            destination.write([pl.DataFrame([changes._asdict()])])
        return
    if not destination.is_table:
        destination.write(delta_frames(history, destination, columns))
    else:
        with history.open() as engine:
            summarise(history, engine)
            describe_views(engine.rules(), destination)
    announce(_told(history.changes), destination)
    _warn_of_outdated(history.changes, "was" if history.changes.outdated == 1 else "were")
    if state and destination.is_table:
        say(f"To read them: rulefeed rules --state {state}", style="dim")


def delta_frames(history: Replay, output: Output, measures: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
    """The state is opened only once the output is, so that a bad --output changes nothing."""
    with history.open() as engine:
        steps = history.steps(engine)
        yield engine.opening.with_measures(measures).to_polars()
        for step in _tracked(steps, history.remaining(engine), shown=bool(output.output) or not sys.stdout.isatty()):
            yield step.deltas.with_measures(measures).to_polars()
        describe_views(engine.rules(), output)


def summarise(history: Replay, engine: Engine) -> None:
    """Print a line for each term, and its most notable changes."""
    steps, width = history.steps(engine), max(map(len, [_NEW_SETTINGS, *history.terms]))
    headings = "Term", "Events", "Added", "Changed", "Removed", "Rules", "Rescans", "Seconds"
    say(_LINE.format(*headings, width=width), style="bold")
    opening = [Step(_NEW_SETTINGS, 0, engine.opening, 0, True)] if len(engine.opening) else []
    rescans, has_rare_terms = engine.stats()["rescans"], False
    for step in chain(opening, by_term(_tracked(steps, history.remaining(engine)))):
        stats = engine.stats()
        ops = step.deltas.tally().values()
        numbers = (f"{number:,}" for number in (step.events, *ops, stats["rules"], stats["rescans"] - rescans))
        say(_LINE.format(step.term, *numbers, f"{step.seconds:.2f}", width=width))
        for deltas in filter(None, _notable(step.deltas, engine.views)):
            say_changes(deltas, indent="  ")
        rescans, has_rare_terms = stats["rescans"], has_rare_terms or step.term == RARE_TERM
    if has_rare_terms:
        least = counted(engine.settings.min_count, "student")
        say(f"A term that fewer than {least} hold is not named: it could be an id in the wrong column.", style="dim")
    say()


def _told(changes: Changes) -> str:
    return f"{counted(changes.added, 'attempt')} added, {changes.regraded:,} regraded, {changes.removed:,} removed."


def _warn_of_outdated(changes: Changes, verb: str) -> None:
    if changes.outdated:
        events = counted(changes.outdated, "event")
        logging.getLogger("rulefeed").warning(f"{events} {verb} ignored as older than what the records hold.")


def _tracked(steps: Iterable[Step], events: int, shown: bool = True) -> Iterator[Step]:
    with progress("Replaying", events, shown=shown) as advance:
        for step in steps:
            advance(step.events)
            yield step


def _notable(deltas: DeltaTable, views: Sequence[str]) -> Iterable[DeltaTable]:
    """The largest new findings.

    Without any, the surest new rise in risk, the strongest new rule of each other view, and the strongest that went.
    """
    if findings := deltas.filter(view=fields.NAME, op="added").top(2, BY_EXCESS):
        return [findings]
    added = deltas.filter(op="added")
    risk = added.filter(view="outcomes").filter(risks=True).top(1, SUREST)
    others = (added.filter(view=view).top(1, "leverage") for view in views if view != "outcomes" or not risk)
    return [risk, *others, deltas.filter(op="removed").top(1, "leverage")]
