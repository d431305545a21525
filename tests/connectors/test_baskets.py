import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import rulefeed


def lists(baskets):
    starts, items, names = baskets
    assert len(set(names)) == len(names)
    return [[names[item] for item in basket] for basket in np.split(items, starts[1:-1])]


@pytest.mark.parametrize(
    "source",
    [
        [[3, 1], [], [1, 2]],
        [("3", "1"), None, ["1", "2"]],
        [[3, None, "1"], [float("nan"), ""], [1.0, np.int8(2)]],
        [np.array([3, 1]), set(), pl.Series([1, 2])],
        pl.Series([[3, 1], [], [1, 2]]),
        pl.Series([[3, None, 1], None, [1, 2]]),
        pl.Series([["3", "1"], [""], ["1", "2"]]).cast(pl.List(pl.Categorical)),
        pl.Series([[3, 1], [], [1, 2]]).to_pandas(),
        "3 1 \r\n\n1\t2\n",
    ],
)
def test_items_become_text_and_blanks_are_never_items(read, source):
    assert lists(read.load(source, name="a.dat")) == [["3", "1"], [], ["1", "2"]]


def test_items_are_taken_as_they_are(read):
    assert lists(read.load([["math 101", " a", "NULL"]])) == [["math 101", " a", "NULL"]]
    assert lists(read.load([[-1, 2**40]])) == [["-1", str(2**40)]]
    assert lists(read.load([[1, 2**70]])) == [["1", str(2**70)]]


def test_several_files_share_their_items(read):
    Path("a.dat").write_text("x y\n")
    Path("b.dat").write_text("z x\n")
    assert lists(read.load(["a.dat", "b.dat"])) == [["x", "y"], ["z", "x"]]
    Path("c.csv").write_text("student,course\n")
    assert "cannot be mixed" in read.refusal(["a.dat", "c.csv"])


@pytest.mark.parametrize(
    ("source", "message"),
    [([["a"], "bc"], "index 1"), ([["a", ["b"]]], "flat list"), (pl.Series([1]), "holds lists"), (5, "not int")],
)
def test_refusals(read, source, message):
    assert message in read.refusal(source)


GROCERIES = [{"green tea", "jam"}, {"green tea"}, {"jam", "rye bread", "green tea"}]
ROWS = "green tea,jam\ngreen tea\njam,rye bread,green tea\n"
PADDED = "green tea,jam,\ngreen tea,,\njam,rye bread,green tea\n"
ONE_HOT = "green tea,jam,rye bread\n1,1,0\n1,0,0\n1,1,1\n"
LONG = pd.DataFrame([(at, item) for at, basket in enumerate(GROCERIES) for item in basket], columns=["bill", "item"])
LISTS = [sorted(basket) for basket in GROCERIES]
WIDE = pd.DataFrame([[*basket, None, None][:3] for basket in LISTS])
CROSSED = pd.crosstab(LONG["bill"], LONG["item"])


def sets(baskets):
    return list(map(set, lists(baskets)))


def workbook(text):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for place, line in enumerate(text.splitlines()):
            sheet.write_row(place, 0, line.split(","))
    return buffer.getvalue()


BY_ROW = {
    "commas.csv": ROWS,
    "semicolons.txt": ROWS.replace(",", "; "),
    "bars.txt": ROWS.replace(",", "|"),
    "tabs.dat": ROWS.replace(",", "\t"),
    "excel.csv": "sep=;\n" + PADDED.replace(",", ";") + ";;\n\n",
    "pasted.csv": "```csv\n# Exported today\n" + ROWS.replace(" ", "\xa0", 1) + "```\n",
    "titled.csv": "Sales of March,,\n,,\n" + PADDED,
    "arules-single.csv": LONG.set_axis(["transactionID", "item"], axis=1).to_csv(index=False),
    "arules.txt": '"green tea" "jam"\n"green tea"\n"jam" "rye bread" "green tea"\n',
    "arules-frame.csv": '"","items"\n"1","{green tea,jam}"\n"2","{green tea}"\n"3","{green tea,jam,rye bread}"\n',
    "numbered.csv": "Item 1,Item 2,Item 3\n" + PADDED,
    "counted.csv": "Item(s),Item 1,Item 2,Item 3\n2,green tea,jam,\n1,green tea,,\n3,jam,rye bread,green tea\n",
    "with-ids.csv": "Transaction ID,Bought\n7,green tea,jam\n8,green tea\n9,jam,rye bread,green tea\n",
    "pandas-index.csv": WIDE.to_csv(),
    "pandas-wide.csv": WIDE.to_csv(index=False, na_rep="NA"),
    "pandas-lists.csv": pd.DataFrame({"items": LISTS}).to_csv(index=False),
    "arrays.json": json.dumps(LISTS),
    "arrays.jsonl": "\n".join(map(json.dumps, LISTS)),
    "rows.xlsx": workbook(ROWS),
    "lists.parquet": pd.DataFrame({"bill": [1, 2, 3], "bought": LISTS}).to_parquet(),
}


