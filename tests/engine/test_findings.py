"""After every batch, the findings equal those of the plain oracle, of a count from scratch, and of their own deltas."""

import random

import numpy as np
import oracle_findings
import pytest

import rulefeed
from rulefeed.connectors.events.records import to_events
from rulefeed.connectors.reading import Reading
from rulefeed.engine.findings import live
from rulefeed.engine.findings.fields import KIND, PARTS, Kind, factor_of
from rulefeed.engine.findings.groups import Groups
from rulefeed.engine.findings.scratch import Findings
from rulefeed.engine.findings.shards import ShardedFindings
from rulefeed.engine.records.attempts import AttemptTable
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.results import Op
from rulefeed.engine.settings import Settings
from rulefeed.engine.summaries import changes
from rulefeed.engine.vocabulary import Vocabulary

TERMS = [f"{season} {year}" for year in (2021, 2022, 2023) for season in ("Spring", "Fall")]
COURSES = [f"C{number}" for number in range(7)]
GRADES = ["F", "W", "D", "C", "B-", "B+", "A"]


def transcript(draw, student):
    """C0 carries over into C1, and that into C2. C3 harms C4, group Y fails C5, and C6 goes badly in one term."""
    ability, group, first, luck = draw.gauss(0, 0.7), draw.choice("NY"), draw.randrange(4), 0
    terms = {course: first + (number if number < 3 else draw.randrange(3)) for number, course in enumerate(COURSES)}
    for course, term in terms.items():
        luck = draw.gauss(0, 1) + luck * (course in ("C1", "C2"))
        harms = {"C4": terms["C3"] == term, "C5": group == "Y", "C6": term == 3}
        grade = GRADES[int(np.clip(3.8 + 1.3 * (ability + luck) - 3 * harms.get(course, 0), 0, 6))]
        if draw.random() < 0.9:
            yield {"student": student, "course": course, "term": TERMS[term], "grade": grade, "group": group}


def batches(draw):
    """Students arrive, and are corrected and erased. Then two offerings lose their grades, and regain them."""
    rows = [row for number in range(260) for row in transcript(draw, f"S{number}")]
    yield from (rows[:600], rows[600:640], rows[640:])
    for _ in range(5):
        kinds = [{"type": "grade", "grade": draw.choice([*GRADES, "", "I", "P"])} for _ in range(20)]
        kinds += [{"type": "erase", "grade": ""}] * 3 + [{"term": draw.choice(["", *TERMS])}] * 8
        kinds += [{"group": draw.choice("NYZ")}] * 4 + [{"course": draw.choice(COURSES)}] * 8
        events = [draw.choice(rows) | kind for kind in kinds]
        yield [*events, {"type": "erase", "student": draw.choice(rows)["student"]}]
    late = [row | {"type": "grade"} for row in rows if row["term"] == TERMS[3] and row["course"] in ("C6", "C1")]
    yield from (
        [row | {"grade": ""} for row in late[::2]],
        [row | {"grade": ""} for row in late[1::3]],
        late[::2],
        late,
    )


def by_name(rules):
    found = {}
    for (left, right), counts in zip(rules.sides.tolist(), rules.counts.tolist(), strict=True):
        kind, names = Kind(counts[KIND]), rules.items.names
        key = names[-right].removesuffix("=DFW"), kind.name.lower(), factor_of(kind, names[left])
        found[key] = (*counts[:KIND], *(value / PARTS for value in counts[KIND + 1 :]))
    return found


def expected_of(engine, **settings):
    records, table = engine.transcripts, AttemptTable(engine.settings, engine.transcripts)
    table.learn()

    def attributes(student, term):
        asked = np.array([records.students[student]], np.int32), table.ranks[[records.terms[term]]]
        return {records.profiles.pairs.names[records.profiles.at("group", *asked, table.ranks)[0]]} - {""}

    attempts = engine.attempts().select("student", "course", "term", "grade").rows()
    return oracle_findings.findings(attempts, lambda term: TERMS.index(term) if term else None, attributes, **settings)


