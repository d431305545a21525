"""Published worked examples, and the files and options of the `fuzzy` and `ranges` views and of taxonomies."""

from pathlib import Path

import orjson
import pytest

import rulefeed
from rulefeed.api.mining import verify

# Hong, "The Application of Fuzzy Sets on Data Mining", with the figures recomputed.
SCORES = {
    "OOP": [86, 61, 84, 73, 70, 65, 71, 86, 75, 83],
    "DB": [77, 87, 89, 86, 85, 67, 87, 69, 65, 68],
    "ST": [86, 89, 86, 79, 87, 86, 75, 64, 86, 65],
    "DS": [71, 77, 79, 84, 72, 61, 71, 84, 86, 85],
    "MIS": [68, 80, 89, 62, 79, 87, 80, 88, 79, 89],
}
REGIONS = {"Low": [[59, 1], [69, 0]], "Middle": [[63, 0], [73, 1], [85, 0]], "High": [[78, 0], [90, 1]]}
STRONGEST = {
    "DB=High => DS=Middle": (2.7, 3.8),
    "DS=Middle => ST=High": (2.8, 3.9),
    "DB=High OOP=Middle => DS=Middle": (1.6, 2.2),
    "DS=Middle OOP=Middle => DB=High": (1.6, 1.7),
    "DB=High DS=Middle => ST=High": (1.9, 2.7),
    "DB=High ST=High => DS=Middle": (1.9, 2.2),
}
COMPLETE = STRONGEST | {
    "DB=Middle => OOP=High": (1.7, 2.4),
    "OOP=High => DB=Middle": (1.7, 2.3),
    "MIS=Middle => DS=Middle": (1.8, 2.3),
    "MIS=Middle => ST=High": (1.9, 2.3),
    "ST=Middle => OOP=Middle": (1.5, 1.6),
}
PURCHASES = [
    {"A": 3, "C": 4, "E": 2},
    {"B": 3, "C": 7, "D": 7},
    {"B": 2, "C": 10, "E": 5},
    {"C": 9, "E": 10},
    {"A": 7, "D": 8},
    {"B": 2, "C": 8, "D": 10},
]
# Srikant and Agrawal, "Mining Generalized Association Rules".
CLOTHES = [["Shirt"], ["Jacket", "Hiking Boots"], ["Ski Pants", "Hiking Boots"], ["Shoes"], ["Shoes"], ["Jacket"]]
KINDS = (
    "child,parent\nJacket,Outerwear\nSki Pants,Outerwear\nOuterwear,Clothes\nShirt,Clothes\n"
    "Shoes,Footwear\nHiking Boots,Footwear\n"
)
TEXTBOOK = {"min_count": 1, "all_rules": True}


def rows(transcripts):
    return [
        {"student": f"S{student}", "course": course, "grade": grade}
        for student, transcript in enumerate(transcripts)
        for course, grade in transcript.items()
    ]


def scores():
    return rows(dict(zip(SCORES, each, strict=True)) for each in zip(*SCORES.values(), strict=True))


def said(rules):
    return {" ".join([*rule.antecedent, "=>", *rule.consequent]): (rule.count, rule.antecedent_count) for rule in rules}


def items(transcript, view, **options):
    found = rulefeed.itemsets(rows([transcript]), view=view, min_count=1, max_length=1, **options)
    return {item for each in found for item in each.items}


@pytest.mark.parametrize(("regions", "expected", "itemsets"), [("all", COMPLETE, 26), ("strongest", STRONGEST, 14)])
def test_hongs_course_scores(regions, expected, itemsets):
    options = TEXTBOOK | {"scale": "percent", "membership": REGIONS, "regions": regions, "min_support": 0.15}
    assert said(rulefeed.mine(scores(), view="fuzzy", min_confidence=0.7, **options)) == expected
    found = {" ".join(each.items): each.count for each in rulefeed.itemsets(scores(), view="fuzzy", **options)}
    assert (len(found), found["ST=High"], found["DB=High DS=Middle OOP=Middle"]) == (itemsets, 4.6, 1.6)
    with rulefeed.Engine(views="fuzzy", min_confidence=0.7, **options) as engine:
        for event in scores():
            engine.apply([event])
        assert said(engine.rules()) == expected


