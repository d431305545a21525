"""On a real cluster, the answer is the local one, and no student reaches the driver."""

import gzip
import pickle
import re
import stat
import traceback
from pathlib import Path

import polars as pl
import pytest

import rulefeed
from rulefeed.demo.campus import campus

pytestmark = [
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
    pytest.mark.xdist_group("spark"),
]


@pytest.fixture(scope="module")
def records():
    """Its last rows correct grades of the first, under other spellings of their students and terms."""
    rows = campus(400, programmes=3, terms=6).rename({"programme": "the.programme"})
    corrections = rows.head(300).with_columns(
        student=" " + pl.col("student"), term=pl.col("term").str.replace("Fall 20", "FA"), grade=pl.lit("F")
    )
    return pl.concat([rows, corrections])


@pytest.fixture
def fetched(monkeypatch):
    """Every value that the driver is sent, pickled."""
    from rulefeed.connectors.spark import stages

    values, unpacked = [], stages._unpacked

    def spy(cell):
        values.append(pickle.dumps(value := unpacked(cell)))
        return value

    monkeypatch.setattr(stages, "_unpacked", spy)
    return values


def same(found, expected):
    assert len(expected)
    assert found.to_polars().equals(expected.to_polars())
    assert found.summaries == expected.summaries


def test_a_frame(spark, records, fetched, caplog):
    frame = spark.createDataFrame(records.with_columns(note=pl.lit("-")).to_arrow())
    options = {"view": ["findings", "grades", "outcomes"], "attributes": "the.programme", "window": 4, "alpha": 1}
    found = rulefeed.mine(frame, **options)
    assert re.search(r"different grades to \d+ attempt", caplog.text)
    same(found, rulefeed.mine(records, **options))
    assert found.filter(view="findings")
    assert b"MATH101" in b"".join(fetched)
    assert not re.search(rb"S\d{6}", b"".join(fetched))
    assert not spark.sparkContext._jsc.getPersistentRDDs()
    assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3  # with the driver


def test_files_count_in_their_order(spark, records, fetched, tmp_path):
    """A spreadsheet's CSV, long enough to be cut; a folder with a column in its names; and one that is gzipped."""
    first, second, third = records[:-1000], records[-1000:-150], records[-150:]
    text = "\ufeffResults, all terms\r\n\r\n" + first.write_csv(separator=";", line_terminator="\r\n")
    assert len(text) > 2 * 2**16
    (tmp_path / "z 1.csv").write_text(text, newline="")
    second.write_parquet(tmp_path / "2", partition_by="the.programme")
    (tmp_path / "3.csv.gz").write_bytes(gzip.compress(third.write_csv().encode()))
    paths = [tmp_path / name for name in ("z 1.csv", "2", "3.csv.gz")]
    options = {"view": "grades", "kind": "closed", "attributes": "the.programme"}
    same(rulefeed.itemsets(paths, spark=spark, **options), rulefeed.itemsets(records, **options))
    assert not re.search(rb"S\d{6}", b"".join(fetched))


def test_baskets(spark):
    baskets = [["a", "b", "b"], ["a", "c"], [], None, ["a", "b", "c"], ["b", "c"]]
    frame = spark.createDataFrame([(basket,) for basket in baskets], "items array<string>")
    options = {"min_count": 1, "all_rules": True, "taxonomy": {"a": "x", "b": "x"}}
    same(rulefeed.mine(frame, **options), rulefeed.mine(baskets, **options))


def test_no_rows(spark):
    assert not rulefeed.mine(spark.createDataFrame([], "student string, course string").limit(0), view="courses")


