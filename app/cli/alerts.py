"""`alerts`: who is enrolled in a course that is likely to go badly."""

from rulefeed.advising import alerts as alerting
from rulefeed.advising.reasons import ASSOCIATIONS
from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import SCREEN_ROWS, Output
from rulefeed.cli.parameters import State
from rulefeed.cli.showing import announce
from rulefeed.cli.terminal import notice, progress, say
from rulefeed.results.display import counted, percent


@takes(alerts=(alerting.Alerting, alerting.Choosing), output=Output)
def alerts(*, state: State, alerts: Named, output: Named) -> None:
    destination = Output(**output).sparing(state)
    with progress("Ranking"):
        found = alerting.alerts(state, **alerts)
    if not found.considered:
        notice(
            "No alerts: no enrolment is waiting for its grade. Alerts come from rows or events that have no grade yet."
        )
    elif not len(found):
        enrolments, least = counted(found.considered, "enrolment"), percent(found.least)
        notice(f"No alerts: of {enrolments}, none has a risk of {least} (--min-risk). --top 20 shows the highest.")
    else:
        cut = f", of {found.reaching:,} that reach {percent(found.least)}" * bool(
            found.least and found.reaching > len(found)
        )
        announce(
            f"The highest risks of DFW: {len(found):,}{cut}, among {counted(found.considered, 'enrolment')}",
            destination,
        )
    if destination.is_table and len(found):
        for row in (shown := found[: alerts.get("top") or SCREEN_ROWS]):
            say(
                f"{percent(row.risk):>5}  {row.student} in {row.course}{f', {row.term}' * bool(row.term)}", style="bold"
            )
            say(*(f"       {reason}" for reason in row.reasons))
        if left_out := len(found) - len(shown):
            say(f"{left_out:,} more not shown. --top N shows more, and --output FILE writes all.", style="dim")
        say(ASSOCIATIONS, style="dim")
    destination.export(found)