@pytest.mark.parametrize("regions", ["all", "strongest"])
def test_hongs_purchases_across_levels(regions):
    expected = {"C=Middle => T1=Low": (2, 2.6), "T3=Middle => T2=High": (2.4, 2.8)}
    if regions == "all":
        expected |= {"T1=Middle => T3=Middle": (1.6, 2), "T3=High => T2=High": (1.8, 2.2)}
    options = TEXTBOOK | {
        "scale": "quantity",
        "membership": {"Low": [[1, 1], [6, 0]], "Middle": [[1, 0], [6, 1], [11, 0]], "High": [[6, 0], [11, 1]]},
        "taxonomy": {"A": "T1", "B": "T1", "T1": "T2", "C": "T2", "D": "T3", "E": "T3"},
        "regions": regions,
        "min_support": 0.25,
    }
    assert said(rulefeed.mine(rows(PURCHASES), view="fuzzy", min_confidence=0.75, **options)) == expected
    assert len(rulefeed.itemsets(rows(PURCHASES), view="fuzzy", **options)) == (17 if regions == "all" else 11)


@pytest.mark.parametrize("source", [CLOTHES, rows(map(dict.fromkeys, CLOTHES))], ids=["baskets", "events"])
def test_srikant_and_agrawals_clothes(source, tmp_path):
    (tmp_path / "kinds.csv").write_text(KINDS)
    options = {"view": "courses", "taxonomy": tmp_path / "kinds.csv", "min_count": 2, "case_sensitive": True}
    assert len(rulefeed.itemsets(source, **options)) == 10
    assert said(rulefeed.mine(source, min_confidence=0.6, all_rules=True, **options)) == {
        "Hiking Boots => Clothes": (2, 2),
        "Outerwear => Footwear": (2, 3),
        "Hiking Boots => Outerwear": (2, 2),
        "Outerwear => Hiking Boots": (2, 3),
    }


def test_a_rule_that_its_parents_predicts_is_removed_as_such():
    students = [{"MATH1": "A", "X": "A"}] * 10 + [{"MATH2": "A"}] * 10 + [{"Y": "A"}] * 30
    with rulefeed.Engine(views="courses", subjects=True, alpha=1, consequents="X") as engine:
        assert said(engine.apply(rows(students))).keys() == {"MATH => X", "MATH1 => X"}
        deltas = engine.apply([{"student": f"S{student}", "course": "X"} for student in range(10, 20)])
        assert [(delta.antecedent, delta.reason) for delta in deltas.filter(op="removed")] == [(["MATH1"], "interest")]
        assert said(engine.rules()) == {"MATH => X": (20, 20)}


def test_only_the_widest_cause_and_the_narrowest_effect_are_kept():
    students = [{"X": "C", "Y": "F"}, {"X": "F", "Y": "F"}, {"X": "A", "Y": "A"}, {"X": "B", "Y": "A"}] * 20
    options = {"view": "ranges", "antecedents": "X<=*"}
    assert said(rulefeed.mine(rows(students), **options)) == {"X<=C => Y<=DFW": (40, 40), "X<=B => Y<=DFW": (40, 60)}
    assert len(rulefeed.mine(rows(students), all_rules=True, **options)) == 9


@pytest.mark.parametrize(
    ("grade", "options", "expected"),
    [
        ("B-", {}, {">=B", ">=C", "<=B"}),
        ("P", {}, {"=Pass"}),
        ("W", {"scale": "percent"}, {"<=B", "<=C", "<=DFW"}),
        ("3,7", {"scale": "german"}, {">=Pass", "<=B", "<=C", "<=Pass"}),
        ("61", {"bands": "First>=70,Second>=50,DFW"}, {">=Second", "<=Second"}),
    ],
)
def test_the_intervals_that_hold_a_grade(grade, options, expected):
    assert items({"X": grade}, "ranges", **options) == {f"X{interval}" for interval in expected}


@pytest.mark.parametrize(
    ("options", "worst", "best"),
    [
        *(
            ({"scale": scale}, worst, best)
            for scale, worst, best in [("letter", "F", "A"), ("percent", 20, 95), ("ten", 3, 10), ("german", 5, 1)]
        ),
        ({"scale": "ects"}, "FX", "A"),
        ({"scale": "gpa4"}, 0.5, 4),
        ({"bands": "A>=16,B>=14,C>=10,DFW"}, 5, 19),
    ],
)
def test_high_is_the_better_end_of_every_scale(options, worst, best):
    assert items({"X": worst, "Y": best, "Z": "W"}, "fuzzy", **options) == {"X=Low", "Y=High"}


