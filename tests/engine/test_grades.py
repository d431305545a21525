import random

import pytest

from rulefeed.engine.errors import InputError, RulefeedError, SettingsError
from rulefeed.engine.records.grades import BANDS, Grading
from rulefeed.engine.settings import Settings

SCALES = {
    "letter": {"A": "A+ a A−", "B": "B+ B B-", "C": "C+ C C-", "DFW": "D+ D D- E F"},
    "percent": {"A": "100 90 90%", "B": "89.99 80", "C": "70,0", "DFW": "69.9 0"},
    "ten": {"A": "10 8,5", "B": "8.4 7", "C": "5.5", "Pass": "5.4 4", "DFW": "3.9"},
    "german": {"A": "1,0 1,3", "B": "1,7 2.3", "C": "2,7 3,3", "Pass": "3,7 4,0", "DFW": "4,3 5"},
    "ects": {"A": "A", "B": "B", "C": "C", "Pass": "D E", "DFW": "FX Fx F"},
    "gpa4": {"A": "4 3.67", "B": "3.33 2.7", "C": "2.3 1.67", "DFW": "1.33 0"},
}
MARKS = {"DFW": "W WF WP U U/F NC NP", "Pass": "P S S/P CR", None: "I IP AU AUD NG"}


def grading(**settings):
    return Grading(Settings(**settings))


@pytest.mark.parametrize("scale", SCALES)
def test_bands_of_each_scale_and_marks_on_all(scale):
    chosen = grading(scale=scale)
    for band, grades in [*SCALES[scale].items(), *MARKS.items()]:
        assert {chosen.band(grade) for grade in grades.split()} == {band}
    assert (chosen.band(""), chosen.bands) == (None, BANDS)


@pytest.mark.parametrize(
    ("scale", "grade", "remedy"),
    [
        ("letter", "3.0", "Numbers need `scale`"),
        ("letter", "Merit", "`grade_map`"),
        ("percent", "A", "`grade_map`"),
        ("percent", "101", "off the scale"),
        ("percent", "nan", "`grade_map`"),
        ("ten", "-1", "off the scale"),
        ("german", "0", "off the scale"),
    ],
)
def test_an_unknown_grade_is_never_guessed_at(scale, grade, remedy):
    with pytest.raises(InputError, match=remedy):
        grading(scale=scale).band(grade)


def test_values():
    assert [grading().value(grade) for grade in ("B+", "F", "W", "P", "")] == [3.3, 0, None, None, None]
    assert grading(scale="german").value("1,3") == 1.3
    assert grading(grade_map="D=C").value("D") == 1


def test_own_bands_keep_the_marks():
    own = grading(bands="First>=70, Second>50, Third")
    assert [own.band(grade) for grade in ("70", "69.5", "50", "W", "P")] == ["First", "Second", "Third", "DFW", "Pass"]
    assert own.bands == ("First", "Second", "Pass", "Third", "DFW")
    assert grading(bands="Good<=2,dfw").band("W") == "dfw"


def test_a_grade_map_adds_overrides_and_unbands():
    mapped = grading(scale="percent", grade_map={"Distinction": "Top", "merit": "b", "WP": None, "999": "DFW"})
    assert [mapped.band(grade) for grade in ("DISTINCTION", "Merit", "WP", "999.0")] == ["Top", "B", None, "DFW"]
    assert mapped.bands == ("A", "Top", "B", "C", "Pass", "DFW")


@pytest.mark.parametrize(
    "settings",
    [
        *({"bands": text} for text in ["A>=70,B>=80", "A>=70,B<=60", "A,B>=5", "A>=1,a", "A=>5", "A>=x", "A>=9,B,C"]),
        *({"grade_map": text} for text in ["Merit", "=A", "M=A=B", "M=A,m=B"]),
    ],
)
def test_malformed_settings(settings):
    with pytest.raises(SettingsError, match=r"`bands`|`grade_map`"):
        grading(**settings)


def test_fuzz_gives_a_listed_band_or_a_clean_refusal():
    draw, banded = random.Random(0), 0
    pieces = [*"AbFWE+-−.,%/ =<>0159²٢", ">=", "1e99", "dfw", "nan"]

    def text(most):
        return "".join(draw.choices(pieces, k=draw.randint(0, most)))

    for _ in range(5000):
        try:
            bands, mapped = draw.choice(["", text(6)]), draw.choice(["", f"{text(2)}={text(2)}"])
            chosen = grading(scale=draw.choice(list(SCALES)), bands=bands, grade_map=mapped)
            band = chosen.band(text(3))
        except RulefeedError as error:
            assert "`" in str(error)
        else:
            assert band in (None, *chosen.bands)
            banded += band is not None
    assert banded > 100
