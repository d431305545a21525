"""One transcript in every form gives the same events, and a damaged one gives a message."""

import csv
import gzip
import io
import random
from pathlib import Path

import orjson
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from rulefeed.connectors.formats import delimited, json_records, table
from rulefeed.connectors.reading import Reading
from rulefeed.engine.errors import RulefeedError

CLEAN = "student,course,term,grade\n007,MATH101,Fall 2024,B+\n1001,ÉCO2,Spring 2025,\n1001,MATH101,Fall 2024,W\n"
ROWS = [tuple(line.split(",")) for line in CLEAN.splitlines()[1:]]
FRAME = pl.read_csv(CLEAN.encode(), infer_schema=False)
HEADER = "student,course,term,grade\n"


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(place, 0, row)
    return buffer.getvalue()


FORMS = {
    "semicolons.csv": CLEAN.replace(",", ";"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "pipes.txt": CLEAN.replace(",", "|"),
    "mark.csv": CLEAN.encode("utf-8-sig"),
    "unicode-text.txt": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "mac.CSV": CLEAN.replace("\n", "\r").rstrip(),
    "titles.csv": 'sep=,\nGrades, "as of today\nTerm:,all\n\n' + CLEAN,
    "empty-rows.csv": CLEAN.replace("B+\n", "B+\n\n  \n") + ",,,\n\n",
    "bare-separators.csv": CLEAN + ",,,\n",
    "padded.csv": CLEAN.replace(",", " \xa0, "),
    "trailing.csv": CLEAN.replace("\n", ",\n"),
    "quoted.csv": FRAME.write_csv(quote_style="always"),
    "quoted-apart.csv": FRAME.write_csv(quote_style="always").replace(",", ", "),
    "notes.csv": FRAME.with_columns(note=pl.lit('a, "b"\nc')).write_csv(),
    "lower.csv": CLEAN.lower().replace("b+", "B+").replace(",w", ",W").replace("student", "STUDENT"),
    "decomposed.csv": CLEAN.replace("É", "E\u0301"),
    "floats.csv": CLEAN.replace("1001", "1001.0", 1),
    "exponent.csv": CLEAN.replace("1001", "1.001E+03", 1),
    "guarded.csv": CLEAN.replace("007", '="007"'),
    "nulls.csv": CLEAN.replace("2025,", "2025,NULL"),
    "reversed.csv": FRAME.select(reversed(FRAME.columns)).write_csv(),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "array.json": orjson.dumps(FRAME.to_dicts(), option=orjson.OPT_INDENT_2),
    "lines.jsonl": FRAME.write_ndjson(),
    "arrays.jsonl": FRAME[:2].write_json() + "\n\n" + FRAME[2:].write_json(),
    "columns.parquet": written(FRAME.write_parquet),
    "book.xlsx": workbook(
        Cover=[["Term", "all"]], Data=[["Title"], [], FRAME.columns, *ROWS[:2], [1001, *ROWS[2][1:]]]
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_file_and_of_standard_input(read, monkeypatch, name):
    assert read(FORMS[name], name=name) == ROWS
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path(name).read_bytes())))
    assert read(["-"]) == ROWS


@pytest.mark.parametrize("small", [0, 2000])
def test_frames_and_dicts(read, monkeypatch, small):
    monkeypatch.setattr(table, "_SMALL", small)
    pandas = FRAME.to_pandas()
    frames = [FRAME, FRAME.lazy(), FRAME.cast(pl.Categorical), pandas, pandas.set_index("student")]
    for source in [*frames, pandas.astype("category"), pandas.to_dict("records"), iter(FRAME.to_dicts())]:
        assert read(source) == ROWS
    numbers = {"student": [1001.0], "course": [101], "grade": [8.7]}
    for source in (pd.DataFrame(numbers), pl.DataFrame(numbers).cast({"grade": pl.Float32})):
        assert read(source, scale="ten") == [("1001", "101", "", "8.7")]


def test_a_long_column_in_pieces_is_numbered_in_order_of_first_appearance():
    pieces = [["b", None] * 1500, [], ["a name too long for a view", "", "b", "a"]]
    codes, values = table.encode_series(pl.concat([pl.Series(piece, dtype=pl.String) for piece in pieces]))
    assert values == ["b", "", "a name too long for a view", "a"]
    assert codes.tolist() == [0, 1] * 1500 + [2, 1, 0, 3]


