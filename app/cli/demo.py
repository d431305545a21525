"""`demo`: a synthetic campus through `replay`, and if asked, into `serve`."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import polars as pl
from cyclopts import Parameter
from cyclopts.validators import Number

from rulefeed.cli.emptiness import why_empty
from rulefeed.cli.options import Named, Only, takes
from rulefeed.cli.output import Order, Output
from rulefeed.cli.parameters import NewState, Viewing
from rulefeed.cli.replay import delta_frames, summarise
from rulefeed.cli.serve import Listening, served, wait
from rulefeed.cli.showing import show_rules
from rulefeed.cli.terminal import draw, notice, say
from rulefeed.demo.campus import campus, planted
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.findings import fields
from rulefeed.engine.settings import Settings
from rulefeed.live.replay import Batching, Replay
from rulefeed.results.display import bulleted, counted, sentence
from rulefeed.results.exports import save
from rulefeed.results.tables import RuleTable
from rulefeed.web.access import Access

TERM_SECONDS = 4.0
_SHAPE: dict[str, Any] = {"programmes": 6, "terms": 10}
_FINDINGS = 2  # of each kind
_RULES = 3  # of each view, where there are no findings


@takes(settings=(Viewing, Settings), server=Only(Listening, ["port"]), output=Output)
def demo(
    *,
    students: Annotated[int, Parameter(help="The campus's size.", validator=Number(gte=1, lte=10**6))] = 3000,
    seed: Annotated[int, Parameter(help="Another seed gives another campus.", validator=Number(gte=0))] = 0,
    save_records: Annotated[Path | None, Parameter(help="Also save the campus's transcripts to this file.")] = None,
    state: NewState = None,
    serve: Annotated[bool, Parameter(help="Play the campus into the rule explorer, in a browser.")] = False,
    settings: Named,
    server: Named,
    output: Named,
) -> None:
    destination = Output(**output).sparing(state, save_records)
    if serve and output:
        raise SettingsError("--serve shows the rules on a page. Leave out --format and --output.")
    records = campus(students, seed, **_SHAPE, effects=planted(seed, **_SHAPE)).drop("programme")
    settings = {"attributes": "first_gen"} | settings
    if save_records:
        save([records], save_records)
        notice(f"Wrote {counted(len(records), 'row')} to {save_records}.")
    batching = Batching(batch_size=max(1000, students // 3))
    if serve:
        _play(lambda path: Replay(records, path, batching, **settings), state, Listening(**server).access())
        return
    history = Replay(records, state, batching, **settings)
    notice(
        f"A synthetic campus: {counted(students, 'student')} and {counted(len(records), 'result')}, "
        f"arriving {batching.batch_size:,} at a time. The rules are exact after every batch.\n"
    )
    if not destination.is_table:
        destination.write(delta_frames(history, destination))
        return
    with history.open() as engine:
        summarise(history, engine)
        if fields.NAME in engine.views:
            _show_findings(engine.rules(fields.NAME))
        else:
            show_rules(engine.rules(), {}, Order(), destination, rows=_RULES)
    say("With your own records, use a new state: rulefeed replay your-export.csv --state yours.db")


def _show_findings(findings: RuleTable) -> None:
    """The largest of each kind."""
    say("Where more students than expected had a D, an F or a withdrawal (DFW)", style="bold")
    kinds = findings.to_polars().filter(pl.int_range(pl.len()).over("kind") < _FINDINGS)
    for finding in kinds.iter_rows(named=True):
        draw(bulleted(sentence(finding)))
    if len(findings):
        say(f"Those are {len(kinds):,} of {counted(len(findings), 'finding')}.", style="dim")
    else:
        say(f"Nowhere: {why_empty(findings.summaries[0], 'finding')}")
    say()


def _play(replay_into: Callable[[Path], Replay], state: Path | None, access: Access) -> None:
    """Serve a state, or a passing one, while a replay fills it and rests after each term."""
    with (
        TemporaryDirectory() as folder,
        (history := replay_into(path := state or Path(folder, "demo.db"))).open() as engine,
        served(path, access),
    ):
        for step in history.steps(engine):
            if step.ends_term:
                notice(f"{step.term}: {counted(engine.stats()['rules'], 'rule')}")
                time.sleep(TERM_SECONDS)
        notice("That was the last term. The page stays up.")
        wait()