@pytest.mark.parametrize(
    ("grades", "options", "band"),
    [
        (["A", "C"], {}, "B"),
        (["A-", "B+"], {}, "A"),
        (["A", "W"], {}, "A"),
        (["P", "W"], {}, "DFW"),
        ([79.9, 80.1], {"scale": "percent"}, "B"),
        ([1, 4], {"scale": "german"}, "B"),
        (["A", "F"], {"scale": "ects"}, "C"),
        ([3, 4], {"scale": "quantity", "bands": "Many>=5,Few"}, "Many"),
    ],
)
def test_a_subjects_band(grades, options, band):
    assert f"MATH={band}" in items(
        dict(zip(["MATH1", "MATH2"], grades, strict=True)), "grades", subjects=True, **options
    )


def test_a_state_remembers_what_the_files_held(shell):
    Path("scores.json").write_bytes(orjson.dumps(scores()))
    Path("regions.json").write_bytes(orjson.dumps(REGIONS))
    Path("taxonomy.csv").write_text("Parent;Child\nData;db\nData;ds\n")
    options = "--view fuzzy --scale percent --membership regions.json --taxonomy taxonomy.csv --min-count 2 --all-rules"
    mined = shell.records(f"mine scores.json {options}")
    assert any(rule["antecedent"] == ["Data=Middle"] for rule in mined)
    shell.ok(f"replay scores.json --state s.db --batch-size 7 {options}")
    Path("regions.json").unlink()
    Path("taxonomy.csv").unlink()
    with rulefeed.Engine("s.db") as engine:
        assert not len(engine.opening)
        assert {rule.id for rule in engine.rules()} == {rule["id"] for rule in mined}
    with rulefeed.Engine("s.db", taxonomy="") as engine:
        assert {delta.op for delta in engine.opening} == {"removed"}
    assert not any(verify("s.db")[0][2:])


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("taxonomy", "DB,X\nX,Y\nY,x\n", "circle: X → Y → X"),
        ("taxonomy", "DB,X\nDB,Y\n", "line 2 gives DB two parents"),
        ("taxonomy", "DB,X\ndb,Y\n", "two parents"),
        ("taxonomy", "DB,X,Y\n", "line 1 is not a child and its parent"),
        ("taxonomy", "child,parent\n", "no child with a parent"),
        ("membership", "Low: 1", "not JSON"),
        ("membership", "[]", "no regions"),
        ("membership", '{"Low": [[69, 0], [59, 1]]}', "do not rise"),
        ("membership", '{"DB": {"Low": [[59, 100]]}}', "'Low' of DB has a degree outside"),
        ("membership", '{"Low": [59, 1]}', "not a list of [value, degree]"),
        ("membership", None, "Cannot read given"),
    ],
)
def test_a_bad_file_is_refused(shell, option, content, message):
    Path("scores.json").write_bytes(orjson.dumps(scores()))
    if content:
        Path("given").write_text(content)
    assert message in shell.refusal(f"replay scores.json --state s.db --view fuzzy --scale percent --{option} given")
    assert not Path("s.db").exists()


def test_names_that_match_nothing_are_told(caplog):
    named = {"taxonomy": {"DB": "Data", "DSS": "Data"}, "membership": {"OPP": REGIONS}, "attributes": "cohort"}
    rulefeed.mine(scores(), view="fuzzy", scale="percent", **named)
    assert [message.partition(": ")[2].partition(".")[0] for message in caplog.messages] == [
        "'DSS'",
        "'OPP'",
        "'cohort'",
    ]


@pytest.mark.parametrize(
    ("options", "message"), [({"resolution": 0.3}, "one of 0.01"), ({"scale": "quantity"}, "no default regions")]
)
def test_bad_fuzzy_settings(options, message):
    with pytest.raises(rulefeed.SettingsError, match=message):
        rulefeed.mine(rows(PURCHASES), view="fuzzy", **options)
