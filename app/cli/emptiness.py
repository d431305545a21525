"""Why a view gave no rules or itemsets, and which setting would give some."""

from rulefeed.engine.findings import fields
from rulefeed.engine.results import Op, Summary
from rulefeed.engine.views import VIEWS
from rulefeed.results.display import counted

_FEW_DFW = 1000  # With fewer, the want of evidence is the likely reason why nothing is significant.


def why_empty(summary: Summary, noun: str) -> str:
    thresholds, settings = summary.thresholds, summary.thresholds.settings
    forward = VIEWS[summary.view].forward
    if summary.view == fields.NAME and summary.emptied_by != Op.SETTINGS:
        return _why_no_findings(summary)
    if not summary.total:
        return f"no record counts in this view, so nothing reaches --min-count {settings.min_count}."
    if thresholds.length == 1 and noun == "rule":
        return "a rule has two items at least. Raise --max-length."
    # In a view that looks forward, each rule has a total of its own, and fails on support apart from the others.
    own_support = f"--min-support {float(thresholds.support):g}" * (forward and thresholds.support > 0)
    match summary.emptied_by:
        case Op.SUPPORT | Op.CONFIDENCE if forward:
            limits = [f"--min-count {settings.min_count}", f"--min-confidence {float(thresholds.confidence):g}"]
            limits += [own_support] if own_support else []
            return (
                f"nothing in an earlier term leads to anything in a later one at {' with '.join(limits)}. "
                "The records need two terms at least; if they have them, lower one of these."
            )
        case Op.IMPROVEMENT if own_support:
            return f"none passes both {own_support} and --min-improvement {settings.min_improvement:g}. Lower one."
        case Op.SETTINGS if noun == "itemset":
            return f"each is longer than --max-length {thresholds.length}. Raise it, or leave it out."
        case Op.SETTINGS:
            return "each has an item that --antecedents or --consequents does not allow. Allow more."
        case Op.CONFIDENCE:
            return f"none reaches --min-confidence {float(thresholds.confidence):g}. Lower it."
        case Op.IMPROVEMENT:
            least = settings.min_improvement
            return f"none beats its simpler rules by --min-improvement {least:g}. Lower it, or use --all-rules."
        case Op.INTEREST:
            return f"a rule a level up predicts each, at --min-interest {settings.min_interest:g}. Lower it."
        case Op.REGION:
            return "each has a region that is not its course's strongest. Use --regions all."
        case Op.SIGNIFICANCE:
            return f"chance could explain each, at --alpha {settings.alpha:g}. To see them, use --alpha 1."
    binding = f"--min-count {settings.min_count}"
    if summary.large > settings.min_count:
        binding = f"--min-support {float(thresholds.support):g}"
    return f"none is held by {counted(summary.large, 'student')}, as {binding} asks. Lower it."


def _why_no_findings(summary: Summary) -> str:
    settings, dfw = summary.thresholds.settings, summary.dfw or 0
    if not summary.total:
        return "they need results with terms, and no course in these records has a graded term."
    if not dfw:
        return "nobody has a D, an F or a withdrawal (DFW) in these records."
    only = f"only {counted(dfw, 'DFW')} in these records"
    match summary.emptied_by:
        case Op.SIGNIFICANCE:
            why = f"chance could explain every difference from similar students, at --alpha {settings.alpha:g}."
            return f"{only}, and {why}" if dfw < _FEW_DFW else why
        case Op.IMPROVEMENT:
            return f"no difference from similar students reaches --min-improvement {settings.min_improvement:g}."
        case Op.CONFIDENCE:
            return f"no DFW rate reaches --min-confidence {float(summary.thresholds.confidence):g}. Lower it."
    return f"{only}, and no group of a course's takers has --min-count {settings.min_count} of them."
