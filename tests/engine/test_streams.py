"""The promise, on random streams: after every batch the rules equal those that the oracle mines."""

import random
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import invariants
import oracle
import oracle_findings
import pytest
from chances import CHOICES, KINDS, random_event
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import rulefeed
from rulefeed.api.mining import verify
from rulefeed.engine import core
from rulefeed.engine.errors import RefusedEvents
from rulefeed.engine.findings.fields import KIND, PARTS, Kind, factor_of
from rulefeed.engine.itemsets.prefufp import PreFUFP
from rulefeed.engine.kernels.jit import always_parallel
from rulefeed.engine.views import BASKET_VIEWS, VIEWS


class Stream:
    """An engine on disk, the oracle's records, and a subscriber that folds the deltas."""

    def __init__(self, options, views, look_inside=True):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "state.db"
        self.options, self.look_inside = options, look_inside
        self.engine = rulefeed.Engine(self.path, views, **options)
        self.records, self.folded, self.seq = oracle.Records(), {}, 0

    def apply(self, events):
        if ambiguous := self.lacking_their_term(events):
            with pytest.raises(RefusedEvents, match="names no term") as refusal:
                self.engine.apply(events)
            assert len(refusal.value.reasons) == len(ambiguous)
            events = [event for event in events if event not in ambiguous]
        for event in events:
            self.records.apply(event)
        self.check(self.engine.apply(events))

    def lacking_their_term(self, events):
        """The removals that name a student's course alone, while every attempt has a term."""
        attempts = [(student, *attempt) for student, own in self.records.transcripts().items() for attempt in own]
        adding = [each for each in events if each.get("type") in (None, "enrol") or each.get("grade")]
        attempts += [(each["student"], each["course"], each.get("term")) for each in adding]
        held = {attempt[:2] for attempt in attempts} if all(term for _, _, term in attempts) else ()
        removals = (each for each in events if each not in adding and not each.get("term"))
        return [each for each in removals if (each["student"], each.get("course")) in held]

    def reopen(self, views, **named):
        self.engine.close()
        self.engine = rulefeed.Engine(self.path, views, **named)
        self.options = self.options | named
        self.check(self.engine.opening)
        assert not any(any(view[2:]) for view in verify(self.path))

    def check(self, deltas):
        expected = {}
        for view in self.engine.views:
            rules = self.findings() if view == "findings" else oracle.view_rules(self.records, view, self.options)
            assert oracle.as_dict(self.engine.rules(view)) == rules
            expected |= {(view, *sides): counts for sides, counts in rules.items()}
            if self.look_inside:
                invariants.check(self.engine._core.views[view])
        assert self.engine.stats()["students"] == len(self.records.transcripts())
        self.fold(list(deltas), expected)

    def findings(self):
        """They are compared with their own oracle, and then treated like any rules."""
        options, table, found = self.options, self.engine.rules("findings"), {}
        attempts = [
            (student, course, term or "", grade or "")
            for student, own in self.records.transcripts().items()
            for (course, term), grade in own.items()
        ]
        expected = oracle_findings.findings(
            attempts,
            rank=lambda term: oracle.TERMS.index(term) if term else None,
            attributes=lambda student, term: self.records.attributes(student, options["attributes"].split(","), term),
            least=options["min_count"],
            alpha=1 if options["all_rules"] else options["alpha"],
            least_gain=0 if options["all_rules"] else options["min_improvement"],
        )
        for part in table.parts:
            for (left, right), counts in zip(part.sides.tolist(), part.counts.tolist(), strict=True):
                kind, names = Kind(counts[KIND]), part.items.names
                key = names[-right].removesuffix("=DFW"), kind.name.lower(), factor_of(kind, names[left])
                found[key] = (*counts[:KIND], *(value / PARTS for value in counts[KIND + 1 :]))
        assert found == {key: pytest.approx(counts, abs=1e-3) for key, counts in expected.items()}
        return oracle.as_dict(table)

    def fold(self, deltas, expected):
        """The deltas are exactly those that take the subscriber to the expected rules."""
        assert [delta.seq for delta in deltas] == list(range(self.seq + 1, self.seq + 1 + len(deltas)))
        self.seq += len(deltas)
        due = {rule: ("removed", sent) for rule, sent in self.folded.items() if rule not in expected}
        for sides, now in expected.items():
            if sides not in self.folded:
                due[sides] = "added", now
            elif oracle.has_moved(now, self.folded[sides], self.options["tolerance"]):
                due[sides] = "changed", now
            elif sides[0] == "findings" and any((delta.view, *oracle.key(delta)) == sides for delta in deltas):
                due[sides] = "changed", now  # Its expected count has moved, which the four do not show.
        assert len({delta.id for delta in deltas}) == len(deltas)
        assert {(delta.view, *oracle.key(delta)): (delta.op, oracle.counts(delta)) for delta in deltas} == due
        self.folded = {sides: due[sides][1] if sides in due else self.folded[sides] for sides in expected}

    def close(self):
        self.engine.close()
        self.folder.cleanup()


