"""A table reads the same however it was saved."""

import csv
import datetime
import io
import tempfile
from decimal import Decimal
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from evenhand.config import Reading
from evenhand.tables import cells
from evenhand.tables.formats import delimited
from evenhand.tables.reader import read_batches, read_table
from tests.tables.helpers import read_text, refused, workbook

NAMES = ["age", "income", "job", "y"]
ROWS = [
    [31, 1234.5, "nurse, senior", "yes"],
    [45, -20.25, "None", "no"],
    [27, 300.125, "café", "no"],
    [60, 8002, "NA", "yes"],
]
EXPECT = ["y", "job"]


def text_of(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def meaning(table):
    found = {column.name.lower(): cells.categories(column) for column in table}
    return {name: [[*c.keys, None][code] for code in c.codes] for name, c in found.items()}


CLEAN = text_of([NAMES, *ROWS])
HEADER, BODY = CLEAN.split("\n", 1)
MEANING = {
    "age": ["31", "45", "27", "60"],
    "income": ["1234.5", "-20.25", "300.125", "8002"],
    "job": ["nurse, senior", "none", "café", "na"],
    "y": ["yes", "no", "no", "yes"],
}
SEMICOLONS = text_of([NAMES, *ROWS], delimiter=";")
SAVED = {
    "clean": CLEAN,
    "tabs": text_of([NAMES, *ROWS], delimiter="\t"),
    "bars": text_of([NAMES, *ROWS], delimiter="|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("8002", "8.002"),
    "thousands commas": CLEAN.replace("8002", '"8,002"'),
    "accountants": CLEAN.replace("-20.25", "(20.25)"),
    "all quoted": text_of([NAMES, *ROWS], quoting=csv.QUOTE_ALL),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "spaces": CLEAN.replace(",", ", "),
    "titles": "Loans; 2024, first quarter\nExported:,Monday\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "band above the header": "Person,,,Outcome\n" + CLEAN,
    "rule below the header": f"{HEADER}\n---,------,---,-\n{BODY}",
    "empty rows": CLEAN.replace("no\n", "no\n\n,,,\n  \n") + ",,,\n",
    "comments": CLEAN + "# end of export\n",
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "header's case": f" AGE,Income ,Job,Y\n{BODY}",
    "column order": text_of(row[::-1] for row in [NAMES, *ROWS]),
    "joined files": text_of([NAMES, *ROWS[:2], NAMES, *ROWS[2:]]),
    "column repeated": text_of([*row, row[0]] for row in [NAMES, *ROWS]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_text_file_reads_alike_however_it_is_saved(tmp_path, form):
    assert meaning(read_text(tmp_path, SAVED[form], EXPECT)) == MEANING


@given(
    rows=st.lists(st.lists(st.text('ab ,;|"\t\n', max_size=5), min_size=2, max_size=2), max_size=9),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    batch=st.integers(20, 60),
)
@example(rows=[["", ";;;;"], ["", ";;;;\n"]], separator=",", line_end="\n", batch=20)
def test_what_a_csv_writer_wrote_comes_back_in_any_batches(rows, separator, line_end, batch):
    rows = [[*row, "end"] for row in rows]
    text = text_of([["p", "q", "r"], *rows], delimiter=separator, lineterminator=line_end)
    # Lines that could each be a row are refused instead, as test_rows.py shows.
    broken = [[cell for cell in row if "\n" in cell] for row in rows]
    assume(all("".join(found).count(separator) < 2 for found in broken))
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(delimited, "_BATCH_CHARACTERS", batch),
    ):
        table = read_text(Path(folder), text, ["p", "r"])
    assert table.rows() == [tuple(cell.strip() or None for cell in row) for row in rows]


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("", ["is empty"]),
        (CLEAN + "1,2,clerk, junior,no\n", ["line 6", "found 5 fields", "quotes"]),
        (CLEAN + "1,2\n", ["line 6", "found 2 fields"]),
        (CLEAN + '1,2,"clerk,no\n', ["line 6", "quotation mark"]),
        (f"{HEADER}\nyears,EUR,,\n{BODY}", ["'years'", "row of units"]),
        (CLEAN + "Total,9516.375,,2\n", ["'Total'", "row of totals"]),
        (CLEAN.replace("income", "Age"), ["two columns named 'Age'"]),
        ("amount;job;y\n1,234;a;no\n", ["'amount'", "'1,234'", "`decimal`"]),
        ("amount;job;y\n1.234;a;no\n", ["'amount'", "'1.234'", "`decimal`"]),
        ("amount;job;y\n1,5;a;no\n1.5;a;no\n1.234;a;no\n", ["'amount'", "`decimal`"]),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(tmp_path, text, phrases):
    with refused("table.csv", *phrases):
        read_text(tmp_path, text, EXPECT)


def test_spaces_may_follow_a_quoted_field(tmp_path):
    table = read_text(tmp_path, '"job" ,"y" \n"a, ""b"" , c"  , "no" \n"d\ne","yes"\n')
    assert table.to_dict(as_series=False) == {"job": ['a, "b" , c', "d\ne"], "y": ["no", "yes"]}


def test_total_may_be_a_category(tmp_path):
    assert read_text(tmp_path, "knee,y\nTotal,1\nPartial,0\nTotal,1\n").height == 3


@pytest.mark.parametrize(
    ("column", "decimal", "values"),
    [
        (["1,234", "7"], ",", [1.234, 7]),
        (["1,234", "7"], ".", [1234, 7]),
        (["1.234", "7"], ",", [1234, 7]),
        (["1.234", "7"], ".", [1.234, 7]),
        (["(1,234)", "0,5"], None, [-1.234, 0.5]),
        (["1.234", "0.5"], ",", [1.234, 0.5]),
    ],
)
def test_thousands_are_told_from_decimals(tmp_path, column, decimal, values):
    table = read_text(tmp_path, "x;y\n" + "".join(f"{x};1\n" for x in column), decimal=decimal)
    assert cells.numbers(table["x"]).tolist() == values


def test_thousands_that_contradict_the_other_columns_are_refused(tmp_path):
    text = "rate;amount\n" + "".join(f"0,5;{i},250\n" for i in range(1, 21))
    assert cells.numbers(read_text(tmp_path, text)["amount"])[0] == 1.25
    with refused("'amount'", "'1,250'", "`decimal`"):
        read_text(tmp_path, text + "0,5;731\n")
    table = read_text(tmp_path, text + "0,5;731\n", decimal=".")
    assert [cells.numbers(column)[0] for column in table] == [0.5, 1250]


def test_a_decimal_mark_that_later_rows_contradict_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", 20)
    (tmp_path / "t.csv").write_text("x\ty\n" + "1.234\t1\n" * 9 + "0,5\t1\n")
    with refused("later rows"):
        list(read_batches(tmp_path / "t.csv"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_text_is_utf8_unless_the_key_says_otherwise(tmp_path, encoding):
    assert meaning(read_text(tmp_path, CLEAN, encoding=encoding)) == MEANING
    with refused("`encoding`"):
        read_table(tmp_path / "table.csv")


@pytest.mark.parametrize("above", ["", "|a comment\n", f"{HEADER}\n"])
def test_columns_names_a_file_with_no_header(tmp_path, above):
    assert meaning(read_text(tmp_path, above + BODY, EXPECT, columns=NAMES)) == MEANING


def test_a_value_that_is_also_a_columns_name_makes_no_header(tmp_path):
    text = "31,f,stay\n45,m,churn\n27,f,stay\n"
    table = read_text(tmp_path, text, ["churn", "sex"], columns=["age", "sex", "churn"])
    assert table["churn"].to_list() == ["stay", "churn", "stay"]


def test_a_missing_column_is_explained(tmp_path):
    (path := tmp_path / "t.csv").write_text(CLEAN)
    with refused("no column 'incme'", "Did you mean 'income'?"):
        read_table(path, expect=["incme", "y"], only_for="the model")
    path.write_text(BODY)
    with refused("no header", "`columns`"):
        read_table(path, expect=["y"], only_for="the model")


def test_an_optional_column_is_kept_if_it_is_there(tmp_path):
    (path := tmp_path / "t.csv").write_text(CLEAN)
    table = read_table(path, expect=["y"], only_for="the model", optional=["Age", "ward"])
    assert table.columns == ["age", "y"]


def test_the_users_own_marks_are_missing(tmp_path):
    text = "chol,sex\n0.0,0\n-9,Unknown\n200,1\n"
    everywhere = read_text(tmp_path, text, missing=[-9, "unknown"])
    assert everywhere.rows() == [("0.0", "0"), (None, None), ("200", "1")]
    by_column = read_text(tmp_path, text, missing={"CHOL": [0]})
    assert by_column.rows() == [(None, "0"), ("-9", "Unknown"), ("200", "1")]


def test_a_table_is_found_in_a_workbook(tmp_path, caplog):
    table = [["Loans"], [], [*NAMES, "remarks"], *ROWS[:2], [], *ROWS[2:]]
    path = workbook(tmp_path, {"Notes": [["a", "b"], [1, 2]], "Loans": table}, top=2, left=1)
    assert meaning(read_table(path, expect=EXPECT)) == MEANING | {"remarks": [None] * 4}
    assert not caplog.records


def test_decimal_marks_a_workbooks_text_and_leaves_its_numbers(tmp_path):
    path = workbook(tmp_path, {"S": [["a", "b", "c"], ["0,5", "8.002", 8.002], ["1,5", "7", 1]]})
    with refused("'8.002'", "`decimal`"):
        read_table(path)
    table = read_table(path, Reading(decimal=","))
    assert [cells.numbers(column)[0] for column in table] == [0.5, 8002, 8.002]


def test_a_workbook_keeps_every_digit(tmp_path):
    path = workbook(tmp_path, {"S": [["a", "b"], [1.23456789012e-9, 1], [0.1234567890123, 2]]})
    assert read_table(path)["a"].to_list() == [1.23456789012e-9, 0.1234567890123]


def test_sheet_chooses_among_sheets_that_fit(tmp_path):
    path = workbook(tmp_path, {"2023": [NAMES, *ROWS[:1]], "Now": [NAMES, *ROWS]})
    with refused("'2023', 'Now'", "`sheet`"):
        read_table(path, expect=EXPECT)
    heights = [read_table(path, Reading(sheet=sheet)).height for sheet in ("now", 2, "2", 2023)]
    assert heights == [4, 4, 4, 1]
    with refused("Did you mean 'Now'?"):
        read_table(path, Reading(sheet="Nov"))


def test_a_workbooks_row_of_totals_is_refused(tmp_path):
    with refused("row of totals"):
        read_table(workbook(tmp_path, {"S": [NAMES, *ROWS, ["Total", 9516.375]]}))


def test_parquet_and_frames_read_as_the_csv_does(tmp_path):
    frame = pd.DataFrame(ROWS, columns=NAMES)
    frame.to_parquet(tmp_path / "t[1].PARQUET")
    typed = frame.astype({"age": "Int64", "income": "float32", "job": "category"})
    lazy = pl.from_pandas(frame).lazy()
    for source in (tmp_path / "t[1].PARQUET", frame, typed, frame.astype(object), lazy):
        assert meaning(read_table(source)) == MEANING


def test_every_kind_of_null_in_a_frame_is_missing():
    frame = pd.DataFrame(
        {
            "mixed": [1, None, np.nan, pd.NA],
            "flag": pd.array([True, None, None, None], "boolean"),
            "day": pd.to_datetime(["2024-01-31", None, None, None]),
        }
    )
    assert read_table(frame).null_count().row(0) == (3, 3, 3)


def test_other_types_become_numbers_or_are_refused():
    frame = pl.DataFrame({"price": [Decimal("1.50")], "stay": [datetime.timedelta(minutes=1)]})
    assert read_table(frame).row(0) == (1.5, 60)
    nested = frame.with_columns(codes=pl.Series([[1, 2]]))
    with refused("'codes'", "`drop`"):
        read_table(nested)
    assert read_table(nested, ignore=["codes"]).height == 1


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("t.parquet", "Parquet"),
        ("t.xlsx", "workbook"),
        ("t.csv.gz", "gzip"),
        ("t.feather", "Feather"),
        ("t.sav", ".sav file"),
        ("t.dta", ".dta file"),
        ("t.sas7bdat", ".sas7bdat file"),
    ],
)
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name, phrase):
    (tmp_path / name).write_text(CLEAN)
    with refused(name, phrase):
        read_table(tmp_path / name)


def test_a_wrong_path_is_explained(tmp_path):
    (tmp_path / "north.csv").touch()
    with refused("Did you mean 'north.csv'?"):
        read_table(tmp_path / "nroth.csv")
    with refused("Did you mean 'north.csv'?"):
        read_table(tmp_path / "north.xlsx")
    with refused("Check the path"):
        read_table(tmp_path / "west.csv")
    with refused("is a folder"):
        read_table(tmp_path)
