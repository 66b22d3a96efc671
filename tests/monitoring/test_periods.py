import datetime

import polars as pl
import pytest

from evenhand import EvenhandError
from evenhand.tables.times import read_periods


@pytest.mark.parametrize(
    ("written", "periods"),
    [
        (["2026-02-01", "2025-12-31", "2026-02-28 23:10"], ["2025-12", "2026-02"]),
        (["01/02/2026", "31/12/2025", "28/02/2026"], ["2025-12", "2026-02"]),
        (["2/1/26", "12/31/25", "2/28/26"], ["2025-12", "2026-02"]),
        (["1 Feb 2026", "December 31, 2025", "28th February 2026"], ["2025-12", "2026-02"]),
        (
            ["2026-02-01T00:10:00+02:00", "2025-12-31T23:50:00Z", "2026-02-03"],
            ["2025-12", "2026-02"],
        ),
        ([46054.0, 46022.9, 46081.0], ["2025-12", "2026-02"]),
        ([20260201, 20251231, 20260228], ["2025-12", "2026-02"]),
        (["2026-Q1", "2025-Q4", "2026-q1 "], ["2025-Q4", "2026-Q1"]),
        (["Q1 2026", "Q4 2025", "Q1 2026"], ["Q4 2025", "Q1 2026"]),
        (["Apr 2026", "Dec 2025", "Apr 2026"], ["Dec 2025", "Apr 2026"]),
        (["2026-10", "2026-9", "2026-10"], ["2026-9", "2026-10"]),
        (["01.2026", "12.2025", "01.2026"], ["12/2025", "01/2026"]),
        (["2026-W10", "2026-W9", "2026-W10"], ["2026-W9", "2026-W10"]),
        ([202603, 202512, 202603], ["202512", "202603"]),
        (["10", "9", "10.0"], ["9", "10"]),
        (["April", "February", "April"], ["February", "April"]),
        (["wave 10", "wave 9", "wave 10"], ["wave 9", "wave 10"]),
    ],
)
def test_periods_come_in_their_true_order(written, periods):
    names, codes = read_periods(pl.Series("when", [*written, None]), "new.csv")
    assert [name.upper() for name in names] == [name.upper() for name in periods]
    assert codes.tolist() == [1, 0, 1, -1]


@pytest.mark.parametrize("written", [["Nov", "Dec", "Jan"], ["pilot", "launch", "after"]])
def test_other_words_keep_the_order_of_the_rows(written):
    assert read_periods(pl.Series("when", written), "new.csv")[0] == written


def test_a_column_of_dates_needs_no_text():
    days = pl.Series("when", [datetime.date(2026, 3, 9), datetime.date(1969, 12, 31)])
    assert read_periods(days, "new.csv")[0] == ["1969-12", "2026-03"]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["01/02/2026", "01/03/2026"], "could have the day or the month first"),
        (["2026-01-31", "soon"], "'soon' is no date"),
        (["2026-01-31", "2026-02-30"], "'2026-02-30' is no date"),
    ],
)
def test_an_unclear_date_is_refused(written, message):
    with pytest.raises(EvenhandError, match=f"new.csv, column 'when'.*{message}"):
        read_periods(pl.Series("when", written), "new.csv")
