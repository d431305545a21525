"""A grown decision tree: its outline, and its leaves as a table of rules."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

import polars as pl

from rulefeed.analyses.trees.drawing import Box, draw
from rulefeed.engine.analyses.learning.evidence import Question
from rulefeed.engine.kernels.arrays import Longs
from rulefeed.engine.rules.measures import COUNTS
from rulefeed.results import display
from rulefeed.results.frames import SIDES
from rulefeed.results.tables import Ordered


class Test(NamedTuple):
    """The answer to whether a student's value for a question is at least `least`."""

    question: Question
    least: int
    answer: bool

    def __str__(self) -> str:
        name = self.question.name
        if self.question.is_count:
            return f"{name} >= {self.least}" if self.answer else f"{name} < {self.least}"
        return name if self.answer else f"did not take {name[5:]}" if name.startswith("took ") else f"not {name}"


class Node(NamedTuple):
    tests: tuple[Test, ...]  # from the root
    grown: Longs  # by outcome, the students here that the tree was grown on
    held_out: Longs
    is_leaf: bool

    def conditions(self) -> list[str]:
        """The tests, without those that a later one on the same count makes needless."""
        return list({(test.question, test.answer): str(test) for test in self.tests}.values())


class Scores(NamedTuple):
    """On the held-out students. The baseline always gives the commonest outcome of the others."""

    accuracy: float
    baseline: float
    auc: float


class Tree(Ordered):
    """A rule for each leaf. `accuracy`, `baseline` and `auc` are measured on held-out students.

    A count of some students, but of fewer than `min_count`, is null. So is each measure that would give it away.
    """

    noun = "rule"

    def __init__(
        self, nodes: list[Node], labels: list[str], is_risk: bool, subject: str, scores: Scores, min_count: int
    ) -> None:
        self.nodes, self.labels, self._is_risk, self._min_count = nodes, labels, is_risk, min_count
        self.accuracy, self.baseline, self.auc = scores
        super().__init__(self._rules(scores))
        grown, held_out = nodes[0].grown.sum(), nodes[0].held_out.sum()
        self.heading = f"{subject}, grown on {display.counted(grown, 'student')}"
        self.verdict = (
            f"On {held_out:,} held out: accuracy {self.accuracy:.1%} (majority baseline {self.baseline:.1%}), "
            f"AUC {self.auc:.2f} (baseline 0.50)"
        )

    @property
    def hides_counts(self) -> bool:
        return any(column.has_nulls() for column in self._rows)

    def shown(self, count: int) -> int | None:
        return None if 0 < count < self._min_count else int(count)

    def outcome(self, node: Node) -> int:
        """The outcome that a node reports: the one that was asked for, or else its commonest."""
        return 0 if self._is_risk else int(node.grown.argmax())

    def rate(self, node: Node) -> str:
        return self._share(self.shown(node.grown[self.outcome(node)]), node.grown.sum())

    def outline(self) -> list[str]:
        """A line for each node."""
        lines = []
        for node in self.nodes:
            rails = "".join("|  " if test.answer else "   " for test in node.tests[:-1])
            label = f"{rails}{'+' if node.tests[-1].answer else '`'}- {node.tests[-1]}" if node.tests else "All"
            lines.append(display.printable(f"{label}: {self.labels[self.outcome(node)]} {self.rate(node)}"))
        return lines

    def draw(self, path: str | PathLike[str]) -> None:
        """Save a picture of the tree, in the format of the extension: png, svg or pdf."""
        draw([self._box(node) for node in self.nodes], self.labels, [self.heading, self.verdict], Path(path))

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        return {
            "If": lambda rule: display.side("", rule["antecedent"]) or "(anyone)",
            "Then": lambda rule: display.side("", rule["consequent"]),
            "Confidence": lambda rule: self._share(rule["count"], rule["antecedent_count"]),
            "Base rate": lambda rule: self._share(rule["consequent_count"], rule["total"]),
            "Lift": lambda rule: "-" if rule["lift"] is None else display.RULE["Lift"](rule),
            "Held out": lambda rule: self._share(rule["held_out_count"], rule["held_out_antecedent_count"]),
        }

    def __repr__(self) -> str:
        return "\n".join([display.printable(self.heading), *self.outline(), self.verdict])

    def _caption(self) -> str:
        return f"{self.heading}: {super()._caption()}. {self.verdict}."

    def _box(self, node: Node) -> Box:
        is_shown = self.shown(node.grown[self.outcome(node)]) is not None
        shares = [(self.shown(count) or 0) / node.grown.sum() for count in node.grown] if is_shown else []
        test, rate = (
            str(node.tests[-1]) if node.tests else "All",
            f"{self.labels[self.outcome(node)]} {self.rate(node)}",
        )
        return Box(tuple(test.answer for test in node.tests), test, rate, shares, node.is_leaf)

    def _share(self, part: int | None, whole: int | None) -> str:
        if not whole:
            return "too few" if whole is None else "none"
        return f"under {self._min_count:,} of {whole:,}" if part is None else display.share(part, whole)

    def _rules(self, scores: Scores) -> pl.DataFrame:
        root, rows = self.nodes[0].grown, []
        for leaf in (node for node in self.nodes if node.is_leaf):
            outcome, judged = self.outcome(leaf), self.shown(leaf.held_out.sum())
            counts = map(self.shown, (leaf.grown[outcome], leaf.grown.sum(), root[outcome], root.sum()))
            held_out = None if judged is None else self.shown(leaf.held_out[outcome])
            rows.append((leaf.conditions(), [self.labels[outcome]], *counts, held_out, judged))
        schema = {
            **dict.fromkeys(SIDES, pl.List(pl.String)),
            **dict.fromkeys([*COUNTS, "held_out_count", "held_out_antecedent_count"], pl.Int64()),
        }
        confidence = pl.col("count") / pl.col("antecedent_count")
        return pl.DataFrame(rows, schema, orient="row").with_columns(
            support=pl.col("count") / pl.col("total"),
            confidence=confidence,
            lift=confidence * pl.col("total") / pl.col("consequent_count"),
            **{f"tree_{name}": pl.lit(score) for name, score in scores._asdict().items()},
        )
