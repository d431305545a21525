import csv
import io
import json
import zipfile
from xml.etree import ElementTree

import polars as pl
import pytest
import xlsxwriter

import rulefeed
from rulefeed.results import exports, workbook

NAMES = ["a,b", 'say "hi"', "x=y", "<b>", "=SUM(A1)", "{=A1}", "@x", "-1", "R & D", "[1]", "<r>x</r>", "Toán\n2"]


@pytest.fixture(scope="module")
def rules():
    return rulefeed.mine([NAMES], min_count=1, max_length=3, all_rules=True)


def names(cell):
    return json.loads(cell) if cell.startswith("[") else cell.split(" & ")


def read(path):
    match path.suffix:
        case ".json":
            return json.loads(path.read_bytes())
        case ".jsonl":
            return [json.loads(line) for line in path.read_bytes().splitlines()]
        case ".parquet":
            return pl.read_parquet(path).to_dicts()
        case ".csv":
            with path.open(newline="", encoding="utf-8") as file:
                rows = list(csv.DictReader(file))
            assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]
        case _:
            rows = pl.concat(pl.read_excel(path, sheet_id=0).values()).to_dicts()
            assert b"<f" not in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
    return [row | {side: names(row[side]) for side in ("antecedent", "consequent")} for row in rows]


@pytest.mark.parametrize("extension", exports.WRITERS)
def test_every_rule_and_name_comes_back_whole(rules, extension, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "CHUNK", 100)
    monkeypatch.setattr(workbook, "SHEET_ROWS", 500)
    monkeypatch.setattr(workbook, "_CHUNK", 200)
    assert len(rules) == 12 * 11 + 12 * 55
    rules.write(path := tmp_path / f"rules.{extension}")
    rows = [(row["id"], row["antecedent"], row["consequent"]) for row in read(path)]
    assert rows == [(rule.id, rule.antecedent, rule.consequent) for rule in rules]
    assert {name for _, _, [name] in rows} == set(NAMES)
    assert list(tmp_path.iterdir()) == [path]


def test_a_workbook_is_the_one_that_xlsxwriter_would_write():
    text = ["a\x01b", "_x0041_", " padded ", "<&>", "line\r\nbreak", "\uffff", None, "é"]
    table = pl.DataFrame({"text": text, "whole": [None, *range(7)], "part": [1e-300, 0.1, None, 1e21, *[-2.5] * 4]})
    with xlsxwriter.Workbook(plainly := io.BytesIO(), {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate([table.columns, *table.rows()]):
            sheet.write_row(line, 0, row)

    def contents(file):
        root = ElementTree.fromstring(zipfile.ZipFile(file).read("xl/worksheets/sheet1.xml"))
        cells = [(cell.get("r"), cell.get("t"), "".join(cell.itertext())) for cell in root.findall(".//{*}c")]
        values = {at: value if kind else float(value) for at, kind, value in cells if at[1:] != "1"}
        return root.find("{*}dimension").get("ref"), values, pl.read_excel(file).columns

    assert contents(io.BytesIO(workbook.workbook(table))) == contents(plainly)


def test_an_empty_result_keeps_its_columns(rules, tmp_path):
    for extension, reader in {"csv": pl.read_csv, "parquet": pl.read_parquet, "xlsx": pl.read_excel}.items():
        rules[:0].write(path := tmp_path / f"none.{extension}")
        assert reader(path).columns == rules.to_polars().columns
    rules[:0].write(path := tmp_path / "none.json")
    assert read(path) == []


def test_conviction_at_confidence_one_is_null(rules, tmp_path):
    rules.write(path := tmp_path / "rules.json")
    assert {(row["confidence"], row["conviction"]) for row in read(path)} == {(1, None)}


def test_a_write_that_fails_leaves_the_old_file(rules, tmp_path):
    def frames():
        yield rules.to_polars()
        raise KeyboardInterrupt

    (path := tmp_path / "rules.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        exports.save(frames(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_replaced_file_stays_private(rules, tmp_path):
    (path := tmp_path / "rules.csv").touch(0o600)
    rules.write(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_refusals(rules, tmp_path):
    with pytest.raises(rulefeed.SettingsError, match=r"\.parquet"):
        rules.write(tmp_path / "rules.txt")
    with pytest.raises(rulefeed.RulefeedError, match="Cannot write"):
        rules.write(tmp_path / "missing" / "rules.csv")
    with pytest.raises(rulefeed.LimitError, match="32,767"):
        exports.save([pl.DataFrame({"items": [["x" * 40_000]]})], tmp_path / "long.xlsx")


@pytest.mark.parametrize("extension", exports.WRITERS)
def test_a_file_with_ids_is_its_owners_alone_even_over_an_old_one(extension, tmp_path):
    anonymous = pl.DataFrame({"course": ["MATH101"]})
    (path := tmp_path / f"out.{extension}").touch()
    path.chmod(0o664)
    exports.save([anonymous], path)
    assert path.stat().st_mode & 0o777 == 0o664
    for target in (path, tmp_path / f"new.{extension}"):
        exports.save([anonymous.with_columns(student=pl.lit("S1"))], target)
        assert target.stat().st_mode & 0o777 == 0o600
    assert len(list(tmp_path.iterdir())) == 2


def test_advice_for_everyone_is_its_owners_alone(shell, tmp_path):
    shell.ok("demo --students 300 --state campus.db")
    shell.ok("advise --state campus.db --all --output advice.csv")
    assert (tmp_path / "advice.csv").stat().st_mode & 0o777 == 0o600