def test_a_file_with_no_quotes_is_read_as_it_would_be_with_some():
    chance, cells = random.Random(1), ["", "", "a", "é", " ", "#", "x^", "\ufeff", "null"]
    for _ in range(500):
        first = chance.choice(["a", "x^"])
        rows = [",".join(chance.choices(cells, k=chance.choice([2, 2, 2, 2, 0, 1, 3]))) for _ in range(3)]
        rest = ",student\n" + "\n".join(rows) + chance.choice(["", "\n"])
        plain, quoted = (delimited.read_delimited((top + rest).encode(), Reading()) for top in (first, f'"{first}"'))
        assert plain.frame.equals(quoted.frame), rest
        assert (plain.lines.tolist(), plain.broken) == (quoted.lines.tolist(), quoted.broken), rest


def test_several_files_go_in_order(read):
    FRAME[:1].write_parquet("a.parquet")
    FRAME[1:].rename({"student": "EMPLID"}).write_csv("b.csv")
    assert read(["a.parquet", Path("b.csv")]) == ROWS


def test_decimal_commas(read):
    assert read("Matrikelnummer;Modul;Note\n1,0;Analysis;1,3\n", scale="german") == [("1", "ANALYSIS", "", "1,3")]
    assert "more fields" in read.refusal("student,course,grade\n1,Analysis,1,3\n", scale="german")


def test_another_encoding_must_be_named(read):
    assert "Line 3 is not utf-8 text" in read.refusal(CLEAN.encode("cp1252"))
    assert read(CLEAN.encode("cp1252"), encoding="cp1252") == ROWS
    assert "--encoding" in read.refusal(HEADER.encode("utf-16-le"))
    assert "--encoding" in read.refusal(CLEAN, encoding="klingon")


def test_awkward_course_names_come_back_whole(read):
    names = ["A, B", 'A "B"', "=SUM(1)", "<B>", "数学"]
    frame = pl.DataFrame({"student": "S", "course": names})
    assert [course for (course,) in read(frame.write_csv(), "course")] == names


