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
        now = stored(old, replacing(stored(old), extract, force=True))
        assert sorted(now.rows()) == sorted(stored(old).filter(term="T1").rows() + stored(extract).rows())
        assert not len(replacing(now, extract))


ROWS = [{"student": student, "course": "M", "term": f"T{1 + student // 100}", "grade": "A"} for student in range(120)]


def test_a_fifth_of_a_term_may_go_but_no_more():
    old = stored(events(ROWS))
    assert len(replacing(old, events(ROWS[:116]))) == 8
    with pytest.raises(InputError, match=r"5 of the 20 attempts in T2 .*--force"):
        replacing(old, events(ROWS[:115]))


def test_an_extract_that_lost_its_grades_is_refused():
    with pytest.raises(InputError, match="100 of the 100 grades in T1"):
        replacing(stored(events(ROWS)), events([row | {"grade": ""} for row in ROWS]))


def test_an_erase_is_no_part_of_an_extract():
    with pytest.raises(InputError, match="erase"):
        replacing(stored(), events([{"type": "erase", "student": 1}]))
