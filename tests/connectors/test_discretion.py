"""A student's id in the wrong column is printed nowhere."""

from pathlib import Path

import pytest

import rulefeed

FORMS = ["A00{}", "{}", "S{}", "jsmith{}", "20{}"]
FIELDS = ["student", "course", "term", "grade", "type", "status"]


def rows(form, students):
    ids = [form.format(2001 + number) for number in range(students)]
    terms = ["Fall 2023", "Spring 2024"]
    return ids, [[one, "MATH101", term, "B", "enrol", "active"] for one in ids for term in terms]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("field", ["term", "grade", "status"])
@pytest.mark.parametrize("slip", ["one swap", "one copy", "whole swap"])
def test_no_message_has_an_id(shell, form, field, slip):
    at = FIELDS.index(field)
    for students in (3, 30):
        ids, table = rows(form, students)
        for row in table if slip == "whole swap" else table[:1]:
            row[0], row[at] = row[0] if slip == "one copy" else row[at], row[0]
        Path("a.csv").write_text("\n".join(map(",".join, [FIELDS, *table])))
        said = [shell(f"{command} a.csv --column status=status") for command in ("inspect", "sequences")]
        printed = "".join(ran.out + ran.err for ran in said).casefold().replace("fall 2023", "").replace("g 2024", "")
        assert "a.csv" in printed or "terms in order" in printed
        assert [one for one in ids if one.casefold() in printed] == []


@pytest.mark.parametrize("field", ["term", "grade"])
@pytest.mark.parametrize("stray", ["A00123456", "jsmith", "7654321"])
def test_a_lone_event_gives_no_id_away(field, stray):
    with rulefeed.Engine(views=["next"]) as engine:
        engine.apply([{"student": "S1", "course": "C1", "term": "Fall 2024"}])
        with pytest.raises(rulefeed.InputError) as refusal:
            engine.apply([{"student": "S2", "course": "C1", "term": "Fall 2024", field: stray}])
    assert stray.casefold() not in str(refusal.value).casefold()


def test_known_words_short_marks_and_what_many_share_are_quoted(read):
    grades = ["Merit", "Z", "Sehr gut", *["Bestanden"] * 10]
    refusal = read.refusal([{"student": f"S{100 + at}", "course": "C1", "grade": one} for at, one in enumerate(grades)])
    assert "'Bestanden' × 10, 'Merit' × 1, 'Z' × 1, and 1 not shown" in refusal


@pytest.mark.parametrize(("ids", "terms"), [("1001 1002", "2238 2242"), ("1 2", "1 2"), ("S1 S2", "T1 T2")])
def test_the_terms_of_a_small_file_are_shown_though_they_look_like_its_ids(read, caplog, ids, terms):
    read([{"student": one, "course": "C1", "term": term} for one in ids.split() for term in terms.split()])
    assert f"Terms in order: {terms.replace(' ', ', ')}." in caplog.text


def test_a_swapped_id_is_hidden_among_terms_of_its_own_form(read, caplog):
    read("student,course,term\n1001,C1,2238\n1002,C1,2242\n2242,C1,1003\n")
    assert "Terms in order" in caplog.text
    assert "1003" not in caplog.text


def test_the_small_summer_terms_of_real_records_are_shown(data, shell):
    assert "not shown" not in shell.ok(f"inspect {data}/midfield_toy_course.csv").out


def test_ids_are_hidden_where_numbered_terms_took_their_column(read, caplog):
    read(
        [
            {"student": 201010 + 100 * year, "course": "C1", "term": 7000 + one}
            for year in range(12)
            for one in range(30)
        ]
    )
    assert "Terms in order: (not shown)." in caplog.text


def test_a_stray_number_among_shorter_terms_is_hidden(read, caplog):
    read("student,course,term\nS1,C1,1\nS1,C2,2\nS2,C1,7654\n")
    assert "Terms in order: 1, 2, (not shown)." in caplog.text
