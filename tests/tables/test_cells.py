"""What one cell means."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.tables import cells
from evenhand.tables.times import read_times
from tests.tables.helpers import refused

CELLS = st.lists(
    st.none() | st.text("01.,-e% aAé?", max_size=6) | st.floats().map(str), min_size=1, max_size=8
)


def keys(*values):
    found = cells.categories(pl.Series(values))
    return [found.keys[code] if code >= 0 else None for code in found.codes.tolist()]


def test_the_ways_of_writing_a_number():
    written = {
        **dict.fromkeys(["1234.5", "+1234.50", "1.2345E3", "１２３４.５", "$1,234.50"], 1234.5),
        **dict.fromkeys(["1234,5", "1.234,5 €", "1\u00a0234,5", "1'234.5"], 1234.5),
        **dict.fromkeys(["−1234.5", "(1,234.50)", "($1,234.50)", "1.234,5-", "-$1234.5"], -1234.5),
        **{"12.5%": 0.125, "(50%)": -0.5, "12,34,567": 1234567, "1.234.567": 1234567, ".5": 0.5},
    }
    assert cells.numbers(pl.Series(list(written))).tolist() == list(written.values())


def test_missing_marks_are_no_text_and_text_is_no_number():
    marks = ["?", "NA", "n/a", "NaN", "null", "None", "-", "#DIV/0!", "inf", "-Infinity", None]
    text = ["about 5", "5 kg", "10-20", "2024-01-31", "1,2,3", "<5", "(5", "5--"]
    column = pl.Series(marks + text)
    assert np.isnan(cells.numbers(column)).all()
    assert column.filter(cells.unreadable(column)).to_list() == text


@pytest.mark.parametrize(
    "spellings",
    [
        ["1", "1.0", "01", "+1", "1e0"],
        ["0", "-0.0"],
        ["Female", "female ", "FEMALE", "Ｆｅｍａｌｅ", "female\0"],
        ["café owner", "cafe\u0301  owner", "Café\u00a0owner"],
    ],
)
def test_spellings_of_one_value_are_one_category(spellings):
    assert set(keys(*spellings)) == {spellings[0].lower()}


def test_a_typed_column_has_the_categories_of_its_text():
    assert keys(1, 2) == keys(1.0, 2.0) == keys("1", "2")
    assert keys(True, False) == keys("TRUE", "False")
    assert keys(0.5, float("nan"), None) == ["0.5", None, None]


def test_none_and_na_are_categories_and_a_question_mark_is_not():
    assert keys("None", "NA", "EU", "?", " ") == ["none", "na", "eu", None, None]


def test_long_identifiers_keep_every_digit():
    long = pl.Series(["12345678901234567890", "12345678901234567891"])
    assert keys(*cells.compact(long)) == long.to_list()


def test_a_category_is_shown_in_its_commonest_spelling():
    assert cells.categories(pl.Series(["MALE", "Male", "Male"])).spellings.to_list() == ["Male"]


@settings(max_examples=25)
@given(CELLS)
def test_a_cell_means_the_same_alone_as_among_others(values):
    column = pl.Series(values, dtype=pl.String)
    alone = [column[i : i + 1] for i in range(len(column))]
    np.testing.assert_array_equal(cells.numbers(column), [cells.numbers(c)[0] for c in alone])
    assert keys(*column) == [keys(*cell)[0] for cell in alone]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8))
def test_numbers_survive_being_written_as_text(values):
    text = pl.Series([repr(value) for value in values])
    assert cells.numbers(text).tolist() == values
    assert keys(*cells.compact(text)) == keys(*text)


@pytest.mark.parametrize(
    "rising",
    [
        ["2023-12-31", "2024-01-02", "2024-02-01"],
        ["31/12/2023", "02/01/2024", "01/02/2024"],
        ["12/31/23", "1/2/24", "2/1/24"],
        ["31.12.2023", "2.1.2024", "1.2.2024"],
        ["31 Dec 2023", "2 Jan 2024", "1 Feb 2024"],
        ["December 31, 2023", "January 2, 2024", "February 1, 2024"],
        ["2024-01-02 9:05", "2024-01-02T10:00:00", "2024-01-02 1:00 PM"],
        ["2024-01-02T10:00:00+02:00", "2024-01-02T09:00:00Z", "2024-01-02T08:00:00-05:00"],
        ["2023-12", "2024-01", "2024-10"],
        ["9", "10", "100"],
    ],
)
def test_dates_are_ordered_by_time(rising):
    *times, blank = read_times(pl.Series([*rising, "NA"]), "file")
    assert times[0] < times[1] < times[2] and np.isnan(blank)


def test_dates_whose_order_is_in_doubt_are_refused():
    with refused("day or the month first"):
        read_times(pl.Series(["01/02/2024", "02/01/2024"]), "file")
    with refused("'soon' is no date"):
        read_times(pl.Series(["2024-01-31", "soon"]), "file")