def test_bad_rows(spark, records, tmp_path):
    path, folder = tmp_path / "a.csv", tmp_path / "bad"
    path.write_text(records.write_csv() + "S999999,MATH101,Fall 2015,Q,MATH\n")
    with pytest.raises(rulefeed.InputError) as local:
        rulefeed.mine(path)
    with pytest.raises(rulefeed.InputError) as refused:
        rulefeed.mine(path, spark=spark)
    assert str(refused.value) == str(local.value)

    expected = rulefeed.itemsets(path, skip_bad=tmp_path / "bad.csv")
    same(rulefeed.itemsets(path, spark=spark, skip_bad=folder), expected)
    assert pl.read_csv(folder / "*.csv").equals(pl.read_csv(tmp_path / "bad.csv"))
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.glob("*.csv")} == {0o600}


def test_refusals(spark, tmp_path):
    (tmp_path / "a.xlsx").write_text("-")
    (tmp_path / "a.csv").write_text("name,course\nx,y\n")
    frame = spark.createDataFrame([], "student string, course string")
    for source, options, cause in [
        (tmp_path / "missing.csv", {"spark": spark}, "does not exist"),
        (tmp_path / "a.xlsx", {"spark": spark}, "Parquet or CSV"),
        (tmp_path / "a.csv", {"spark": spark}, "a.csv: No column is known to be the student"),
        ([["a"]], {"spark": spark}, "named by their paths"),
        (tmp_path / "a.csv", {"spark": "local"}, "spark=session"),
        (frame, {"spark": "local"}, "its own session"),
        (frame.drop("student"), {}, "the frame: No column"),
    ]:
        with pytest.raises(rulefeed.RulefeedError, match=cause):
            rulefeed.mine(source, **options)
    with pytest.raises(rulefeed.InputError, match="Only mine and itemsets"):
        rulefeed.sequences(frame)


def test_paths_mean_what_they_say(spark, tmp_path):
    """Brackets in a name, zeros in a folder's, and a pattern whose files have one name."""
    for name, text in {
        "g[1].csv": "student,course\n1,A\n",
        "g1.csv": "student,course\n1,WRONG\n",
        "by/student=007/r.csv": "course,grade\nB,A\n",
        "by/student=7/r.csv": "course,grade\nC,A\n",
        "y/1/r.csv": "student,course\n2,D\n",
        "y/2/r.csv": "student,course\n3,E\n",
        "bad/student=S123456/r.csv": "course,grade\nA,Q\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = rulefeed.itemsets([tmp_path / name for name in ("g[1].csv", "by", "y/*/r.csv")], spark=spark, min_count=1)
    assert found["items"].to_list() == [[course] for course in "ABCDE"]
    with pytest.raises(rulefeed.InputError, match="inner folders"):
        rulefeed.itemsets(tmp_path / "y", spark=spark)
    with pytest.raises(rulefeed.InputError, match=r"student=\*/r.csv, line 2"):
        rulefeed.itemsets(tmp_path / "bad", spark=spark)
    (tmp_path / "two").mkdir()
    for name in ("grade", "mark"):
        pl.DataFrame({"student": "1", "course": "A", name: "A"}).write_parquet(tmp_path / f"two/{name}.parquet")
    with pytest.raises(rulefeed.InputError, match="different columns"):
        rulefeed.itemsets(tmp_path / "two", spark=spark)


def test_a_failed_job_quotes_no_record(spark, capfd):
    frame = spark.range(1).selectExpr("concat('S12345', id) as id", "'C1' as course")
    with pytest.raises(rulefeed.InputError, match="CAST_INVALID_INPUT") as refused:
        rulefeed.mine(frame.select(frame["id"].cast("int").alias("student"), "course"))
    assert "S12345" not in "".join([*traceback.format_exception_only(refused.value), *capfd.readouterr()])
    assert refused.value.__suppress_context__


def test_the_manuals_python(spark, records, tmp_path, monkeypatch):
    records.write_parquet(path := tmp_path / "records.parquet")
    [example] = re.findall(r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / "docs/spark.md").read_text())
    exec(example.replace("records.parquet", str(path)), names := {})
    same(names["rules"], rulefeed.mine(records, view="outcomes", min_count=20))
