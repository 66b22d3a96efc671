"""Awkward rows get finite models from the methods that learn their prior."""

import numpy as np
import polars as pl
import pytest

import evenhand
from tests.support import federation, people

ROW = pl.int_range(pl.len())


def each_site(*columns, rows=300):
    return {f"s{at}": people(rows, 100 + at).with_columns(*columns) for at in range(3)}


def beside_others(table):
    return each_site() | {"odd": table}


def wide(name, categories):
    return pl.format("c{}", ROW.shuffle(seed=categories) % categories).alias(name)


CASES = {
    "one row": beside_others(people(1, 103)),
    "only positives at a site": beside_others(people(300, 103).with_columns(y=1)),
    "one label at each site": {
        f"s{at}": people(300, 100 + at).with_columns(y=at % 2) for at in range(3)
    },
    "one positive in all": each_site(pl.lit(0).alias("y"))
    | {"odd": people(300, 103).with_columns(y=(ROW == 0).cast(int))},
    "constant columns": each_site(pl.lit(7).alias("seven"), pl.lit("x").alias("colour")),
    "a column that is constant at each site": {
        f"s{at}": people(300, 100 + at).with_columns(branch=at) for at in range(3)
    },
    "a column twice, and the label once": each_site(
        pl.col("skill").alias("again"), pl.col("y").alias("leak")
    ),
    "a column that gives the group away": each_site(pl.col("sex").alias("title")),
    "huge and tiny values": each_site(pl.col("income") * 1e30, pl.col("skill") * 1e-30),
    "values beyond single precision": each_site(
        pl.col("income") * 1e300,
        pl.col("skill") * 1e-300,
        pl.when(ROW == 5).then(1e30).otherwise(pl.col("skill")).alias("spike"),
    ),
    "wide categories": each_site(wide("town", 1_200), wide("job", 300), rows=9_000),
}


def train(tables, **keys):
    """Every row trains, so that a site of one row has one to train on."""
    sites = {name: {"test": table.head(200)} for name, table in tables.items()}
    return evenhand.train(federation(tables, sites=sites, **keys))


@pytest.mark.parametrize(
    "keys", [{}, {"method": "local"}, {"method": "fedavg-finish", "model": "logistic"}], ids=str
)
@pytest.mark.parametrize("case", CASES)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_every_site_gets_finite_scores_and_risks(case, keys):
    tables = CASES[case]
    run = train(tables, **keys)
    for site, rows in tables.items():
        model = run.model(site)
        assert np.isfinite(model.predict_proba(rows)).all()
        assert model.risk(rows).mean() == pytest.approx(rows["y"].mean(), abs=0.05 + 1 / len(rows))


@pytest.mark.parametrize("case", ["one row", "only positives at a site", "huge and tiny values"])
def test_the_ordinary_sites_keep_a_good_model(case):
    results = train(CASES[case], fairness={}).results["sites"]
    assert min(results[site]["auc"] for site in ("s0", "s1", "s2")) > 0.8
