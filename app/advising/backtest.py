"""How well the risks foretold a state's last terms, each made from the terms before it alone."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rulefeed.advising.alerts import TOP
from rulefeed.advising.catalogue import Catalogue, Sums
from rulefeed.advising.risks import Forecaster, Prospects
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.findings.scratch import Findings
from rulefeed.engine.lists import entries
from rulefeed.engine.options import Options, option, refuse_others
from rulefeed.engine.records.attempts import FIRST_TAKEN, NONE, Attempts, AttemptTable
from rulefeed.engine.records.window import Window
from rulefeed.engine.summaries.standing import STRATA
from rulefeed.engine.summaries.tables import is_complete
from rulefeed.engine.summaries.tally import joined_key
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.results import display, exports, pictures
from rulefeed.results.tables import Ordered
from rulefeed.state.reader import Reader

_METHODS = {"risk": "", "course_rate": "base_"}  # a column of forecasts, and what its figures' names start with
_TENTHS = pl.List(pl.Struct({"risk": pl.Float64, "dfw_rate": pl.Float64}))
_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(["term", "attribute", "value"], pl.String),
    **dict.fromkeys(["attempts", "dfw"], pl.Int64),
    **dict.fromkeys(
        ["dfw_rate", "mean_risk", "auc", "base_auc", "calibration_error", "base_calibration_error"], pl.Float64
    ),
    "alerts": pl.Int64,
    **dict.fromkeys(["precision", "base_precision", "recall", "false_alarm_rate"], pl.Float64),
    "calibration": _TENTHS,
}


@dataclass(frozen=True)
class Trial(Options):
    one_off = True

    last: int = option(3, "How many of the last graded terms to foretell.", least=1)
    top: int = option(TOP, "The number of alerts a term at which precision is measured.", least=1)
    by: tuple[str, ...] = option((), "Also for each value of this attribute. Default: the state's attributes.")


class Backtest(Ordered):
    """A row for each term, earliest first, followed by one for each value of an attribute in that term."""

    noun = "row"

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        def shown(name: str, form: str) -> Any:
            return lambda row: "-" if row[name] is None else format(row[name], form)

        return {
            "Term": lambda row: display.printable(
                f"  {row['attribute']}={row['value']}" if row["attribute"] else row["term"]
            ),
            "Results": shown("attempts", ","),
            "DFW": shown("dfw_rate", ".1%"),
            "Mean risk": shown("mean_risk", ".1%"),
            "AUC": shown("auc", ".3f"),
            "(course)": shown("base_auc", ".3f"),
            "Worst tenth": lambda row: "-" if (off := row["calibration_error"]) is None else f"{100 * off:.1f} off",
            "Alerts": shown("alerts", ","),
            "Right": shown("precision", ".0%"),
            "(by course)": shown("base_precision", ".0%"),
        }

    def shaped_for(self, format: str) -> pl.DataFrame:
        return self.to_polars().drop("calibration") if format in exports.SPREADSHEETS else self.to_polars()

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw each term's calibration, and its AUC beside that of the course's rate, to a .png, .svg or .pdf file."""
        pictures.check(path)
        from matplotlib.figure import Figure
        from matplotlib.ticker import PercentFormatter

        figure = Figure(figsize=(11, max(4.5, 1.5 + 0.3 * len(self))), layout="constrained")
        left, right = figure.subplots(1, 2)
        for term, tenths in self._rows.filter(pl.col("attribute").is_null()).select("term", "calibration").iter_rows():
            points = np.array([list(tenth.values()) for tenth in tenths]).reshape(-1, 2)
            left.plot(*points.T, "o-", markersize=4, label=term.replace("$", r"\$"))
        left.axline((0, 0), slope=1, color="dimgrey", linestyle="--", linewidth=1)
        left.set(title="Each tenth of the risks against what happened", xlabel="Risk", ylabel="Had DFW")
        left.legend(frameon=False)
        for axis in (left.xaxis, left.yaxis):
            axis.set_major_formatter(PercentFormatter(1, decimals=0))
        places, label = np.arange(len(self)), self.cells(self._rows)["Term"]
        right.plot(self._rows["auc"], places, "o", label="Risk")
        right.plot(self._rows["base_auc"], places, "s", color="dimgrey", markersize=4, label="The course's rate alone")
        right.set_yticks(places, list(map(label, self._rows.iter_rows(named=True))), parse_math=False)
        right.set(title="AUC: 0.5 is chance, and 1 is perfect", xlim=(0.45, 1), ylim=(len(self) - 0.5, -1.2))
        right.legend(frameon=False, loc="upper center", ncols=2)
        for axes in (left, right):
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.3)
        pictures.save(figure, path)


def backtest(state: str | os.PathLike[str], **options: Any) -> Backtest:
    """The AUC, the calibration and the precision of risks in the `last` graded terms, beside the course's rate alone.

    `top` is the number of alerts a term, and `by` names attributes. A figure that rests on fewer than the state's
    `min_count` students is null.
    """
    trial = Trial.taken(options)
    refuse_others(options, (), "A backtest has")
    with Reader(state) as reader, reader.transaction():
        catalogue, records = Catalogue(reader.current()), reader.transcripts()
    if len(catalogue.graded_terms) < 2:
        raise SettingsError(
            "A backtest needs two graded terms at least, in a known order. Replay more into this state."
        )
    attributes = trial.by or catalogue.attributes
    if unknown := set(attributes) - set(catalogue.attributes):
        raise SettingsError(f"This state has no attribute {min(unknown)!r}. Replay its records with `attributes`.")
    table, rows = AttemptTable(catalogue.settings, records, graded=False), []
    everyone = table.everyone()
    for term in catalogue.graded_terms[1:][-trial.last :]:
        frame = foretold(table, everyone, term, catalogue)
        for groups in [None, *attributes]:
            rows += [
                {"term": catalogue.term_names[term], **row}
                for row in _scores(frame, groups, trial.top, catalogue.least)
            ]
    return Backtest(pl.DataFrame(rows, _SCHEMA))


