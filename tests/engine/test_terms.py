import json
import random
import shlex

import pytest

from rulefeed.engine.errors import InputError, RulefeedError
from rulefeed.engine.records.terms import canonical, known_ranks, odd, ranks


@pytest.mark.parametrize(
    ("label", "spellings"),
    [
        ("Fall 2024", "2024 Fall|FA24|fa2024|2024FA|24/FA|Autumn 2024|Fall '24|Fall Semester 2024|Fall 2024-25"),
        ("Spring 2002", "SP2002|spring\xa02002|2002-Spring|Spring 2001/02"),
        ("Fall 1998", "FA98|WS 1998/99"),
        ("Summer 2 2024", "Summer II 2024|2024 Summer Session 2"),
        ("2023/24 S1", "S1 2023-2024|Semester 1, 2023/2024|1st semester 2023-24"),
        ("HK1 2023-2024", "hk1 2023/24|Học kỳ 1 2023-2024"),
        ("2024-09-01", "2024/9/1|2024-09-01 00:00:00|2024-09-01T00:00:00|2024-09-01 00:00:00+00"),
        ("998", "0998"),
        ("2013J", "2013j"),
        ("Michaelmas 2023", " MICHAELMAS  2023"),
        ("", " "),
    ],
)
def test_spellings_of_one_term_share_a_label(label, spellings):
    assert {canonical(spelling) for spelling in [label, *spellings.split("|")]} == {label}


def in_order(spellings, term_order=""):
    shuffled = random.Random(1).sample(spellings, len(spellings))
    rank = dict(zip(shuffled, ranks(list(map(canonical, shuffled)), term_order), strict=True))
    return [rank[spelling] for spelling in spellings] == list(range(len(spellings)))


@pytest.mark.parametrize(
    ("terms", "term_order"),
    [
        ("FA99|Winter 2000|SP2000|Summer 1 2000|Summer 2 2000|2000 Fall", ""),
        ("202340|202410|202420", ""),
        ("0998|2238|2242|2248", ""),
        ("19881|19883|19891", ""),
        ("1|2|10", ""),
        ("T1|T2|T10", ""),
        ("Y1S1|Y1S2|Y2S1", ""),
        ("2013B|2013J|2014B", ""),
        ("2023/24 S1|2023/24 S2|2024/25 S1", ""),
        ("HK2 2022-2023|HK1 2023-2024|HK2 2023-2024", ""),
        ("2023-12-01|2024-01-15|2024-09-01", ""),
        ("2011-9|2011-12|2012-1", ""),
        ("2022/23|2023-2024", ""),
        ("Sep 2023|Feb 2024|April 2024", ""),
        ("WS 2023/24|SoSe 2024|WiSe 24/25", ""),
        ("S12023|S22023|S12024", ""),
        ("1/2023|2/2023|1/2024", ""),
        ("AY2023 Fall|AY2023 Spring|AY2024 Fall", ""),
        ("Y1 Fall|Y1 Spring|Y2 Fall", ""),
        ("2020-2021 1|2020-2021 2|2020-2021 Hè|2021-2022 1", ""),
        ("2020/21 S1|2020/21 S2|Summer 2020/21|2021/22 S1", ""),
        ("HK2 2020-2021|Học kỳ hè 2020-2021|HK1 2021-2022", ""),
        ("191|192|201|202|211", ""),
        ("2023A|2023B|2024A", ""),
        ("2023A|2024H|2024A", "H,E,A"),
        ("IT1994|FA2002|SP2003|S22004|FA2004", "IT,SP,S1,S2,FA"),
        ("Autumn 2023|Spring 2023|Odd, one", '{"SP23":"2023-07-24","Odd, one":"2024-01-08","FA23":"2023-02-27"}'),
        ("Fall 2023|Winter 2023|Spring 2024", "Spring,Summer,Fall,Winter"),
        ("Michaelmas 2023|Lent 2024|Easter 2024|Michaelmas 2024", "Lent,Easter,Michaelmas"),
        ("Michaelmas 2023/24|Lent 2023/24|Michaelmas 2024/25", "Michaelmas,Lent,Easter"),
        ("2023F|2024W|2024S|2024F", "W,S,F"),
        ("one|two|three", "One, Two, Three, Four"),
        ("Fall 2024|Spring 2024", "FA24,SP24"),
        ("Transfer|Fall 2023|Spring 2024|Field trip|Fall 2024", "Transfer,SP24,Field trip"),
    ],
)
def test_order(terms, term_order):
    assert in_order(terms.split("|"), term_order)


