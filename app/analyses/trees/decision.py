"""A decision tree for one outcome, grown on some students and judged on the others."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from rulefeed.analyses.trees.leaves import Node, Scores, Test, Tree
from rulefeed.analyses.trees.targets import Cases, Timing, cases
from rulefeed.api.keywords import split
from rulefeed.api.loading import State
from rulefeed.engine.analyses.learning.evidence import Question, evidence
from rulefeed.engine.errors import InputError, SettingsError
from rulefeed.engine.kernels.arrays import Flags, Floats, Longs
from rulefeed.engine.options import Options, option, refuse_others
from rulefeed.engine.settings import RECORD_SETTINGS, Settings
from rulefeed.extras import require

RARE = "(rare)"
MAX_OUTCOMES = 50


@dataclass(frozen=True)
class Growing(Options):
    max_depth: int = option(3, "Most questions on the way to a leaf.", span=(1, 20))
    min_count: int = option(
        Settings.min_count, "Least number of students in a leaf, and in a count that is shown.", least=1
    )
    holdout: float = option(0.25, "The share of students kept out of the growing, to judge the tree on.", share=True)
    seed: int = option(0, "Decides who is held out.", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.holdout < 1:
            raise SettingsError(f"--holdout is a share between 0 and 1, such as 0.25, not {self.holdout:g}.")


def tree(
    source: Any = None,
    *,
    target: str,
    outcomes: Any = None,
    state: State | None = None,
    **options: Any,
) -> Tree:
    """A decision tree for `target`, from what was known before it in `source` or in a `state`.

    `target` is a course, or a column of the records or of `outcomes` (a path or a frame). With a value, as in
    `PHYS201=DFW`, it is that value against all others. `options` are those of `rulefeed tree`.
    """
    require("tree")
    least = options.get("min_count")
    growing, timing = Growing.taken(options), Timing.taken(options)
    name, _, value = map(str.strip, str(target).partition("="))
    if not name:
        raise SettingsError("--target takes a course or a column, as in PHYS201, PHYS201=DFW or graduated.")
    named, reading = split(options)
    refuse_others(named, RECORD_SETTINGS, "A tree has")
    found = cases(source, state, outcomes, name, timing, named | {"min_count": least}, reading)
    growing = replace(growing, min_count=found.table.settings.min_count)
    labels, classes = _classes(found, value, growing.min_count)
    held_out = _held_out(classes, growing)
    example = np.zeros(len(found.known.starts), np.int64)
    example[found.students] = np.arange(len(classes))
    examples, asked, questions = evidence(found.table, found.known, example, growing.min_count)

    from scipy.sparse import csr_matrix  # type: ignore[import-untyped]
    from sklearn.tree import DecisionTreeClassifier

    cells = np.ones(len(asked), np.float32), (examples.astype(np.int32), asked.astype(np.int32))
    features = csr_matrix(cells, (len(classes), max(len(questions), 1)))
    model = DecisionTreeClassifier(
        criterion="entropy", max_depth=growing.max_depth, min_samples_leaf=growing.min_count, random_state=growing.seed
    ).fit(features[~held_out], classes[~held_out])
    reached, is_of = model.decision_path(features), np.eye(len(labels), dtype=np.int64)[classes]
    grown, judged = (reached[part].T @ is_of[part] for part in (~held_out, held_out))
    scores = _scores(classes[held_out], model.predict_proba(features[held_out]), int(grown[0].argmax()))
    subject = f"{labels[0] if value else found.name} from {found.basis}"
    return Tree(_nodes(model.tree_, questions, grown, judged), labels, bool(value), subject, scores, growing.min_count)


def _classes(found: Cases, value: str, least: int) -> tuple[list[str], Longs]:
    """The outcomes as items, and each student's place among them. Those of too few students are pooled, unnamed."""
    outcomes, name, least = found.outcomes.rename("outcome"), found.name, max(least, 2)
    if value:
        holds = outcomes.str.to_lowercase() == value.lower()
        item = f"{name}={min(outcomes.filter(holds).unique(), default=value)}"
        labels, classes = [item, f"not {item}"], 1 - holds.cast(pl.Int64).to_numpy()
    else:
        pooled = pl.when(pl.len().over("outcome") >= least).then("outcome").otherwise(pl.lit(RARE))
        values, classes = np.unique(outcomes.to_frame().select(pooled).to_series().to_numpy(), return_inverse=True)
        labels = [f"{name}={value}" for value in values]
    if np.count_nonzero(np.bincount(classes) >= least) < 2:
        raise InputError(
            f"A tree needs two outcomes of {least:,} students each, and the {len(classes):,} with an outcome for "
            f"{name} do not give them. Check --target, or lower --min-count."
        )
    if len(labels) > MAX_OUTCOMES:
        raise InputError(f"{name} has more than {MAX_OUTCOMES} values. Group them, or name one: --target {name}=VALUE")
    return labels, classes


def _held_out(classes: Longs, growing: Growing) -> Flags:
    """The same share of each outcome. Each has a student on both sides, unless it has only one."""
    held_out, shuffled = np.zeros(len(classes), bool), np.random.default_rng(growing.seed).permutation(len(classes))
    for outcome, size in enumerate(np.bincount(classes)):
        held_out[shuffled[classes[shuffled] == outcome][: min(max(round(size * growing.holdout), 1), size - 1)]] = True
    if len(classes) - held_out.sum() < growing.min_count:
        raise SettingsError(
            f"--holdout leaves fewer than {growing.min_count:,} students to grow the tree on. Lower it."
        )
    return held_out


def _scores(truth: Longs, chances: Floats, majority: int) -> Scores:
    from sklearn.metrics import roc_auc_score

    auc = np.mean([roc_auc_score(truth == outcome, chances[:, outcome]) for outcome in np.unique(truth)])
    return Scores(float(np.mean(chances.argmax(axis=1) == truth)), float(np.mean(truth == majority)), float(auc))


def _nodes(fitted: Any, questions: list[Question], grown: Longs, judged: Longs) -> list[Node]:
    """scikit-learn's nodes in preorder, the branch of yes first."""

    def under(node: int, tests: tuple[Test, ...]) -> list[Node]:
        no, yes = fitted.children_left[node], fitted.children_right[node]
        nodes = [Node(tests, grown[node], judged[node], is_leaf=no < 0)]
        if no >= 0:
            question, least = questions[fitted.feature[node]], int(fitted.threshold[node]) + 1
            nodes += under(yes, (*tests, Test(question, least, True))) + under(
                no, (*tests, Test(question, least, False))
            )
        return nodes

    return under(0, ())
