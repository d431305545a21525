"""`replay` and `demo`: history through the engine, shown as deltas or as a summary of each term."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated

import polars as pl
from cyclopts import Parameter
from cyclopts.validators import Number

from rulefeed import api
from rulefeed.campus import campus
from rulefeed.cli.options import Files, Named, Viewing, takes
from rulefeed.cli.output import Measures, Order, Output, describe_views, print_rows, say_changes, show_rules
from rulefeed.cli.serve import Port, play
from rulefeed.cli.terminal import notice, progress, say
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.rules.measures import measure_names
from rulefeed.engine.settings import Settings
from rulefeed.live import Engine
from rulefeed.replay import Batching, Replay, Step, by_term
from rulefeed.results.display import counted
from rulefeed.results.exports import save
from rulefeed.results.tables import DeltaTable, RuleTable
from rulefeed.web.access import Access

NewState = Annotated[
    Path | None, Parameter(help="The state: a SQLite file, made if it is missing. Default: keep nothing.")
]
_LINE = "{:<{width}} {:>9} {:>8} {:>8} {:>8} {:>8} {:>8} {:>8}"
_NO_TERM, _NEW_SETTINGS = "(no term)", "(settings)"
_SUREST = "confidence_low"  # The highest risk that the counts vouch for. Lift would favour tiny counts.
_DEMO_ROWS = 5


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
        destination.write(_deltas(history, destination, columns))
        return
    with history.open() as engine:
        _summarise(history, engine)
        describe_views(engine.rules(), destination)
    if state:
        say(f"To read them: rulefeed rules --state {state}", style="dim")


@takes(settings=(Viewing, Settings), output=Output)
def demo(
    *,
    students: Annotated[int, Parameter(help="The campus's size.", validator=Number(gte=1, lte=10**6))] = 3000,
    seed: Annotated[int, Parameter(help="Another seed gives another campus.", validator=Number(gte=0))] = 0,
    save_records: Annotated[Path | None, Parameter(help="Also save the campus's transcripts to this file.")] = None,
    state: NewState = None,
    serve: Annotated[bool, Parameter(help="Play the campus into the rule explorer, in a browser.")] = False,
    port: Port = Access.port,
    settings: Named,
    output: Named,
) -> None:
    destination = Output(**output).sparing(state, save_records)
    if serve and output:
        raise SettingsError("--serve shows the rules on a page. Leave out --format and --output.")
    records = campus(students, seed, programmes=6, terms=10).drop("programme")
    if save_records:
        save([records], save_records)
    batching = Batching(batch_size=max(1000, students // 3))
    if serve:
        play(lambda path: Replay(records, path, batching, **settings), state, port)
        return
    history = Replay(records, state, batching, **settings)
    notice(
        f"A synthetic campus: {counted(students, 'student')} and {counted(len(records), 'result')}, "
        f"arriving {batching.batch_size:,} at a time. The rules are exact after every batch.\n"
    )
    if not destination.is_table:
        destination.write(_deltas(history, destination))
        return
    with history.open() as engine:
        if "outcomes" in engine.views:
            _show_risks(api.mine(records, view="outcomes", **asdict(engine.settings)))
        _summarise(history, engine)
        show_rules(engine.rules(), {}, Order(), destination, rows=_DEMO_ROWS)
    say("The base rate is the share who hold the Then: of the course's takers in outcomes, and else of all students.")
    say("With your own records: rulefeed replay records.csv --state campus.db")


def _show_risks(rules: RuleTable) -> None:
    if risks := rules.filter(risks=True):
        say("What raises the risk of a D, an F or a withdrawal (DFW) in a later course", style="bold")
        say("Confidence is the risk after the If. The base rate is the risk among all who take the course.")
        surest = risks.top(_DEMO_ROWS, _SUREST)
        print_rows(RuleTable(surest.parts), len(surest))
        say("How the rules came and went, term by term", style="bold")


def _deltas(history: Replay, output: Output, measures: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
    """The state is opened only once the output is, so that a bad --output changes nothing."""
    with history.open() as engine:
        yield engine.opening.with_measures(measures).to_polars()
        for step in _tracked(history, engine, shown=bool(output.output) or not sys.stdout.isatty()):
            yield step.deltas.with_measures(measures).to_polars()
        describe_views(engine.rules(), output)


def _summarise(history: Replay, engine: Engine) -> None:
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
    risk = added.filter(view="outcomes").filter(risks=True).top(1, _SUREST)
    others = (added.filter(view=view).top(1, "leverage") for view in views if view != "outcomes" or not risk)
    return [risk, *others, deltas.filter(op="removed").top(1, "leverage")]
