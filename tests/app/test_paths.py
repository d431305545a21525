import gzip
import random
from collections import Counter
from pathlib import Path

import orjson
import polars as pl
import pytest
import sequence_oracle as oracle

import rulefeed

# Hong, Lin and Wang (2002), "Mining Linguistic Browsing Patterns in the World Wide Web".
CLIENTS = ["B30 E42 D98 C91", "D62 B31 D102", "A92 D64 B29 C74", "B20 C101 E119 B11 C42"]


def line(page, second=0, address="203.0.113.7", user="-", status=200, agent="Firefox"):
    stamp = f"10/Oct/2024:{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02} +0200"
    return (
        f'{address} - {user} [{stamp}] "GET {page} HTTP/1.1" {status} 512' + (f' "-" "{agent}"' if agent else "") + "\n"
    )


def written(rows):
    return {" ".join(row["pages"]): row["count"] for row in rows}


def mined(source, **options):
    return written(map(vars, rulefeed.paths(source, **{"min_count": 1} | options)))


@pytest.mark.parametrize("agent", ["", "Firefox"])
def test_the_walk_of_chen_park_and_yu(shell, agent):
    Path("access.log").write_text("".join(line(page, at, agent=agent) for at, page in enumerate("ABCDCBEGHGWAOUOV")))
    found = shell.records("paths access.log --min-count 2")
    twice = dict.fromkeys(["E", "G", "O", "A O", "B E", "E G", "A B E", "B E G", "A B E G"], 2)
    assert written(found) == {"A": 5, "B": 3, "A B": 3} | twice
    maximal = written(shell.records("paths access.log --min-count 2 --kind maximal"))
    assert maximal == written(row for row in found if row["maximal"]) == {"A O": 2, "A B E G": 2}
    references = written(shell.records("paths access.log --min-count 1 --kind maximal"))
    assert set(references) == {"A B C D", "A B E G H", "A B E G W", "A O U", "A O V"}


def test_the_browsing_patterns_of_hong(shell):
    rows = [(client, view[0], view[1:]) for client, views in enumerate(CLIENTS) for view in views.split()]
    pl.DataFrame(rows, ["client", "page", "seconds"], orient="row").write_csv("views.csv")

    def found(options):
        return written(shell.records(f"paths views.csv --fuzzy {options}"))

    exact = {"B=Short": 3.4, "C=Middle": 2.36, "D=Middle": 2.36, "B=Short C=Middle": 2.18}
    assert found("--min-count 1.8 --resolution 0.01") == exact
    assert found("--min-count 1.8") == {"B=Short": 3.4, "C=Middle": 2.4, "D=Middle": 2.3, "B=Short C=Middle": 2.2}
    assert found("--min-count 0.8 --resolution 0.01") == exact | {
        "D=Long": 0.8,
        "B=Short B=Short": 1,
        "B=Short D=Long": 0.8,
        "B=Short D=Middle": 1.2,
        "D=Middle B=Short": 1.6,
        "D=Middle C=Middle": 1.52,
        "D=Middle B=Short C=Middle": 0.82,
    }
    Path("regions.json").write_bytes(orjson.dumps({"Slow": [[100, 0], [101, 1]]}))
    assert found("--min-count 1 --max-length 1 --membership regions.json") == {"C=Slow": 1, "D=Slow": 1, "E=Slow": 1}


def walks(chance, pages):
    """Visits with no page twice in a row."""
    for _ in range(chance.randint(1, 6)):
        walk = chance.choices(pages, k=chance.randint(1, 7))
        yield [page for at, page in enumerate(walk) if not at or page != walk[at - 1]]


@pytest.mark.parametrize("seed", range(30))
def test_references_agree_with_a_plain_stack(seed):
    visits, references = list(walks(random.Random(seed), "abcde")), []
    for visit in visits:
        stack = []
        for page, following in zip(visit, [*visit[1:], None], strict=True):
            is_forward = page not in stack
            stack = [*stack, page] if is_forward else stack[: stack.index(page) + 1]
            references += [stack] * (is_forward and following in [*stack, None])
    runs = Counter(
        " ".join(pages[start:end]) for pages in references for end in range(len(pages) + 1) for start in range(end)
    )
    assert mined([{"visitor": who, "page": page} for who, visit in enumerate(visits) for page in visit]) == runs


@pytest.mark.parametrize("seed", range(40))
def test_fuzzy_patterns_agree_with_the_oracle(seed):
    chance = random.Random(seed)
    visits = [[(page, chance.choice([0, 3, 3, 6, 10])) for page in visit] for visit in walks(chance, "abc")]
    rows = [{"visitor": who, "page": page, "seconds": n} for who, visit in enumerate(visits) for page, n in visit]
    sequences = [[{f"{page}=Low": 10 - n, f"{page}=High": n} for page, n in visit] for visit in visits]
    floor, length = chance.randint(6, 15), chance.choice([0, 0, 2, 3])
    found = oracle.frequent(sequences, floor, length, 0, sets=False)
    regions = {"Low": [[0, 1], [10, 0]], "High": [[0, 0], [10, 1]]}
    for kind in ("all", "closed", "maximal"):
        expected = {" ".join(item for (item,) in p): n / 10 for p, n in oracle.of_kind(found, kind, 0).items()}
        assert (
            mined(rows, fuzzy=True, membership=regions, min_count=floor / 10, max_length=length, kind=kind) == expected
        )


