"""Random settings and events, small enough for the oracle."""

import oracle

CHOICES = {
    "min_support": [0, 0.05, 0.1, 0.2, 0.3],
    "min_count": [1, 2, 3, 5],
    "min_confidence": [0, 0.3, 0.5, 0.75, 1],
    "max_length": [0, 2, 3, 4],
    "max_consequent": [1, 1, 2, 3],
    "min_improvement": [0, 0.05, 0.25],
    "alpha": [1, 0.05, 0.93],
    "all_rules": [True, False],
    "tolerance": [0, 0.02, 0.25],
    "lower_support": [None, None, 0, 0.04, 1],
    "retakes": ["first", "last", "best"],
    "window": [0, 0, 1, 2],
    "log_limit": [0, 50, 100_000],
    "taxonomy": ["", "", {"C0": "X", "C1": "X", "X": "Z", "C2": "Z", "C3": "Y", "C4": "Y"}, {"C1": "C0", "C": "Z"}],
    "subjects": [False, False, True],
    "rollup": ["mean", "mean", "sum"],
    "min_interest": [1.1, 0, 1, 2],
    "attributes": ["", "programme", "programme,cohort"],
    "antecedents": ["", "", "", "C*,programme", "!C1,!*=A"],
    "consequents": ["", "", "", "C[0-4],X,!C2", "!programme"],
    "regions": ["all", "strongest"],
    "resolution": [0.1, 0.25, 0.5],
    "membership": [
        "",
        {"Weak": [[0, 1], [3.3, 0]], "Good": [[2, 0.25], [4, 0.95]], "C0": {"Good": [[3, 0], [4, 1]]}},
        {"C1": {"High": [[0, 0.5], [4, 1]], "Low": [[0, 0.5], [4, 0]]}},
    ],
}
KINDS = {
    "grow": {None: 12, "enrol": 3, "grade": 4, "drop": 1, "erase": 0.3, "profile": 3},
    "churn": {None: 2, "enrol": 2, "grade": 3, "drop": 3, "erase": 2, "profile": 1},
    "shrink": {"grade": 1, "drop": 2, "erase": 4, "profile": 1},
}


def random_event(chance, mood, students):
    """Students of one type lean to the same courses and grades, so that some rules are significant."""
    [kind] = chance.choices(list(KINDS[mood]), list(KINDS[mood].values()))
    student = chance.randrange(students)
    course = (student % 2 * 3 + chance.randrange(3)) if chance.random() < 0.85 else chance.randrange(7)
    term = oracle.TERMS[course % 3] if chance.random() < 0.8 else chance.choice([*oracle.TERMS, None])
    event = {"type": kind, "student": f"S{student}", "course": f"C{course}", "term": term}
    if kind == "erase" and chance.random() < 0.5:
        event = {"type": kind, "student": f"S{student}"}
    if kind == "profile":
        usual = {"programme": "PQ"[student % 2], "cohort": student // 2 % 2 + 2023}
        attributes = {name: chance.choice([value] * 4 + ["R", None]) for name, value in usual.items()}
        event = {"type": kind, "student": f"S{student}", "attributes": dict(chance.sample([*attributes.items()], 1))}
        event["attributes"] |= attributes if chance.random() < 0.5 else {}
        event |= {"term": chance.choice(oracle.TERMS)} if chance.random() < 0.5 else {}
    if kind in (None, "grade"):
        usual = ["A", "F"][student // 2 % 2]
        event["grade"] = usual if chance.random() < 0.7 else chance.choice([*oracle.BANDS, None])
    if kind not in ("erase", "profile") and chance.random() < 0.2:
        event["section"] = chance.choice("12")
    if chance.random() < 0.3:
        event["time"] = 1_700_000_000_000 + chance.randrange(6)
    return event
