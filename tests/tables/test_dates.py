"""What counts as a date, for the encoding and for holding out the latest rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from evenhand.tables.times import read_times
from tests.support import people
from tests.tables.helpers import encoded, only_site, refused

# Half a year apart, so that every form tells them apart. Their days show which part is the day.
DAYS = pd.date_range("1998-04-13", periods=12, freq=pd.DateOffset(months=6, days=1))
FORMS = [
    *("%b-%Y", "%B %Y", "%b-%y", "%b %y", "%b%Y", "%b. %Y", "%B, %Y", "%b'%y", "%Y-%b", "%Y %B"),
    *("%m/%Y", "%m-%Y", "%Y-%m", "%Y/%m", "%YM%m", "%Y年%m月", "%G-W%V", "%YH{half}"),
    *("%YQ{quarter}", "%Y-Q{quarter}", "Q{quarter} %Y", "Q{quarter}-%y", "{quarter}Q%y"),
    *("%d%b%Y", "%d%b%y", "%d%b%Y:10:30:00", "%Y-%b-%d", "%dth %B %Y", "%B %dth, %Y"),
    *("%a, %d %b %Y", "%b %d %Y", "%b-%d-%Y", "%d-%b-%y", "%Y-%m-%d/%Y-%m-28", "%d.%m.%Y"),
]


def written(form):
    return [
        day.strftime(form.format(quarter=day.quarter, half=(day.quarter + 1) // 2)) for day in DAYS
    ]


@pytest.mark.parametrize("form", FORMS)
def test_a_date_is_no_feature_and_orders_the_rows(form):
    order = np.random.default_rng(0).permutation(120) % 12
    column = pl.Series("opened", written(form)).gather(order)
    ranks = np.unique(read_times(column, "t"), return_inverse=True)[1]
    assert ranks.tolist() == order.tolist()
    assert "dates" in encoded(people(120).select("income", "sex", "y", column)).warnings[0]


def test_a_month_with_a_point_is_not_ordered_as_a_number():
    frame = people(120).with_columns(opened=pl.Series(written("%m.%Y") * 10))
    site = only_site(frame, holdout={"last": 0.25, "by": "opened"})
    assert set(site.test.source % 12) == {9, 10, 11}


def test_short_and_long_names_of_months_may_mix():
    times = read_times(pl.Series(["Sept 2020", "oct 2020", None, "August 2020"]), "t")
    assert times[3] < times[0] < times[1]
    assert np.isnan(times[2])


def test_a_date_with_no_clear_year_has_no_order():
    with refused("'20-Apr'", "2024-01-31"):
        read_times(pl.Series("opened", ["20-Apr", "20-Apr"]), "t")


@pytest.mark.parametrize(
    "values",
    [
        ["decile 10", "market-20", "junior 12"],
        ["April", "May", "June"],
        ["Q1", "Q2", "Q3"],
        ["10-19", "20-29", "30-39"],
        ["1000-1999", "2000-2999", "0-999"],
        ["8471-01", "8471-02", "H1-10"],
    ],
)
def test_what_only_resembles_a_date_is_a_category(values):
    assert "kind" in encoded(people(120).with_columns(kind=pl.Series(values * 40))).names
