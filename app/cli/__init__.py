"""The command line. A new command is a function in this folder, listed in `COMMANDS`."""

import atexit
import gc
import os
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from cyclopts import App, CycloptsError, Parameter

import rulefeed
from rulefeed.cli import terminal
from rulefeed.engine.errors import RulefeedError

# Module and function, summary, example. A module is imported only when its command runs.
COMMANDS = [
    ("demo:demo", "Replay a synthetic campus, and watch its rules change term by term.", "demo"),
    ("inspect:inspect", "Show how files are understood, and change nothing.", "inspect records.csv"),
    ("mine:mine", "Mine rules from files, with no state.", "mine records.csv --view grades --course MATH101"),
    ("mine:itemsets", "Mine the large itemsets of one view.", "itemsets records.csv --min-count 50"),
    ("replay:replay", "Feed history through the engine, into a state.", "replay records.csv --state campus.db"),
    ("stored:rules", "Show a state's current rules.", "rules --state campus.db --sort confidence --top 20"),
    ("stored:verify", "Check a state's rules against a mine from scratch.", "verify --state campus.db"),
    (
        "run:run",
        "The live service: events from Kafka in, deltas out, exactly once.",
        "run --brokers localhost:9092 --topics enrolments,grades --output-topic rules --state campus.db",
    ),
    ("feed:feed", "Publish files to Kafka as events.", "feed records.csv --brokers localhost:9092 --topic grades"),
    ("subscribe:subscribe", "Print the current rules, then follow their changes.", "subscribe --state campus.db"),
    ("digest:digest", "Say what has changed in the findings, on one screen.", "digest --state campus.db --since 7d"),
    ("serve:serve", "Explore a state's rules in a browser, live, or through a JSON API.", "serve --state campus.db"),
    ("advise:advise", "Suggest courses, with their risks.", "advise --state campus.db --taken MATH101=B,CS101=A"),
    ("alerts:alerts", "List the enrolments with the highest risk of DFW.", "alerts --state campus.db --top 20"),
    ("backtest:backtest", "Check how well the risks foretold the last terms.", "backtest --state campus.db"),
    ("courses:courses", "Show the bottlenecks: the courses that lose the most students.", "courses --state campus.db"),
    ("network:network", "Show which courses share their students.", "network --state campus.db --output campus.svg"),
    ("report:report", "Write one HTML file to send on.", "report --state campus.db --output report.html"),
    (
        "export:export",
        "Write a state's results to flat tables in a SQL database.",
        "export --state campus.db --database sqlite:///results.db",
    ),
    ("history:history", "Show one rule term by term, or compare two terms.", "history --state campus.db"),
    ("sequences:sequences", "Mine course paths across terms.", "sequences records.csv --min-count 50"),
    ("paths:paths", "Mine click paths in a web or learning-platform log.", "paths access.log"),
    ("tree:tree", "Grow a decision tree for one outcome.", "tree records.csv --target PHYS201"),
    (
        "membership:tune_membership",
        "Learn membership functions for the fuzzy view.",
        "tune-membership scores.csv --scale percent --output membership.json",
    ),
]
_ENDLESS = ("serve", "subscribe")  # `run` is too, but sets the garbage collector itself.
_WITHOUT_SCIPY = ("demo", "itemsets", "mine", "paths", "replay", "run", "sequences", "verify")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit code: 2 for anything that the user can mend."""
    atexit.register(gc.freeze)  # Collecting Numba's objects on the way out takes longer than a small command.
    try:
        with terminal.notices(), _started_quickly(next(iter(sys.argv[1:] if arguments is None else arguments), "")):
            code: int | None = application()(arguments)
            sys.stdout.flush()
        return code or 0
    except (RulefeedError, CycloptsError) as error:
        terminal.complain(str(error))
    except MemoryError:
        terminal.complain("Out of memory. Raise --min-count or --min-support, or lower --max-length.")
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        _discard_output()
        if isinstance(error, BrokenPipeError):
            return 141
        terminal.complain(f"Cannot read or write: {error}. Check the free space and the permissions.")
    return 2


def application() -> App:
    """Every command, with its help."""
    app = App(
        name="rulefeed",
        help="Association rules over registrars' events, exact after every batch.",
        help_epilogue="Start with `rulefeed demo`. Each command has its own --help.",
        help_format="plaintext",
        version=lambda: rulefeed.__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        exit_on_error=False,
        print_error=False,
        suppress_keyboard_interrupt=False,
    )
    for place, (target, summary, example) in enumerate(COMMANDS):
        app.command(f"rulefeed.cli.{target}", help=summary, help_epilogue=_shown(example), sort_key=place)
    app.command(
        "rulefeed.cli.completion:completion",
        name="--completion",
        help="Print a script for tab completion in bash, zsh or fish.",
        help_epilogue=_shown("--completion bash > ~/.rulefeed.bash") + "\n\nThen source that file in ~/.bashrc.",
    )
    return app


@contextmanager
def _started_quickly(command: str) -> Iterator[None]:
    """Spare a command a third of a second in which its libraries would load.

    They make half a million lasting objects, which the garbage collector would look through again and again. And Numba
    imports SciPy's linear algebra if it can, which no kernel uses.
    """
    with ExitStack() as undo:
        if command not in _ENDLESS:
            undo.callback(gc.set_threshold, *gc.get_threshold())
            undo.callback(gc.unfreeze)
            undo.callback(gc.freeze)  # With the thaw, this makes all objects old, so that no collection is due at once.
            gc.set_threshold(1_000_000)
        if command in _WITHOUT_SCIPY and "scipy" not in sys.modules:
            undo.callback(sys.modules.pop, "scipy")
            sys.modules["scipy"] = None  # type: ignore[assignment]  # Importing it now fails.
        yield


def _shown(example: str) -> str:
    """An example that can be pasted from a terminal of 80 columns, where help would break it anywhere."""
    return "Example: rulefeed " + " \\\n    ".join(textwrap.wrap(example, 60, break_on_hyphens=False))


def _discard_output() -> None:
    """Python would otherwise try again, as it exits, to write what standard output has just refused."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
