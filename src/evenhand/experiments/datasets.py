"""The public data sets, cleaned as the papers cleaned them."""

from functools import cache
from pathlib import Path

import polars as pl

from evenhand.experiments import sources
from evenhand.experiments.partitions import Split

_ADULT_COLUMNS = [
    "age", "workclass", "fnlwgt", "education", "education_num", "marital_status", "occupation",
    "relationship", "race", "sex", "capital_gain", "capital_loss", "hours_per_week",
    "native_country", "income",
]  # fmt: skip
_ADULT_NUMBERS = ["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
# The census caps `capital_gain` at this value, so it is no real amount.
_CENSORED_GAIN = 99_999

HOSPITAL_COLUMNS = [
    "age", "sex", "cp", "trestbps", "chol", "fbs", "restecg", "thalach", "exang", "oldpeak",
    "slope", "ca", "thal", "num",
]  # fmt: skip


def adult() -> Split:
    """UCI Adult in its given split: 40,807 rows. The label is `income`."""
    return Split(
        _read_adult(sources.locate(sources.ADULT_TRAIN)).clone(),
        _read_adult(sources.locate(sources.ADULT_TEST)).clone(),
    )


@cache
def _read_adult(path: Path) -> pl.DataFrame:
    """Without the survey weight, repeated rows and incomplete ones."""
    return (
        pl.read_csv(
            path,
            has_header=False,
            schema=dict.fromkeys(_ADULT_COLUMNS, pl.String),
            comment_prefix="|",
        )
        .drop("fnlwgt")
        .select(pl.all().str.strip_chars(" .").replace("?", None))
        .unique(maintain_order=True)
        .drop_nulls()
        .cast(dict.fromkeys(_ADULT_NUMBERS, pl.Int64))
        .filter(pl.col("capital_gain") != _CENSORED_GAIN)
    )


def compas() -> pl.DataFrame:
    """ProPublica's two-year data: 6,172 rows, with no names. The label is `two_year_recid`."""
    return _read_compas(sources.locate(sources.COMPAS)).clone()


@cache
def _read_compas(path: Path) -> pl.DataFrame:
    """The filter is that of ProPublica's own analysis."""
    time_in_jail = pl.col("c_jail_out").str.to_datetime() - pl.col("c_jail_in").str.to_datetime()
    return (
        pl.read_csv(path, infer_schema_length=None)
        .filter(
            pl.col("days_b_screening_arrest").is_between(-30, 30),
            pl.col("is_recid") != -1,
            pl.col("c_charge_degree") != "O",
            pl.col("score_text") != "N/A",
        )
        .select(
            "age",
            "age_cat",
            "sex",
            "race",
            "priors_count",
            "c_charge_degree",
            "score_text",
            "decile_score",
            "days_b_screening_arrest",
            time_in_jail.dt.total_days().alias("days_in_jail"),
            "two_year_recid",
        )
    )


def hospitals() -> dict[str, Path]:
    """The four UCI heart-disease files, unedited. They have no header: see `HOSPITAL_COLUMNS`."""
    return {site: sources.locate(source) for site, source in sources.HOSPITALS.items()}


def acs() -> pl.DataFrame:
    """The folktables ACSIncome task for 2018, with a `STATE` column. The label is `PINCP`."""
    return pl.read_parquet(sources.locate(sources.ACS))
