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
from rulefeed.cli.terminal import notice, say
from rulefeed.connectors.kafka.options import Connection
from rulefeed.delivery.webhook import Delivery
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.rules.measures import measure_names
from rulefeed.live.subscription import Arrival, Subscription, open_log
from rulefeed.results.display import counted
from rulefeed.results.filters import Filter
from rulefeed.results.frames import checkpoint_frame
from rulefeed.results.tables import DeltaTable


@takes(kafka=Connection, filters=Filter, delivery=Delivery, output=Output)
def subscribe(
    *,
    state: Annotated[Path | None, Parameter(help="Follow this state's own log, with no broker.")] = None,
    topic: Annotated[str | None, Parameter(help="Follow this output topic, on --brokers.")] = None,
    after: Annotated[int | None, Parameter(help="Go on after this seq, with no snapshot. 0 is the whole log.")] = None,
    until_caught_up: Annotated[bool, Parameter(help="Exit at the end of the log.", show_default=False)] = False,
    measures: Measures = None,
    kafka: Named,
    filters: Named,
    delivery: Named,
    output: Named,
) -> None:
    destination, sending = Output(**output).sparing(state, delivery.get("cursor")), Delivery(**delivery)
    if not until_caught_up and (destination.output or destination.format == "json"):
        raise SettingsError("A file or a JSON array needs an end. Add --until-caught-up, or use --format jsonl.")
    if destination.output and sending.cursor:
        raise SettingsError("--output is written at the end, when --cursor has moved on. Redirect --format jsonl.")
    columns = measure_names(measures or ())
    wanted = Subscription(after, until_caught_up, filters, columns, sending)
    with open_log(state, topic, kafka, until_caught_up) as log:
        if sending.webhook and not output:
            for arrival in _telling_of_suspensions(wanted.arrivals(log)):
                if len(arrival.deltas):
                    notice("Delivered %s.", _ending(arrival))
        elif destination.is_table and (destination.format or sys.stdout.isatty()):
            _print_lines(_telling_of_suspensions(wanted.arrivals(log, with_before=True)))
        else:
            destination.write(_frames(_telling_of_suspensions(wanted.arrivals(log)), columns))


def _frames(arrivals: Iterable[Arrival], measures: Sequence[str]) -> Iterator[pl.DataFrame]:
    yield DeltaTable([]).with_measures(measures).to_polars()
    for deltas, checkpoint, _ in arrivals:
        yield deltas.to_polars()
        yield checkpoint_frame(checkpoint)


def _print_lines(arrivals: Iterable[Arrival]) -> None:
    for number, arrival in enumerate(arrivals):
        if number == 0 or len(arrival.deltas):  # A live service may end dozens of batches a second.
            say_changes(arrival.deltas, measured=True, before=arrival.before)
            say(f"-- {_ending(arrival)}", style="dim")


def _ending(arrival: Arrival) -> str:
    deltas, at, _ = arrival
    time = f", at {at.time[:19].replace('T', ' ')} UTC" if at.time else ""
    return f"batch {at.batch} ({at.term or 'no term'}): {counted(len(deltas), 'delta')}, up to seq {at.seq}{time}"


def _telling_of_suspensions(arrivals: Iterable[Arrival]) -> Iterator[Arrival]:
    known: set[str] = set()
    for arrival in arrivals:
        suspended = set(arrival.checkpoint.suspended)
        for view in sorted(suspended - known):
            notice("The view %s is suspended: it has outgrown a limit, and has no rules until it fits.", view)
        for view in sorted(known - suspended):
            notice("The view %s is no longer suspended.", view)
        known = suspended
        yield arrival
