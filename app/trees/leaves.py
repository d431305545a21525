"""A grown decision tree: its outline, and its leaves as a table of rules."""

from copy import copy
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from rulefeed.engine.arrays import Longs
from rulefeed.engine.learning.evidence import Question
from rulefeed.results import display
from rulefeed.results.tables import Table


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


class Tree(Table):
    """A rule for each leaf. `accuracy`, `baseline` and `auc` are measured on held-out students."""

    noun = "rule"
    summaries = ()

    def __init__(
        self, nodes: list[Node], labels: list[str], is_risk: bool, target: str, basis: str, scores: Scores
    ) -> None:
        self.nodes, self.labels, self._is_risk = nodes, labels, is_risk
        self.accuracy, self.baseline, self.auc = self._scores = scores
        self._leaves = [node for node in nodes if node.is_leaf]
        grown, held_out = nodes[0].grown.sum(), nodes[0].held_out.sum()
        self.heading = f"{labels[0] if is_risk else target} from {basis}, grown on {display.counted(grown, 'student')}"
        self.verdict = (
            f"On {held_out:,} held out: accuracy {self.accuracy:.1%} (majority baseline {self.baseline:.1%}), "
            f"AUC {self.auc:.2f} (baseline 0.50)"
        )

    def __len__(self) -> int:
        return len(self._leaves)

    def outcome(self, node: Node) -> int:
        """The outcome that a node reports: the one that was asked for, or else its commonest."""
        return 0 if self._is_risk else int(node.grown.argmax())

    def rate(self, node: Node) -> str:
        return display.share(node.grown[self.outcome(node)], node.grown.sum())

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
        from rulefeed.trees.drawing import draw

        draw(self, Path(path))

    def cells(self, frame: pl.DataFrame) -> display.Cells:
        def held_out(rule: display.Row) -> str:
            students = rule["held_out_antecedent_count"]
            return display.share(rule["held_out_count"], students) if students else "none"

        sides: display.Cells = {
            "If": lambda rule: display.side("", rule["antecedent"]) or "(anyone)",
            "Then": lambda rule: display.side("", rule["consequent"]),
        }
        return display.RULE | sides | {"Held out": held_out}

    def __repr__(self) -> str:
        return "\n".join([display.printable(self.heading), *self.outline(), self.verdict])

    def _caption(self) -> str:
        return f"{self.heading}: {super()._caption()}. {self.verdict}."

    def _order(self, first: int) -> Longs:
        return np.arange(first)

    def _only(self, rows: Longs) -> Self:
        table = copy(self)
        table._leaves = [self._leaves[row] for row in rows]
        return table

    def _frame(self) -> pl.DataFrame:
        root = self.nodes[0].grown
        schema = {
            **dict.fromkeys(["antecedent", "consequent"], pl.List(pl.String)),
            **dict.fromkeys(["count", "antecedent_count", "consequent_count", "total"], pl.Int64()),
            **dict.fromkeys(["held_out_count", "held_out_antecedent_count"], pl.Int64()),
        }
        rows = [
            (
                *(leaf.conditions(), [self.labels[outcome]]),
                *(leaf.grown[outcome], leaf.grown.sum(), root[outcome], root.sum()),
                *(leaf.held_out[outcome], leaf.held_out.sum()),
            )
            for leaf, outcome in zip(self._leaves, map(self.outcome, self._leaves), strict=True)
        ]
        confidence = pl.col("count") / pl.col("antecedent_count")
        return pl.DataFrame(rows, schema, orient="row").with_columns(
            support=pl.col("count") / pl.col("total"),
            confidence=confidence,
            lift=confidence * pl.col("total") / pl.col("consequent_count"),
            **{f"tree_{name}": pl.lit(score) for name, score in self._scores._asdict().items()},
        )
