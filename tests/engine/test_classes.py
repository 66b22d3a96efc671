"""Training with classes and no constraint."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from evenhand.config.classes import METHODS_FOR_CLASSES
from evenhand.federation.local import simulate
from evenhand.models.losses import SoftmaxLoss
from tests.engine.harness import inputs, train
from tests.support import GRADES, graded_people

KEYS = {"classes": GRADES, "fairness": {}}
# The south has no merit, and the east never recorded `colour`.
TABLES = {
    "east": graded_people(900, 1).drop("colour"),
    "north": graded_people(900, 2),
    "south": graded_people(900, 3).filter(pl.col("y") != "merit"),
    "west": graded_people(900, 4, shift=1.0),
}


@cache
def trained_by(method):
    # FedAvg's one model drifts towards a site that lacks a class, so it has sites that are alike.
    tables = {name: TABLES[name] for name in ("east", "north")} if method == "fedavg" else TABLES
    return train(tables, method=method, **KEYS)


def scores(trained, site, rows):
    return site.model.scores(site.model.logits(trained.design.take(rows.source)))


def test_the_loss_and_its_gradient_match_independent_ones():
    random = np.random.default_rng(0)
    logits, label = random.normal(0, 3, (50, 4)), random.integers(4, size=50)
    loss, target = SoftmaxLoss(), np.eye(4)[label]
    assert loss.value(logits, target).mean() == pytest.approx(log_loss(label, loss.score(logits)))
    automatic = jax.grad(lambda at: -(jax.nn.log_softmax(at) * target).sum())(logits)
    np.testing.assert_allclose(loss.gradient(logits, target), automatic, atol=1e-5)


@pytest.mark.parametrize("method", METHODS_FOR_CLASSES)
def test_each_method_comes_near_the_true_model_fitted_to_the_sites_rows(method):
    trained = trained_by(method)
    site = next(one for one in trained.sites if one.data.name == "north")
    table = pl.concat([TABLES[one.data.name] for one in trained.sites], how="diagonal")
    columns = table.select("income", "skill", pl.col("colour").eq_missing("red")).to_numpy()
    # FedAvg has one model for all sites, so its oracle pools them.
    fitted_to = [one.data.train for one in (trained.sites if method == "fedavg" else [site])]
    oracle = LogisticRegression(max_iter=1000).fit(
        np.vstack([columns[rows.source] for rows in fitted_to]),
        np.concatenate([rows.label for rows in fitted_to]),
    )
    rows = site.data.test
    best = log_loss(rows.label, oracle.predict_proba(columns[rows.source]))
    assert log_loss(rows.label, scores(trained, site, rows)) < best + 0.03


def test_each_sites_risks_add_up_to_its_own_shares_of_the_classes():
    trained = trained_by("fhn")
    for site in trained.sites:
        rows = site.data.train
        risks = site.risk.scores(site.risk.logits(trained.design.take(rows.source)))
        shares = np.bincount(rows.label, minlength=len(GRADES)) / len(rows)
        np.testing.assert_allclose(risks.mean(axis=0), shares, atol=0.02)


def test_the_order_of_the_classes_hardly_matters():
    usual, turned = trained_by("fhn"), train(TABLES, **KEYS | {"classes": GRADES[::-1]})
    site, other = usual.sites[1], turned.sites[1]
    rows = site.data.test
    apart = scores(usual, site, rows) - scores(turned, other, rows)[:, ::-1]
    assert np.abs(apart).mean() < 0.02


def test_weights_move_the_scores_to_the_weighted_shares():
    weighed = {"north": TABLES["north"].with_columns(w=1 + 4 * (pl.col("y") == "fail"))}
    trained = train(weighed, weight="w", **KEYS)
    (site,) = trained.sites
    rows = site.data.train
    shares = np.bincount(rows.label, rows.weight) / rows.weight.sum()
    assert shares[0] > np.mean(rows.label == 0) + 0.2
    weighted = np.average(scores(trained, site, rows), axis=0, weights=rows.weight)
    np.testing.assert_allclose(weighted, shares, atol=0.02)


def test_held_out_labels_change_nothing():
    plan, holdings = inputs(TABLES, **KEYS)
    turned = [
        replace(s, test=replace(s.test, label=(s.test.label + 1) % 3)) for s in holdings.sites
    ]
    trained, _ = simulate(plan, replace(holdings, sites=tuple(turned)), baselines=False)
    for ours, usual in zip(trained.sites, trained_by("fhn").sites, strict=True):
        np.testing.assert_array_equal(ours.model.parameters.table, usual.model.parameters.table)