@pytest.mark.parametrize("name", BY_ROW)
def test_a_basket_on_each_row(read, name):
    assert sets(read.load(BY_ROW[name], name=name, input_format="baskets")) == GROCERIES


ONE_HOTS = {
    "ones.csv": ONE_HOT,
    "mlxtend.csv": CROSSED.astype(bool).rename_axis(None).to_csv(),
    "words.tsv": ONE_HOT.replace("1", "Yes").replace("0", "").replace(",", "\t"),
    "floats.csv": ONE_HOT.replace("0", "0.0").replace("1", "1E+00"),
    "ones.xlsx": workbook(ONE_HOT),
    "truths.parquet": CROSSED.astype(bool).to_parquet(index=False),
}


@pytest.mark.parametrize("named", ["one-hot", None])
@pytest.mark.parametrize("name", ONE_HOTS)
def test_a_column_for_each_item(read, name, named):
    assert sets(read.load(ONE_HOTS[name], name=name, input_format=named)) == GROCERIES


@pytest.mark.parametrize(
    "source",
    [
        LONG,
        CROSSED,
        CROSSED.astype(bool),
        CROSSED.astype(pd.SparseDtype(bool, False)),
        CROSSED.astype("boolean"),
        LONG.assign(count=1).groupby(["bill", "item"]).sum().unstack(),
        pl.read_csv(ONE_HOT.encode()).lazy(),
        pd.DataFrame({"bill": [7, 8, 9], "bought": LISTS}),
        pl.from_pandas(LONG).group_by("bill", maintain_order=True).agg("item"),
        LONG.groupby("bill")["item"].unique(),
        LONG.astype("category").groupby("bill")["item"].unique().reset_index(),
        LONG.groupby("bill")["item"].apply(set),
    ],
)
def test_frames_are_read_as_they_are(read, source):
    assert sets(read.load(source)) == GROCERIES


def test_any_name_can_be_a_columns_item_and_any_value_its_absence(read):
    assert sets(read.load("^a$,*\n1,-\n1,1\n", absent="-")) == [{"^a$"}, {"^a$", "*"}]


def test_a_frame_with_an_item_in_each_cell_and_a_bare_matrix(read):
    assert sets(read.load(WIDE, input_format="baskets")) == GROCERIES
    assert sets(read.load(pd.read_csv(io.StringIO(BY_ROW["counted.csv"])), input_format="baskets")) == GROCERIES
    matrix, places = CROSSED.to_numpy(), [{"0", "1"}, {"0"}, {"0", "1", "2"}]
    assert sets(read.load(matrix)) == sets(read.load(matrix.astype(bool))) == places
    assert sets(read.load(matrix.tolist(), input_format="one-hot")) == places
    assert "one-hot" in read.refusal(matrix.astype(bool).tolist())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@CONVERTED_FROM_TEXT\n@ITEM=1=green tea\n@ITEM=2=jam\n1 2\n% note\n1\n", GROCERIES[:2]),
        ("1 2:30:10 20\n1:5:5\n", [{"1", "2"}, {"1"}]),
        (BY_ROW["tabs.dat"], GROCERIES),
        (BY_ROW["arules.txt"], GROCERIES),
        ("tea,jam\ntea\n", [{"tea", "jam"}, {"tea"}]),
        ("x^2 y\n", [{"x^2", "y"}]),
        ("#tea @jam\n#tea\n", [{"#tea", "@jam"}, {"#tea"}]),
        ("a 1,5\n" + "a b\n" * 4, [{"a", "1,5"}] + [{"a", "b"}] * 4),
    ],
)
def test_a_dat_file_needs_no_option(read, text, expected):
    assert sets(read.load(text, name="a.dat")) == expected