@pytest.mark.parametrize(
    ("terms", "term_order"),
    [
        ("Fall|Spring", ""),
        ("Fall 2024|202410", ""),
        ("2248|202410", ""),
        ("092023|012024", ""),
        ("01/02/2024|02/01/2024", ""),
        ("2024F|2024S", ""),
        ("2023A|2024H|2024A", ""),
        ("2024J|2024F", ""),
        ("S123|S223|S124", ""),
        ("123|223|124", ""),
        ("S12566|S22566|S12567", ""),
        ("AY2023 Sep|AY2023 Jan", ""),
        ("Michaelmas 2023|Lent 2024", ""),
        ("Fall 2024|Spring 2025|Fal l2024x", ""),
        ("one|two|three", "one,two"),
        ("Fall 2023|Spring 2023|Summer 2023", "Fall,Spring"),
        ("Fall 2024|Spring 2024|Fall 2025", "FA24,SP24"),
    ],
)
def test_an_order_that_cannot_be_known_is_refused(terms, term_order):
    with pytest.raises(InputError, match="`term_order`"):
        ranks([canonical(term) for term in terms.split("|")], term_order)


def test_no_term_has_no_rank_and_one_term_needs_no_order():
    assert ranks(["", "Whenever", "Whenever"], "") == [-1, 0, 0]


@pytest.mark.parametrize(
    ("terms", "strays"),
    [
        ("TBD", "TBD"),
        ("TBD|Fall 2024", "TBD"),
        ("9999|Fall 2024", "9999"),
        ("9999|202410", "9999"),
        ("2238|2242|Fall 2024", "Fall 2024"),
        ("1234567|7654321|Fall 2024", "1234567|7654321"),
        ("Fall 2002|Winter 2003|Spring/Summer 2003", "Spring/Summer 2003"),
    ],
)
def test_the_odd_terms_are_the_same_whichever_came_first(terms, strays):
    labels, expected = ([canonical(term) for term in text.split("|")] for text in (terms, strays))
    assert odd(labels, "") == odd(labels[::-1], "") == set(expected)
    if len(labels) > 1:
        assert [label for label, rank in zip(labels, known_ranks(labels, ""), strict=True) if rank < 0] == expected


def test_many_odd_terms_are_found_at_once_and_weight_decides():
    strays = {f"X{number}Y{number}" for number in range(2000)} | set(map(str, range(3000, 5000)))
    assert odd(dict.fromkeys(strays, 1) | {"Fall 2024": 5000}, "") == strays


@pytest.mark.parametrize(
    "terms",
    [
        "Winter 2002|Fall 2002|Spring/Summer 2003",
        "IT1994|S22004|FA2002|SP2003|FA2003",
        "2023A|2024H|2024A",
        "Fall 2023|Fall 2024|TBD",
        "Fall|Spring",
        "S12|S13|202410",
    ],
)
def test_the_suggested_order_works_when_typed(terms):
    labels = [canonical(term) for term in terms.split("|")]
    with pytest.raises(InputError) as refusal:
        ranks(labels, "")
    [order] = shlex.split(str(refusal.value).rpartition("`term_order` ")[2])
    assert sorted(ranks(labels, order)) == list(range(len(labels)))


def test_a_refusal_names_only_the_odd_terms_that_are_legible():
    with pytest.raises(InputError, match=r"of 'TBD', 1 other term\(s\) is") as refusal:
        ranks([*(f"Fall {year}" for year in range(2000, 2030)), "TBD", "A0012345"], "")
    assert "Fall" not in str(refusal.value)
    assert "12345" not in str(refusal.value)


def test_a_calendar_leaves_no_term_to_its_spelling():
    calendar = json.dumps({"Fall 2023": "2023-09-01", "Spring 2024": "2024-01-15"})
    assert odd(["Fall 2023", "Fall 2024", "Fall 2025"], calendar) == {"Fall 2024", "Fall 2025"}
    for bad in [{"Fall 2023": "1 September"}, {"Fall 2023": "2023-09-01", "FA23": "2023-09-02"}]:
        with pytest.raises(RulefeedError, match="`terms`"):
            ranks(["Fall 2023"], json.dumps(bad))


def test_fuzz_labels_are_stable_and_refusals_clean():
    draw = random.Random(0)
    pieces = [*"FA Fall summer WS S T HK II Y J 1 2 09 24 25 2024 2025 1999 - / . ' , ß İ ² ٢ 学 ǰ ΐ".split(), " ", " "]  # noqa: SIM905

    def spelling():
        return "".join(draw.choices(pieces, k=draw.randint(1, 5)))

    for _ in range(4000):
        labels = [canonical(spelling()) for _ in range(2)]
        assert [canonical(label) for label in labels] == labels
        try:
            first, second = ranks(labels, draw.choice(["", f"{spelling()},{spelling()}"]))
        except RulefeedError as error:
            assert "`term_order`" in str(error)
        else:
            assert (first == second) == (labels[0] == labels[1])
