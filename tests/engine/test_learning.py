"""The solver against scikit-learn, and constraints against Fairlearn."""

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from evenhand.fairness.aim import too_tight
from tests.engine.harness import accuracy, judged, train
from tests.support import people

ORACLES = {
    "demographic_parity": metrics.demographic_parity_difference,
    "equal_opportunity": metrics.true_positive_rate_difference,
    "predictive_equality": metrics.false_positive_rate_difference,
    "equalized_odds": metrics.equalized_odds_difference,
    "accuracy_parity": metrics.accuracy_score_difference,
}


def table(rows, seed, logit):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 6))
    frame = pl.DataFrame(x.round(3), schema=[f"x{column}" for column in range(6)])
    label = random.random(rows) < expit(logit(x))
    return frame.with_columns(y=label, sex=random.choice(["female", "male"], rows))


def test_averaging_finds_the_pooled_logistic_regression():
    tables = {name: people(2_000, seed) for seed, name in enumerate("abc")}
    trained = train(tables, method="fedavg", model="logistic")
    design = trained.design.take(np.concatenate([s.data.train.source for s in trained.sites]))
    dense = np.zeros((len(design.index), trained.encoding.width))
    np.add.at(dense, (np.arange(len(dense))[:, None], design.index), design.value)
    pooled = LogisticRegression(C=0.5, tol=1e-8).fit(dense, judged(trained)["y_true"])
    ours = expit(trained.sites[0].model.logits(design))
    assert np.abs(ours - pooled.predict_proba(dense)[:, 1]).max() < 0.02


@pytest.mark.parametrize(
    ("model", "simpler", "logit"),
    [
        ("additive", "logistic", lambda x: 3 * x[:, 0] ** 2 - 2),
        ("mlp", "additive", lambda x: 6 * x[:, 0] * x[:, 1]),
    ],
)
def test_each_model_learns_what_the_simpler_one_cannot(model, simpler, logit):
    tables = {name: table(1_500, seed, logit) for seed, name in enumerate("abc")}
    assert accuracy(train(tables, model=model)) > 0.75
    assert accuracy(train(tables, model=simpler, interactions=0)) < 0.65


def test_the_hypernetwork_finds_the_sites_that_share_a_rule():
    def rule(site):
        return lambda x: (-1) ** site * x.sum(axis=1)

    tables = {f"s{site}": table(600, site, rule(site)) for site in range(48)}
    found = {
        method: accuracy(train(tables, method=method, fairness={}, holdout=0.95))
        for method in ("fhn", "fedavg-finish", "local")
    }
    assert found["fhn"] > max(found["fedavg-finish"], found["local"]) + 0.02


def shortfalls(site):
    """The site's warnings about its training rows, without that about new people."""
    return [each for each in site.warnings if each != too_tight(site.data.settings.fairness)]


def two_sites(seed, women):
    return {name: people(1_000, seed + at, women=women) for at, name in enumerate("ab")}


@pytest.mark.parametrize("definition", ORACLES)
@pytest.mark.parametrize("decision", [{}, {"share": 0.25}, {"cost_ratio": 3}], ids=str)
def test_a_constraint_holds_on_training_rows(definition, decision):
    # Hypothesis would draw other cases whenever other modules happen to be loaded.
    random = np.random.default_rng(list(f"{definition} {decision}".encode()))
    tables = two_sites(int(random.integers(10_000)), women=random.uniform(0.15, 0.5))
    tolerance, sensitive = random.uniform(0.02, 0.15), str(random.choice(["sex", "race"]))
    trained = train(
        tables, fairness={definition: tolerance}, sensitive=[sensitive], decision=decision
    )
    for site in trained.sites:
        rows = judged(trained, sites=[site])
        assert ORACLES[definition](**rows) <= tolerance
        assert 0.05 < rows["y_pred"].mean() < 0.95
        assert not shortfalls(site)


def test_a_near_miss_on_training_rows_always_has_a_warning():
    """With few women, a fixed share and two rates to hold, the repair's search can fall short."""
    keys = {"fairness": {"equalized_odds": 0.02}, "decision": {"share": 0.25}}
    trained = train(two_sites(7396, women=0.15), **keys)
    for site in trained.sites:
        gap = ORACLES["equalized_odds"](**judged(trained, sites=[site]))
        assert (gap > 0.02) == bool(shortfalls(site)) and gap < 0.03


def test_a_costly_constraint_is_learned_and_not_only_fitted():
    # The one strong feature is also the only trace of sex, so parity costs most of its use.
    def lender(seed):
        frame = table(3_000, seed, lambda x: 3 * x[:, 0] + x[:, 1])
        trace = frame["x0"].to_numpy() + np.random.default_rng([seed, 1]).normal(size=3_000)
        return frame.with_columns(sex=np.where(trace > 0, "male", "female"))

    tables = {f"s{seed}": lender(seed) for seed in range(8)}
    trained = train(tables, fairness={"demographic_parity": 0.01}, holdout=0.7)
    assert ORACLES["demographic_parity"](**judged(trained, "test")) < 0.06


def test_a_constraint_out_of_reach_is_said_to_be():
    # The only feature is the group, so flagging half of the rows flags one group.
    frame = pl.DataFrame({"x": [0, 1] * 200, "sex": ["f", "m"] * 200, "y": [0, 1] * 200})
    (site,) = train({"only": frame}, decision={"share": 0.5}).sites
    assert "No useful model" in site.warnings[0]


def test_a_tolerance_of_zero_does_not_wreck_the_model_for_a_fraction_of_a_row():
    strict, usual = (train(fairness={"equalized_odds": tolerance}) for tolerance in (0, 0.02))
    for site, other in zip(strict.sites, usual.sites, strict=True):
        assert accuracy(strict, "train", [site]) > accuracy(usual, "train", [other]) - 0.04
        assert ORACLES["equalized_odds"](**judged(strict, sites=[site])) < 0.01
    assert any("by one row at most" in site.warnings[0] for site in strict.sites)


def test_a_group_of_one_row_does_not_wreck_the_model():
    first = pl.int_range(pl.len()) == 0
    stray = people(1_000).with_columns(sex=pl.when(first).then(pl.lit("male.")).otherwise("sex"))
    trained = train({"only": stray}, holdout={"last": 0.2})
    rows = judged(trained)
    others = {key: values[rows["sensitive_features"] != "male."] for key, values in rows.items()}
    without = train({"only": people(1_000)}, holdout={"last": 0.2})
    assert accuracy(trained) > accuracy(without) - 0.02
    assert ORACLES["demographic_parity"](**others) <= 0.05
    assert "only among the rates of 10 rows or more" in trained.sites[0].warnings[0]
