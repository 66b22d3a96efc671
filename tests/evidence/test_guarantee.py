"""The guarantee through real training. Its rate over many trials is in benchmarks/guarantee.py."""

import numpy as np
import polars as pl

import evenhand
from benchmarks.guarantee import population, trials
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare


def test_reserved_and_held_out_rows_do_not_shape_the_model():
    people = population().head(2500)
    settings = {"label": "y", "sensitive": ["female"], "guarantee": 0.95}
    settings |= {"fairness": {"demographic_parity": 0.1}}

    def federation(rows):
        return settings | {"sites": {"bank": {"data": rows}}}

    (site,) = prepare(load_federation(federation(people)), 0).sites
    unseen = pl.Series(~np.isin(np.arange(people.height), site.train.source))
    moved = people.with_columns(pl.col("income") - 3 * (pl.col("female") & unseen))
    first, second = (evenhand.train(federation(rows)) for rows in (people, moved))
    scores = [run.model("bank").predict_proba(people) for run in (first, second)]
    np.testing.assert_array_equal(*scores)
    checks = [run.results["sites"]["bank"]["guarantee"] for run in (first, second)]
    assert checks[0]["rows"] == 1000
    assert checks[0]["fairness"] != checks[1]["fairness"]


def test_most_sites_with_rows_enough_get_a_guarantee_that_is_true():
    given, broken = trials(population(), "demographic_parity", 0.15, 2000, 30)
    assert given.sum() >= 18
    assert (given & broken).sum() <= 2