def test_only_pages_that_people_got_count_and_a_pause_ends_a_visit(shell):
    early = [line("/a"), line("/a.CSS?v=2", 1), line("/gone", 2, status=404), line("/old", 3, status=301)]
    early += [line("/b", 5, status=304), line("/b", 6), line("/api/x", 7), line("/z", 8, agent="Googlebot/2.1")]
    late = [line("/c", 6 + 1800), line("/d", 6 + 3601), line("/e", 10, address="203.0.113.8")]
    Path("access.log.1.gz").write_bytes(gzip.compress("".join(early).encode()))
    Path("access.log").write_bytes("".join(late).replace("\n", "\r\n").encode() + line("/\xe9.png").encode("latin-1"))
    command = "paths access.log access.log.1.gz --min-count 1 --kind maximal --drop ^/api/"
    assert written(shell.records(command)) == {"/a /b /c": 1, "/d": 1, "/e": 1}
    assert written(shell.records(f"{command} --timeout 31")) == {"/a /b /c /d": 1, "/e": 1}
    assert "1 by --drop, 1 by robots, 2 failed or redirected, 2 not for pages" in shell.ok(command).err


def test_the_time_on_a_page_runs_to_the_next_view(shell):
    Path("access.log").write_text(line("/a") + line("/a.png", 1) + line("/b", 200) + line("/c", 210))
    assert mined("access.log", fuzzy=True, kind="maximal") == {"/a=Long /b=Short": 1}


def test_nothing_about_a_visitor_comes_out(shell):
    pages = ["/view?id=7&token=SECRET", "/cart;jsessionid=SECRET", "/~jsmith/notes", "/mail/ann%40example.org/inbox"]
    pages += ["http://example.org/whois/203.0.113.7#SECRET"]
    Path("access.log").write_text("".join(line(page, at, user="jsmith") for at, page in enumerate(pages)))
    assert mined("access.log", kind="maximal") == {
        "/view /cart /(visitor)/notes /mail/(visitor)/inbox /whois/(visitor)": 1
    }
    assert "/view?id=7" in mined("access.log", keep_query="id")
    Path("cut.log").write_text(line("/a") + "\n" + line(pages[0], user="jsmith")[:80])
    Path("headless.csv").write_text("jsmith,/a?token=SECRET\njsmith,/b\n")
    said = [shell.refusal("paths cut.log"), shell.refusal("paths headless.csv")]
    assert "cut.log, line 3: it is not in the common or the combined log format" in said[0]
    said += [*shell.ok("paths cut.log --skip-bad bad.csv")[1:], Path("bad.csv").read_text()]
    assert not any(secret in text for secret in ("jsmith", "SECRET", "203.0") for text in said)


def test_a_platforms_table_with_the_newest_first(shell):
    Path("logs.csv").write_text(
        'Time,User full name,Event context\n"2/10/24, 09:01",Ann Lee,Quiz: One\n'
        '"2/10/24, 09:00",Ann Lee,User: Ann Lee\n"2/10/24, 09:00",Ann Lee,Course: Algebra\n'
    )
    assert "logs.csv, lines 2, 3, 4: the time cannot be read" in shell.refusal("paths logs.csv")
    assert mined("logs.csv", time_format="%d/%m/%y, %H:%M", kind="maximal") == {
        "Course: Algebra (visitor) Quiz: One": 1
    }


def test_times_in_their_usual_forms():
    times = ["2024-10-02T11:00:03+02:00", "2024-10-02 09:00:02", "1727859601", "1727859600500", "2024-10-02T09:00:04Z"]
    frame = pl.DataFrame({"who": "x", "time": times, "url": list("dcbae")})
    for source in (frame, frame.to_pandas()):
        assert mined(source, column={"visitor": "who"}, kind="maximal") == {"a b c d e": 1}


@pytest.mark.parametrize("options", ["", "--fuzzy"])
def test_an_empty_log_gives_an_empty_table(shell, options):
    Path("access.log").touch()
    ran = shell.ok(f"paths access.log --format csv {options}")
    assert ran.out == "pages,count,support,maximal\n"
    assert "No paths" in ran.err


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("missing.log", "missing.log: It cannot be read"),
        ("cut.log.gz", "cut.log.gz: The gzip data is damaged"),
        ("cut.jsonl", "cut.jsonl, line 2: it is not valid JSON"),
        ("access.log --drop '('", "regular expression"),
        ("access.log --resolution 0.5", "--fuzzy"),
        ("access.log --min-count 0", "--min-count"),
        ("access.log --skip-bad access.log", "write over"),
        ("access.log --column student=id", "visitor"),
    ],
)
def test_refusals(shell, options, remedy):
    Path("access.log").write_text(line("/a"))
    Path("cut.jsonl").write_text('{"user": 1, "page": "/a"}\n{"user": 1, "pa')
    Path("cut.log.gz").write_bytes(gzip.compress("".join(line(f"/{n}") for n in range(99)).encode())[:-40])
    assert remedy in shell.refusal(f"paths {options}")


def test_a_config_file_names_the_columns_of_a_log(shell):
    pl.DataFrame({"who": [1, 1, 2, 2], "what": ["/a", "/b"] * 2}).write_csv("views.csv")
    Path("site.toml").write_text('min_count = 2\n[column]\nvisitor = "who"\npage = "what"')
    found = shell.records("paths views.csv --config site.toml")
    assert [path["pages"] for path in found] == [["/a"], ["/a", "/b"], ["/b"]]
