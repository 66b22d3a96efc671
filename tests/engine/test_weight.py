"""`weight` in the loss and in the constraints."""

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from evenhand.errors import EvenhandError
from evenhand.learning import site_fit
from evenhand.learning.site_rows import SiteRows
from evenhand.privacy import noise
from tests.engine.harness import decide, dense, inputs, judged, train, training_problem, weights
from tests.support import people

POPULATION = people(20_000, seed=99)


def surveyed(rows, seed):
    """Successful women answer four times as often as others, which hides most of the gap."""
    table = people(4 * rows, seed)
    chance = np.where((table["sex"] == "female") & (table["y"] == 1), 0.8, 0.2)
    answers = np.random.default_rng([seed, 7]).random(table.height) < chance
    return table.with_columns(w=1 / chance).filter(answers)


TABLES = {"east": surveyed(900, 0), "north": surveyed(600, 1), "south": surveyed(600, 2)}
GAPS = {
    "demographic_parity": metrics.demographic_parity_difference,
    "equalized_odds": metrics.equalized_odds_difference,
}


def on_population(trained, model):
    return model.logits(trained.encoding.transform(POPULATION))


def test_a_sites_fit_is_scikit_learns_weighted_regression():
    problem = training_problem({"east": TABLES["east"]}, weight="w", model="logistic")
    rows, (own,) = SiteRows(problem.sites, problem.model), problem.sites.rows
    x = dense(rows.model, rows.sites.site_design(0)) @ rows.basis.matrix
    found = site_fit.fit(
        rows, site_fit.logistic(rows.sites), np.zeros(len(x)), np.ones(x.shape[1]), steps=200
    )
    w = TABLES["east"]["w"].to_numpy()[own.source]
    expected = LogisticRegression(fit_intercept=False, tol=1e-10, max_iter=1000)
    expected.fit(x, own.label, sample_weight=w * w.sum() / (w @ w))
    np.testing.assert_allclose(found.predictions, expected.decision_function(x), atol=1e-3)


@pytest.mark.parametrize(
    "keys",
    [{}, {"method": "local"}, {"method": "fedavg"}, {"model": "mlp"}],
    ids=str,
)
def test_weights_undo_a_biased_sample(keys):
    def excess_risk(**weight):
        trained = train(TABLES, fairness={}, **keys, **weight)
        risks = [expit(on_population(trained, site.model)) for site in trained.sites]
        return np.mean(risks) - POPULATION["y"].mean()

    assert abs(excess_risk(weight="w")) < 0.03 < 0.06 < excess_risk(drop=["w"])


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"method": "local", "aim": "training-rows"},
        {"fairness": {"equalized_odds": 0.03}, "aim": "training-rows"},
        {"mitigation": "thresholds", "use_sensitive": True, "aim": "training-rows"},
        {"mitigation": "thresholds", "use_sensitive": True, "decision": {"share": 0.3}},
        {"decision": {"share": 0.3}, "aim": "training-rows"},
        {"guarantee": 0.8, "fairness": {"demographic_parity": 0.2}},
        {"privacy": {"epsilon": 4}},
    ],
    ids=str,
)
def test_the_weighted_gap_and_share_hold_on_the_training_rows(keys):
    trained = train(TABLES, weight="w", **keys)
    for site in trained.sites:
        rows = site.data.train
        decided = site.model.logits(trained.design_of(site).take(rows.source), rows.joint.codes)
        decided = decided > site.model.threshold
        ((name, tolerance),) = site.data.settings.fairness.items()
        by_sex = {"sensitive_features": rows.joint.codes, "sample_weight": rows.weight}
        assert GAPS[name](rows.label, decided, **by_sex) <= tolerance
        assert np.average(decided == rows.label, weights=rows.weight) > 0.6
        if "decision" in keys:
            assert np.average(decided, weights=rows.weight) == pytest.approx(0.3, abs=0.015)


@pytest.mark.parametrize("method", ["fhn", "fair-fedavg"])
def test_only_with_weights_does_the_constraint_hold_in_the_population(method):
    def gap(**weight):
        trained, is_male = train(TABLES, method=method, **weight), POPULATION["sex"] == "male"
        decided = np.mean([on_population(trained, site.model) > 0 for site in trained.sites], 0)
        return abs(decided[is_male].mean() - decided[~is_male].mean())

    assert gap(weight="w") < 0.07 < 0.1 < gap(drop=["w"])


def test_only_the_ratios_within_a_site_matter_and_the_column_is_no_feature():
    rescaled = TABLES | {"east": TABLES["east"].with_columns(pl.col("w") * 1024)}
    first, second = (train(tables, weight="w") for tables in (TABLES, rescaled))
    np.testing.assert_array_equal(weights(first), weights(second))
    assert "w" not in first.encoding.names

    alike = {name: table.with_columns(w=3.0) for name, table in TABLES.items()}
    np.testing.assert_array_equal(
        weights(train(alike, weight="w")), weights(train(alike, drop=["w"]))
    )


def test_under_epsilon_no_weight_reaches_the_shared_model(monkeypatch):
    monkeypatch.setattr(noise, "with_gaussian", lambda values, deviation: values)
    keys = {"method": "fedavg", "privacy": {"epsilon": 8}}
    weighted, plain = train(TABLES, weight="w", **keys), train(TABLES, drop=["w"], **keys)
    for first, second in zip(weighted.sites, plain.sites, strict=True):
        assert first.model.parameters.table.any()
        np.testing.assert_array_equal(first.model.parameters.table, second.model.parameters.table)
        assert any("each person counts once" in warning for warning in first.warnings)


def test_a_site_may_go_without_the_federations_weight():
    tables = TABLES | {"north": people(600, 1)}
    trained = train(tables, weight="w", sites={"north": {"weight": ""}})
    assert [site.data.train.weight is None for site in trained.sites] == [False, True, False]
    assert metrics.demographic_parity_difference(**judged(trained, sites=trained.sites[1:2])) < 0.05
    assert decide(trained, trained.sites[1], trained.sites[1].data.test).any()


def with_first_weight(value):
    column = pl.Series("w", [value, *map(type(value or 0.0), TABLES["east"]["w"][1:])])
    return {"east": TABLES["east"].with_columns(column)}


@pytest.mark.parametrize(
    ("value", "message"),
    [(None, "no number in 1 row"), (-2.0, "below 0 in 1 row"), ("heavy", "holds .heavy")],
)
def test_a_cell_that_is_no_weight_is_refused(value, message):
    with pytest.raises(EvenhandError, match=f"east.*`weight` names .w.*{message}"):
        inputs(with_first_weight(value), weight="w")


def test_a_weight_of_zero_sets_a_row_aside_and_a_vast_one_is_pointed_out():
    (site,) = inputs(with_first_weight(0.0), weight="w")[1].sites
    assert site.set_aside == {"a `weight` of 0": 1}
    assert 0 not in {*site.train.source, *site.test.source}
    (site,) = inputs(with_first_weight(99_999.0), weight="w")[1].sites
    assert "so uneven" in " ".join(site.warnings)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"weight": "y"}, "is the `weight`, so it cannot"),
        ({"weight": "wieght"}, "wieght.*`weight` needs"),
        ({"weight": "w", "monotone": {"w": "up"}}, "it is the `weight`"),
        ({"weight": "w", "method": "global-reweighing"}, "cannot take `weight`"),
    ],
)
def test_settings_that_cannot_go_with_it_are_refused(keys, message):
    with pytest.raises(EvenhandError, match=message):
        train(TABLES, **keys)
