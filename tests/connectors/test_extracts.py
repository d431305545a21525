import random

import pytest

from rulefeed.connectors.events.extracts import replacing
from rulefeed.connectors.events.records import to_events
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import InputError
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.settings import Settings


def events(records):
    return to_events(records, Settings(), Reading())


def stored(*batches):
    transcripts = Transcripts()
    for batch in batches:
        transcripts.apply(batch, *transcripts.register(batch))
    return transcripts.frame()


def test_the_terms_of_an_extract_become_equal_to_it_and_the_others_stay():
    draw = random.Random(0)

    def history(terms):
        fields = {"type": ["", "", "enrol", "drop", "grade"], "student": "ab", "course": "MN", "term": terms}
        fields |= {"grade": ["", "A", "B"], "section": ["", "1", "2"]}
        return events([{name: draw.choice(values) for name, values in fields.items()} for _ in range(16)])

    for _ in range(60):
        old, extract = history(["T1", "T2"]), history(["T2"])
        now = stored(old, replacing(stored(old), extract, 1).events)
        assert sorted(now.rows()) == sorted(stored(old).filter(term="T1").rows() + stored(extract).rows())
        assert not len(replacing(now, extract, 1).events)


def offering(course, term, students, grade="A"):
    return [{"student": student, "course": course, "term": term, "grade": grade} for student in range(students)]


def doubt(old, new):
    return replacing(stored(events(old)), events(new), 10).doubt


def test_one_in_a_hundred_graded_attempts_may_go_but_no_more():
    old = offering("M", "T1", 200) + offering("M", "T2", 500)
    assert doubt(old, old[2:]) is None
    assert "3 of the 200 graded attempts in T1 (1.5%)" in doubt(old, old[3:])
    assert "200 of the 200 graded attempts in T1" in doubt(old, offering("M", "T1", 200, grade=""))


def test_a_whole_offering_may_not_go_and_a_small_one_is_not_named():
    rest = offering("M", "T1", 2000)
    assert "10 of the 10 graded attempts in N, T1" in doubt(rest + offering("N", "T1", 10), rest)
    assert "in a small offering" in doubt(rest + offering("S1234567", "T1", 1), rest)


def test_a_fifth_of_a_terms_enrolments_may_go_but_no_more():
    old = offering("M", "T1", 20, grade="")
    assert doubt(old, old[4:]) is None
    assert "5 of the 20 attempts in T1" in doubt(old, old[5:])


def test_an_erase_is_no_part_of_an_extract():
    with pytest.raises(InputError, match="erase"):
        replacing(stored(), events([{"type": "erase", "student": 1}]), 1)