@pytest.mark.parametrize(
    ("seed", "settings", "plainly"),
    [
        (0, {}, {}),
        (1, {"min_count": 3, "alpha": 0.3, "min_improvement": 0}, {"least": 3, "alpha": 0.3, "least_gain": 0}),
        (2, {"min_count": 5, "all_rules": True}, {"least": 5, "alpha": 1, "least_gain": 0}),
        (3, {"window": 4}, {"inside": TERMS[2:].__contains__}),
    ],
)
def test_every_batch_leaves_the_oracles_findings(seed, settings, plainly, monkeypatch, tmp_path):
    monkeypatch.setattr(changes, "CHUNK", 2000)
    held, kinds, state = {}, set(), tmp_path / "state.db"
    engine = rulefeed.Engine(state, "findings", attributes="group", tolerance=0, **settings)
    for number, events in enumerate(batches(random.Random(seed))):
        if number == 6:
            engine.close()
            engine = rulefeed.Engine(state)
        for deltas in engine.apply(events).parts:
            for (key, counts), op in zip(by_name(deltas.rules).items(), deltas.op, strict=True):
                assert (held.pop(key, None) is None) == (op == Op.ADDED)
                held |= {key: counts} if op <= Op.CHANGED else {}
        table = AttemptTable(engine.settings, engine.transcripts)
        found, expected = by_name(engine.rules().parts[0]), expected_of(engine, **plainly)
        assert held == found == by_name(Findings(table, table.everyone(), Vocabulary()).mined()[0])
        assert found == {key: pytest.approx(counts, abs=1e-3) for key, counts in expected.items()}
        kinds |= {kind for _, kind, _ in found}
    engine.close()
    assert len(kinds) >= 4 - ("window" in settings)


def students(seed, count):
    draw = random.Random(seed)
    return [row for number in range(count) for row in transcript(draw, f"S{number}")]


def is_exact(engine):
    expected = {key: pytest.approx(counts, abs=1e-3) for key, counts in expected_of(engine).items()}
    return len(expected) > 0 and by_name(engine.rules().parts[0]) == expected


@pytest.mark.parametrize("first", ["C3", "B3"])
def test_of_two_courses_that_always_go_together_the_first_by_name_is_found(first):
    rows = students(5, 400)
    rows += [row | {"course": "B3"} for row in rows if row["course"] == "C3"]
    with rulefeed.Engine(None, "findings", attributes="group") as engine:
        engine.apply([row for row in rows if row["course"] == first])
        engine.apply([row for row in rows if row["course"] != first])
        assert is_exact(engine)
        assert [key[2] for key in by_name(engine.rules().parts[0]) if key[:2] == ("C4", "together")] == ["B3"]


def test_a_new_result_moves_only_the_groups_that_gain_a_member(monkeypatch):
    def row(student, course, term, grade):
        return {"student": student, "course": course, "term": TERMS[term], "grade": grade}

    with rulefeed.Engine(None, "findings") as engine:
        engine.apply([row("S", "C0", 0, "F"), row("S", "C1", 1, "A"), row("S", "C2", 1, "B"), row("T", "C3", 1, "A")])
        counted, count = [], Groups.count
        monkeypatch.setattr(Groups, "count", lambda *given: (counted.extend(given[1].result), count(*given)))
        engine.apply([row("S", "C3", 1, "B")])
    # In C3 these are everyone, the term, after C0, with C1 and with C2. In C1 and in C2 there is the one with C3.
    assert len(counted) == 5 + 2
    assert min(counted) > 0


@pytest.mark.parametrize("edits", [({"grade": "A"}, {}), ({"type": "erase", "grade": ""}, {"grade": ""})])
def test_corrections_without_end_do_not_make_the_lists_grow(edits, monkeypatch):
    monkeypatch.setattr(live, "_LITTLE_WASTE", 0)
    rows, sizes = students(6, 260), []
    with rulefeed.Engine(None, "findings", attributes="group") as engine:
        engine.apply(rows)
        for turn in range(60):
            engine.apply([row | edits[turn % 2] for row in rows[:400]])
            view = engine._core.views["findings"]
            sizes.append((view._groups.use.nodes, len(view._rosters)))
        assert is_exact(engine)
    assert (np.max(sizes[30:], axis=0) <= np.max(sizes[:30], axis=0)).all()


def test_shards_add_up_to_the_findings_of_one_machine():
    rows = students(4, 400)

    def table_of(part):
        settings, records = Settings(attributes="group", window=5), Transcripts()
        records.courses.numbers(COURSES)
        records.terms.numbers(TERMS)
        records.profiles.pairs.numbers(["group=N", "group=Y"])
        records.add(to_events(part, settings, Reading()))
        return AttemptTable(settings, records)

    shards = [table_of([row for row in rows if int(row["student"][1:]) % 3 == shard]) for shard in range(3)]
    rules, summary = ShardedFindings(table_of([]), lambda work: map(work, shards), Vocabulary()).mined()
    whole, its_summary = Findings(table := table_of(rows), table.everyone(), Vocabulary()).mined()
    assert (by_name(rules), summary) == (by_name(whole), its_summary)
    assert len(whole) >= 4
