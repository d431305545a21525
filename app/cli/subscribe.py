"""`subscribe`: the current rules, then their changes."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import polars as pl
from cyclopts import Parameter

from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import Output
from rulefeed.cli.parameters import Measures
from rulefeed.cli.showing import say_changes
from rulefeed.cli.terminal import say
from rulefeed.connectors.kafka.options import Connection
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.results import Checkpoint
from rulefeed.engine.rules.measures import measure_names
from rulefeed.live.subscription import subscription
from rulefeed.results.display import counted
from rulefeed.results.filters import Filter
from rulefeed.results.frames import checkpoint_frame
from rulefeed.results.tables import DeltaTable

Batches = Iterable[tuple[DeltaTable, Checkpoint]]


@takes(kafka=Connection, filters=Filter, output=Output)
def subscribe(
    *,
    state: Annotated[Path | None, Parameter(help="Follow this state's own log, with no broker.")] = None,
    topic: Annotated[str | None, Parameter(help="Follow this output topic, on --brokers.")] = None,
    after: Annotated[int | None, Parameter(help="Go on after this seq, with no snapshot. 0 is the whole log.")] = None,
    until_caught_up: Annotated[bool, Parameter(help="Exit at the end of the log.", show_default=False)] = False,
    measures: Measures = None,
    kafka: Named,
    filters: Named,
    output: Named,
) -> None:
    destination = Output(**output).sparing(state)
    if not until_caught_up and (destination.output or destination.format == "json"):
        raise SettingsError("A file or a JSON array needs an end. Add --until-caught-up, or use --format jsonl.")
    columns = measure_names(measures or ())
    with subscription(state, topic, kafka, after, until_caught_up, filters, columns) as batches:
        if destination.is_table and (destination.format or sys.stdout.isatty()):
            _print_lines(batches)
        else:
            destination.write(_frames(batches, columns))


def _frames(batches: Batches, measures: Sequence[str]) -> Iterator[pl.DataFrame]:
    yield DeltaTable([]).with_measures(measures).to_polars()
    for deltas, checkpoint in batches:
        yield deltas.to_polars()
        yield checkpoint_frame(checkpoint)


def _print_lines(batches: Batches) -> None:
    for number, (deltas, checkpoint) in enumerate(batches):
        seq, batch, term = checkpoint.seq, checkpoint.batch, checkpoint.term
        if number and not len(deltas):  # A live service may end dozens of batches a second.
            continue
        say_changes(deltas, measured=True)
        say(f"-- batch {batch} ({term or 'no term'}): {counted(len(deltas), 'delta')}, up to seq {seq}", style="dim")