def test_a_sheet_is_chosen_where_two_could_be_meant(read):
    book = workbook(Old=[FRAME.columns, ROWS[0]], New=[FRAME.columns, ROWS[1]])
    assert "--sheet. The sheets are 'Old', 'New'" in read.refusal(book, name="two.xlsx")
    assert read(book, name="two.xlsx", sheet="new") == read(book, name="two.xlsx", sheet=2) == [ROWS[1]]


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", HEADER + 'S1,"MATH,FA24,A\nS2,PHYS,FA24,B\n', "line 2 has a stray or unclosed quote"),
        ("a.csv", HEADER + 'S1,"MATH,FA24,A\nS2,"PHYS",FA24,B\n', "line 2 has a stray or unclosed quote"),
        ("a.csv", CLEAN + "S9,MATH1", "line 5: it has fewer fields"),
        ("a.csv", HEADER + f"S1,{'x' * 257},FA24,A\n", "longer than 256"),
        ("a.csv", HEADER + "1.23457E+11,M,FA24,A\n", "lost digits"),
        ("a.csv", HEADER + "S1,#REF!,FA24,A\n", "spreadsheet error"),
        ("a.csv", HEADER + "S1,M,early,A\nS1,M,late,A\n", "`term_order`"),
        ("a.csv.gz", FORMS["packed.csv.gz"][:-9], "cut short"),
        ("a.json", FORMS["array.json"][:-9], "not valid JSON"),
        ("a.jsonl", FORMS["lines.jsonl"][:-9], "line 3: it is not valid JSON"),
        ("a.parquet", FORMS["columns.parquet"][:-9], "not Parquet"),
        ("a.xlsx", FORMS["book.xlsx"][:-99], "not a workbook"),
        ("a.xlsx", workbook(Data=[[], FRAME.columns, ["S1", "M", "FA24", "Z"]]), "row 3: the grade"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_damage_is_named(read, name, contents, cause):
    assert cause in read.refusal(contents, name=name)


def test_a_missing_file(read):
    assert "absent.csv: It cannot be read" in read.refusal(["absent.csv"])


BAD = 'Title\nstudent,course,grade,note\nS1,M,A,"two\nlines"\nS2,M,Z,\n\n,M,A,\nS3,M,Z,\nS4,M,Y,\nS5,M\n'


def test_bad_rows_are_grouped_by_cause_with_their_lines(read):
    message = read.refusal(BAD)
    assert message.startswith("Found 5 bad rows")
    assert "in.csv, lines 5, 8, 9: the grade is unknown: 'Z' × 2, 'Y' × 1. Give each a band with `grade_map`" in message
    assert "in.csv, line 7: the student is blank" in message


def test_skip_bad_goes_on_and_keeps_the_rows(read, caplog):
    assert read(BAD, "student", skip_bad="bad.csv") == [("S1",)]
    kept = list(csv.DictReader(Path("bad.csv").read_text().splitlines()))
    assert [row["place"] for row in kept] == [f"line {line}" for line in (5, 7, 8, 9, 10)]
    assert (orjson.loads(kept[0]["record"])["student"], orjson.loads(kept[4]["record"])) == ("S2", ["S5", "M"])
    assert Path("bad.csv").stat().st_mode & 0o077 == 0
    assert "5 bad rows" in caplog.text
    assert "write over it" in read.refusal(BAD, skip_bad="in.csv")
    assert Path("in.csv").read_text() == BAD


@pytest.mark.parametrize("source", [FRAME.with_columns(grade=pl.lit("Z")), [{"student": 1}, {"x": {1}}, 5]])
def test_skip_bad_with_frames_and_dicts(read, source):
    assert read(source, skip_bad="bad.csv") == []
    assert len(Path("bad.csv").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    ("contents", "options", "secret"),
    [
        ("jsmith,MATH101,FA24,A\n", {}, "jsmith"),
        ("grade,jsmith,MATH101,A\n", {}, "jsmith"),
        ("student,course,grade\njsmith,M,jsmith\n", {}, "jsmith"),
        ("student,course,grade\nA,M,S0042\n", {}, "S0042"),
        (
            "student,course,grade\n" + "".join(f"A,M,user{letter}\n" for letter in "abcdefghijklmnopqrstuvwxyz"),
            {},
            "user",
        ),
        ("student,course,time\nA,M,jsmith\n", {}, "jsmith"),
        ('{"student": "jsmith", \n{"student": "x"}', {"name": "a.jsonl"}, "jsmith"),
    ],
)
def test_no_student_is_named(read, caplog, contents, options, secret):
    assert secret not in read.refusal(contents, **options) + caplog.text


def test_notices_of_what_may_be_wrong(read, caplog):
    read(HEADER + "S1,math 101,FA24,9\nS1,MATH101,Fall 2024,8\nS2,M,,7\nS2,M,,7\n", scale="percent")
    assert "'math 101' and 'MATH101' are read as one course, MATH101. To keep them apart, use --case-" in caplog.text
    assert "different grades to 1 attempt" in caplog.text
    assert "2 row(s) have no term" in caplog.text
    assert "percent right?" in caplog.text
    caplog.clear()
    read(CLEAN)
    assert "WARNING" not in caplog.text


def test_the_digest_follows_the_content_and_not_the_name(read):
    digest = read.load(CLEAN).digest()
    assert read.load(CLEAN, name="other.csv").digest() == digest
    for other in (CLEAN.replace("B+", "B"), CLEAN + "007,ÉCO2,Fall 2024,W\n"):
        assert read.load(other).digest() != digest


def damaged(data, draw):
    data = bytearray(data)
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(len(data))
        data[at : at + draw.randint(0, 3)] = draw.choice([b"", b'"', b",", b"\n", b" ", b"\0", b"\xff", b"{", b'""'])
    return bytes(data)


def test_fuzz_damaged_files_are_read_or_cleanly_refused(read):
    draw, outcomes = random.Random(0), set()
    texts = [name for name in FORMS if not name.endswith(("parquet", "xlsx"))]
    for name in draw.choices(texts, k=400):
        data = FORMS[name]
        try:
            read.load(damaged(data.encode() if isinstance(data, str) else data, draw), name=name)
            outcomes.add("read")
        except RulefeedError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def by_pythons_csv(text):
    """By line, the rows that fit the header and those that do not; or `None` if a quote is stray."""
    reader, rows, line = csv.reader(io.StringIO(text), skipinitialspace=True, strict=True), {}, 1
    try:
        for row in reader:
            rows[line], line = [cell.strip() for cell in row], reader.line_num + 1
    except csv.Error:
        return None
    filled = {line: row for line, row in rows.items() if line > 1 and any(row)}
    fitting = {line: row[:4] for line, row in filled.items() if len(row) >= 4 and not any(row[4:])}
    return fitting, filled.keys() - fitting.keys()


def test_fuzz_rows_and_their_lines_agree_with_pythons_csv():
    draw, outcomes = random.Random(1), set()
    uneven = CLEAN + '\nS3,"a\nb,c,d,e\n",FA24,A\nS4,"M\n"\nS5,M,FA24,B,,\n"S6",M,FA24,B,x\nS7,"a, ""b""",FA24,C'
    for _ in range(400):
        rows = draw.choice([CLEAN, FORMS["quoted.csv"], FORMS["quoted-apart.csv"], uneven, uneven]).partition("\n")[2]
        text = HEADER + damaged(rows.encode(), draw).decode(errors="replace")
        try:
            frame, lines, broken = delimited.read_delimited(text.encode(), Reading())
            cells = frame.fill_null("").select(pl.all().str.strip_chars()).rows()
            found = {line: list(row) for line, row in zip(lines.tolist(), cells, strict=True) if any(row)}, set(broken)
            assert lines.tolist() == sorted(lines)
        except RulefeedError:
            found = None
        assert found == by_pythons_csv(text), text
        outcomes.add(found and bool(found[1]))
    assert outcomes == {None, True, False}


def test_fuzz_json_lines_mean_the_same_as_a_table_and_one_by_one(read):
    draw, flat = random.Random(2), 0
    values = [
        '"S1"',
        '" b "',
        '"\\u00e9"',
        '"\\u0000"',
        '""',
        "null",
        "85",
        "85.0",
        "85.50",
        "0.0001",
        "-3",
        "0",
        "1e2",
    ]
    values += ["0.0", "-0.0", "true", "9999999999.9999", "1700000000000", '"\\ud83d\\ude00"', "[]", '"grade"']
    for _ in range(200):
        keys = draw.choice([["student", "course", "section", "grade", "time"], ["Student ID", "course", "seq", "x"]])
        usual, lines = {"student": "7", "Student ID": "7", "course": '"M1"'}, []
        for _ in range(3):
            held = keys if draw.random() < 0.8 else keys[:2]
            pairs = (
                f'"{key}": {draw.choice(values) if draw.random() < 0.3 else usual.get(key, "null")}' for key in held
            )
            lines.append("{" + ", ".join(pairs) + "}" + "\n" * draw.randint(1, 2))
        text, results = "".join(lines), []
        flat += json_records.as_table(text.encode()) is not None
        for given in (text, " " + text):  # The space sends it line by line.
            events = read.load(given, name="in.jsonl", scale="percent", skip_bad="bad.csv").events
            bad = Path("bad.csv")
            results.append((read.rows(events, "student course section grade time"), bad.exists() and bad.read_text()))
            bad.unlink(missing_ok=True)
        assert results[0] == results[1], text
    assert flat > 25


@pytest.mark.parametrize("dtype", ["str", "string", "category", "Int64", "float64", "object"])
@pytest.mark.parametrize("in_runs", [False, True])
def test_a_long_column_is_encoded_in_order_of_appearance(dtype, in_runs):
    cycle = [3, None, 1, 2] if dtype in ("Int64", "float64") else ["c", None, "a", "b"]
    cells = [cell for cell in cycle for _ in range(1000)] if in_runs else cycle * 1000
    for frame in (pd.DataFrame({"x": pd.Series(cells, dtype=dtype)}), pl.DataFrame({"x": cells})):
        codes, values = table.from_frame(frame).column("x")
        assert codes.tolist() == [cycle.index(cell) for cell in cells]
        assert [str(value or "").removesuffix(".0") for value in values] == [str(cell or "") for cell in cycle]