class Streams(RuleBasedStateMachine):
    view = salt = stream = None

    @initialize(seed=st.integers(0, 10**6))
    def start(self, seed):
        chance = random.Random(f"{self.view} {self.salt} {seed}")
        self.choices, sizes = CHOICES, [6, 30, 90]
        if self.view in ("ranges", "fuzzy"):  # They have several items to a course, and the oracle tries every set.
            self.choices, sizes = CHOICES | {"max_length": [2, 2, 3]}, [6, 20, 50]
        if self.view == "findings":  # Its oracle has no window and no patterns, which its own tests cover.
            plain = {"window": [0], "antecedents": [""], "consequents": [""], "min_support": [0], "min_confidence": [0]}
            self.choices, sizes = CHOICES | plain | {"max_length": [2, 3], "tolerance": [0]}, [30, 90]
        options = {name: chance.choice(values) for name, values in self.choices.items()}
        self.stream, self.students = Stream(options, [self.view]), chance.choice(sizes)

    def events(self, seed, mood, size):
        chance = random.Random(seed)
        return [random_event(chance, mood, self.students) for _ in range(size)]

    @rule(seed=st.integers(0, 10**6), mood=st.sampled_from(list(KINDS)), size=st.sampled_from([0, 1, 3, 10, 40]))
    def small_batches(self, seed, mood, size):
        for batch in range(3):
            self.stream.apply(self.events(seed + batch, mood, size))

    @rule(seed=st.integers(0, 10**6), afresh=st.booleans())
    def large_batch(self, seed, afresh):
        with mock.patch.object(core, "FEW_EVENTS", 0 if afresh else 1000):
            self.stream.apply(self.events(seed, "grow", 5 * self.students))

    @rule(at_a_time=st.sampled_from([7, 100]))
    def erase_everyone(self, at_a_time):
        events = [{"type": "erase", "student": f"S{student}"} for student in range(self.students)]
        for start in range(0, len(events), at_a_time):
            self.stream.apply(events[start : start + at_a_time])
        assert self.stream.engine.stats()["tree_nodes"] == 0

    @rule(seed=st.integers(0, 10**6), others=st.none() | st.sampled_from([[], ["courses"], ["next", "grades"]]))
    def reopen(self, seed, others):
        chance = random.Random(seed)
        named = {name: chance.choice(self.choices[name]) for name in chance.sample(list(CHOICES), seed % 4)}
        self.stream.reopen(None if others is None else [self.view, *others], **named)

    def teardown(self):
        if self.stream:
            self.stream.close()


@pytest.mark.parametrize("cores", [nullcontext, always_parallel])
@pytest.mark.parametrize("view", VIEWS)
def test_rules_equal_the_oracles_after_every_batch(view, cores):
    """These streams are too small to be shared among the cores, so half of them are forced to be."""
    chosen = settings(
        max_examples=9,
        stateful_step_count=10,
        deadline=None,
        derandomize=True,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with cores():
        run_state_machine_as_test(type("Streams", (Streams,), {"view": view, "salt": cores.__name__}), settings=chosen)


@pytest.mark.parametrize("view", BASKET_VIEWS)
def test_rules_that_others_explain_wake_in_time(view):
    """Many small batches, at settings that leave much to simpler rules, other intervals and parents."""
    chance = random.Random(view)
    options = {"min_support": 0, "min_count": 3, "min_confidence": 0.3, "alpha": 1, "tolerance": 0.02}
    options |= {"taxonomy": CHOICES["taxonomy"][2], "attributes": "programme", "max_length": 2 + (view != "ranges")}
    stream = Stream(options, [view], look_inside=False)
    try:
        stream.apply([random_event(chance, "grow", 40) for _ in range(200)])
        for batch in range(40):
            stream.apply([random_event(chance, ["grow", "churn"][batch % 2], 40) for _ in range(4)])
    finally:
        stream.close()


@pytest.mark.parametrize("seed", range(6))
def test_tides(seed):
    """Whole classes come and go, so that antecedents fall far past their margins while their itemsets rise."""
    chance = random.Random(seed)
    options = {"min_support": 0, "min_count": 8, "max_length": 3, "tolerance": 0.02, "alpha": 1}
    stream = Stream(options | {"all_rules": seed % 3 > 0, "max_consequent": 1 + seed % 2}, ["courses", "next"], False)
    try:
        for _ in range(25):
            stream.apply(
                [
                    {"type": kind, "student": f"S{student}", "course": f"C{course}", "term": oracle.TERMS[course % 3]}
                    for kind in ("enrol", "drop", "enrol")
                    for course in [chance.randrange(5)]
                    for student in chance.sample(range(200), chance.choice([2, 20, 60, 170]))
                ]
            )
    finally:
        stream.close()


def one_event_at_a_time(seed):
    chance = random.Random(seed)
    options = {"min_support": 0, "min_count": 4, "min_confidence": 0, "all_rules": True, "tolerance": 0.02}
    stream = Stream(options, ["grades", "courses", "outcomes", "next"], look_inside=False)
    try:
        for _ in range(150):
            stream.apply([random_event(chance, "grow", 20)])
    finally:
        stream.close()


def test_a_bound_that_is_looser_by_one_gives_wrong_rules():
    one_event_at_a_time(seed=1)
    ceilings = PreFUFP.ceilings
    with (
        mock.patch.object(PreFUFP, "ceilings", lambda itemsets: ceilings(itemsets) - 1),
        pytest.raises(AssertionError),
    ):
        one_event_at_a_time(seed=1)