@pytest.mark.parametrize(
    ("name", "text", "option", "expected"),
    [
        ("fimi.txt", "1 2 3\n1 2\n2 3\n", "dat", [{"1", "2", "3"}, {"1", "2"}, {"2", "3"}]),
        ("rows.csv", ROWS, "baskets", GROCERIES),
        ("rows.dat", ROWS, "baskets", GROCERIES),
        ("bills.csv", CROSSED.rename(index="T{}".format).to_csv(), "one-hot", GROCERIES),
    ],
)
def test_a_refusal_names_the_option_that_reads_the_file(read, name, text, option, expected):
    assert f"--input-format {option}" in read.refusal(text, name=name)
    assert sets(read.load(text, name=name, input_format=option)) == expected


@pytest.mark.parametrize("named", [None, "baskets"])
@pytest.mark.parametrize(
    ("header", "offered", "columns"),
    [
        ("Member,itemDescription,Day", "student=BASKET --column course=itemDescription", "Member itemDescription"),
        ("InvoiceNo,Article,Day", "student=InvoiceNo --column course=ITEM", "InvoiceNo Article"),
    ],
)
def test_a_row_for_each_item_is_never_taken_for_a_basket(read, header, offered, columns, named):
    text = f"{header}\n1,TEA,Mon\n1,JAM,Mon\n2,TEA,Tue\n"
    assert f"--column {offered}" in read.refusal(text, input_format=named)
    typed = [f"{role}={name}" for role, name in zip(["student", "course"], columns.split(), strict=True)]
    assert read(text, "student course", column=typed) == [("1", "TEA"), ("1", "JAM"), ("2", "TEA")]


def test_a_table_of_counts_is_not_offered_as_rows_of_items(read):
    for source in (2 * CROSSED, (2 * CROSSED).to_csv()):
        assert read.refusal(source).endswith("write 1 for every count, and use --input-format one-hot")
    assert read.refusal("1,2,3\n4,5,6\n").endswith("--input-format baskets")


@pytest.mark.parametrize("other", ["Tea", "tea.", "\uff54ea", "teas"])
def test_items_that_look_alike_stay_apart_with_a_warning(read, caplog, other):
    assert sets(read.load(f"tea,jam\n{other}\n", input_format="baskets")) == [{"tea", "jam"}, {other}]
    assert (f"'tea' and '{other}' are two" in caplog.text) == (other != "teas")


def test_a_named_delimiter_settles_any_doubt(read):
    assert sets(read.load("age=[1,5) x\n", name="a.dat", delimiter="space")) == [{"age=[1,5)", "x"}]
    assert read("student:course\nS1:M\n", "student course", delimiter=":") == [("S1", "M")]
    assert "--delimiter is tab, space or one sign" in read.refusal(ROWS, delimiter="comma")


@pytest.mark.parametrize(
    ("text", "named", "cause"),
    [
        (ONE_HOT.replace("1,1,1", "1,3,1"), "one-hot", "Column 2, 'jam', holds something other than 1 and 0"),
        (ONE_HOT + "1,0\n", "one-hot", "Line 5 is bad"),
        (ONE_HOT.partition("\n")[2], "one-hot", "needs a header"),
        ('tea,"jam\ntea\n', "baskets", "unclosed quote"),
        ("\n", "dat", "It is empty"),
        ("1 2 -1 3 -1 -2\n", "dat", "rulefeed sequences"),
    ],
)
def test_what_cannot_be_baskets(read, text, named, cause):
    assert cause in read.refusal(text, input_format=named)


def test_mlxtends_own_frame_gives_mlxtends_itemsets():
    mlxtend = pytest.importorskip("mlxtend.frequent_patterns")
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 8)) < 0.4, columns=list("abcdefgh"))
    theirs = mlxtend.apriori(frame, 0.05, use_colnames=True)
    ours = rulefeed.itemsets(frame, min_support=0.05, min_count=1, max_length=0)
    assert {frozenset(row.items): row.count for row in ours} == {
        items: round(200 * support) for support, items in theirs.itertuples(index=False)
    }


@pytest.mark.parametrize("form", [list, pl.Series, pd.Series])
def test_each_item_of_a_flat_sequence_is_a_step(form):
    found = rulefeed.sequences(form([["a", "b"], ["a", "c"]]), min_count=1)
    assert {"".join(f"({''.join(step)})" for step in row.steps): row.count for row in found} == {
        "(a)": 2,
        **dict.fromkeys(["(b)", "(c)", "(a)(b)", "(a)(c)"], 1),
    }
