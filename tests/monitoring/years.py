"""Generated years of new rows."""

import numpy as np
import polars as pl

from tests.support import people


def year(rows_a_month=400, seed=100, months=12, **keys):
    rows = people(rows_a_month * months, seed=seed, **keys)
    return rows.with_columns(month=np.repeat(np.arange(1, months + 1), rows_a_month))


def changed(rows, column, value, since=7, share=1.0):
    """From the month `since`, this share of the rows takes the value."""
    chosen = pl.Series(np.random.default_rng(5).random(rows.height) < share)
    later = (pl.col("month") >= since) & chosen
    return rows.with_columns(pl.when(later).then(value).otherwise(column).alias(column))


def alarms(results):
    return {alarm["name"]: alarm for alarm in results["alarms"]}
