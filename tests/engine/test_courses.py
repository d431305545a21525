import pytest

from rulefeed.engine.errors import SettingsError
from rulefeed.engine.records.courses import aliases, canonical
from rulefeed.engine.settings import Settings


@pytest.mark.parametrize(
    ("written", "name"),
    [
        (" math  101 ", "MATH101"),
        ("chem\xa0101l", "CHEM101L"),
        ("cs 1", "CS1"),
        ("e\u0301co 200", "ÉCO200"),
        ("Calculus 1", "CALCULUS 1"),
        ("Data  Structures", "DATA STRUCTURES"),
        ('=a, "b" <b>', '=A, "B" <B>'),
    ],
)
def test_one_spelling(written, name):
    assert canonical(written, case_sensitive=False) == name


def test_case_sensitive_only_trims_and_composes():
    assert canonical(" e\u0301co 200 ", case_sensitive=True) == "éco 200"


def test_aliases_lead_to_the_end_of_their_chain():
    settings = Settings(aliases="math 100=math 101, MATH101=MATH110, cs 9=CS9")
    assert aliases(settings) == {"MATH100": "MATH110", "MATH101": "MATH110"}


@pytest.mark.parametrize("text", ["A=B,B=A", "X=A,A=B,B=C,C=A", "A=B,a=C", "A=", "A"])
def test_malformed_aliases(text):
    with pytest.raises(SettingsError, match="`aliases`"):
        aliases(Settings(aliases=text))
