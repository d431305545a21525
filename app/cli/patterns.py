"""The patterns of `sequences` and `paths` on the screen."""

import math

from rulefeed.analyses.patterns.table import PathTable, SequenceTable
from rulefeed.cli.output import SCREEN_ROWS, Order, Output
from rulefeed.cli.showing import announce, print_rows
from rulefeed.cli.terminal import notice, say
from rulefeed.results.display import amount, counted


def show_patterns(found: SequenceTable, order: Order, output: Output) -> None:
    basis, kind = found.basis, found.shape.kind
    large = float(basis.large) if found.is_fuzzy else math.ceil(basis.large)
    limits = [f"count at least {amount(large)}", f"max length {basis.length or 'unlimited'}"]
    limits += [f"max gap {basis.gap}"] * (basis.gap > 0 and not isinstance(found, PathTable))
    noun = found.noun if kind == "all" else f"{kind} {found.noun}"
    announce(f"{counted(len(found), noun)} among {counted(basis.total, basis.unit)} ({', '.join(limits)})", output)
    if not len(found):
        notice(f"No {noun}s: {_why_empty(found)}")
    if output.is_table:
        rows = order.top or SCREEN_ROWS
        longer = found.longer(2)
        # Single steps are the commonest of all, and would fill the screen without showing any order.
        if len(found) > rows and 0 < len(longer) < len(found):
            say(f"The commonest of the {len(longer):,} with two steps or more:")
        print_rows((longer if len(found) > rows and len(longer) else found)[:rows], len(found))
    output.export(found[: order.top] if order.top else found)


def _why_empty(found: SequenceTable) -> str:
    basis = found.basis
    if found.found:
        return f"none of the {found.found:,} found passes the filters. Lower --min-steps, or name other courses."
    if not basis.total:
        return f"the input has no {basis.unit}s to count, so nothing reaches --min-count {basis.min_count:g}."
    if basis.min_support * basis.total > basis.min_count:
        return f"none reaches --min-support {basis.min_support:g}. Lower it."
    return f"none reaches --min-count {basis.min_count:g}. Lower it."