def foretold(table: AttemptTable, everyone: Attempts, term: int, now: Catalogue) -> pl.DataFrame:
    """A row for each result in a term's complete offerings: `risk`, `course_rate`, `dfw`, and its student's attributes.

    The model and the findings are those of the earlier terms. Of the term itself, only who took what is read.
    """
    rank = table.ranks[term]
    before = everyone.where((everyone.rank != NONE) & (everyone.rank < rank))
    forecaster = Forecaster(_Earlier(now, term, before), Findings(table, before, Vocabulary()).mined()[0])
    del before

    course, terms, columns = now.offerings
    complete = joined_key(course, terms)[is_complete(columns["pending"], columns["marked"])]
    rows = np.flatnonzero((everyone.term == term) & (everyone.band != NONE))
    rows = rows[np.isin(joined_key(everyone.course[rows], term), complete)]
    student = (np.searchsorted(everyone.starts, rows, "right") - 1).astype(np.int32)
    students, places = np.unique(student, return_inverse=True)
    prospects = Prospects(places.astype(np.int32), everyone.course[rows], everyone.rank[rows])

    earlier = forecaster.catalogue
    graded, dfw = (earlier.by_course(earlier.counted * earlier.offerings.columns[name]) for name in ("graded", "dfw"))
    rates = np.where(graded > 0, dfw / graded.clip(1), dfw.sum() / max(graded.sum(), 1))
    profiles, values = table.transcripts.profiles, pl.Series(table.transcripts.profiles.pairs.names)
    return pl.DataFrame(
        {
            "risk": forecaster.forecast(table(students), prospects).risk,
            "course_rate": rates[prospects.course],
            "dfw": everyone.band[rows] == table.dfw,
            "student": student,
            **{
                f"{name}=": values.gather(profiles.at(name, student, prospects.rank, table.ranks))
                for name in entries(table.settings.attributes)
            },
        }
    )


class _Earlier(Catalogue):
    """The catalogue of the terms before one, whose attempts are `before`. It serves a `Forecaster` alone.

    No sum that a forecast reads depends on a later term, so the state's own are used.
    """

    def __init__(self, now: Catalogue, term: int, before: Attempts) -> None:
        super().__init__(now.now)
        self._is_earlier = (self.ranks != NONE) & (self.ranks < self.ranks[term])
        window, (_, terms, columns) = Window(self.settings, 0), self.sums("terms")
        window.holders = np.bincount(terms, columns["students"]).astype(np.int64)
        inside = window.inside(self.ranks)
        takers = np.bincount(before.course, before.marked(FIRST_TAKEN) & inside[before.term], len(self.names))
        self.inside, self.takers = inside[self.offerings.second], (takers * (takers >= self.least)).astype(np.int32)

    def sums(self, name: str) -> Sums:
        course, second, columns = super().sums(name)
        rows = np.flatnonzero(self._is_earlier[second // STRATA if name == "standings" else second])
        return Sums(course[rows], second[rows], {column: values[rows] for column, values in columns.items()})


def _scores(frame: pl.DataFrame, attribute: str | None, top: int, least: int) -> Iterator[dict[str, Any]]:
    """For all of a term, or for each value of an attribute. Alerts are chosen among all, as they would have been."""
    frame = frame.with_columns(_alerted(method, top).alias(f"{prefix}alerted") for method, prefix in _METHODS.items())
    groups = frame.partition_by(f"{attribute}=", as_dict=True) if attribute else {("",): frame}
    for (item,), group in sorted(groups.items()):
        if group["student"].n_unique() >= least and (item or not attribute):
            yield {"attribute": attribute, "value": str(item).partition("=")[2] or None, **_figures(group, least)}


def _alerted(method: str, top: int) -> pl.Expr:
    """Whether each is among the `top`. Those that tie at the edge share the places that are left."""
    risk = pl.col(method)
    edge = risk.top_k(top).min()
    share = (top - (risk > edge).sum().cast(pl.Int64)) / (risk == edge).sum()
    return (risk > edge) + (risk == edge) * share.clip(0, 1)


def _figures(group: pl.DataFrame, least: int) -> dict[str, Any]:
    size, dfw = len(group), group["dfw"].to_numpy()
    figures: dict[str, Any] = {"attempts": size, "mean_risk": group["risk"].mean(), "calibration": []}
    if min(failed := int(dfw.sum()), size - failed) < least:
        return figures
    figures |= {"dfw": failed, "dfw_rate": failed / size}
    for method, prefix in _METHODS.items():
        ranks, alerted = group[method].rank().to_numpy(), group[f"{prefix}alerted"].to_numpy()
        figures[f"{prefix}auc"] = (ranks[dfw].mean() - (failed + 1) / 2) / (size - failed)
        if size >= 10 * least:
            tenths = group.group_by(tenth=pl.Series((ranks - 0.5) * 10 // size)).agg(
                pl.mean(method), dfw_rate=pl.mean("dfw")
            )
            tenths = tenths.sort("tenth").drop("tenth")
            figures[f"{prefix}calibration_error"] = (tenths[method] - tenths["dfw_rate"]).abs().max()
            figures |= {} if prefix else {"calibration": tenths.to_dicts()}
        if (alerts := alerted.sum()) >= least:
            figures[f"{prefix}precision"] = (right := alerted[dfw].sum()) / alerts
            if not prefix:
                figures |= {
                    "alerts": round(alerts),
                    "recall": right / failed,
                    "false_alarm_rate": (alerts - right) / (size - failed),
                }
    return figures
