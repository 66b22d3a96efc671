"""AUC, calibration and net benefit, overall and by group, against scikit-learn and closed forms."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from benchmarks.coverage import auc_coverage
from evenhand.evidence.auc import area, areas
from evenhand.evidence.build_details import build_details
from evenhand.evidence.build_results import build_results
from evenhand.evidence.codec import to_json
from evenhand.evidence.decisions import logits_of
from evenhand.evidence.net_benefit import thresholds_around
from evenhand.evidence.performance import performance
from tests.evidence.builders import Site, build, merit_model, through_json

SHARES = {"f": 0.5, "m": 0.48, "few": 0.02, "none": 0}


def weigh(codes, merit):
    return np.exp(merit / 2) * (1 + codes)


@pytest.mark.parametrize("seed", range(20))
def test_each_groups_auc_is_scikit_learns_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    group, label = rng.integers(6, size=40), rng.random(40) < 0.4
    score, weight = (rng.normal(size=40) + label).round(), rng.lognormal(size=40)
    found = areas(group, 7, label, score, weight)
    for at, (auc, low, high) in enumerate(zip(*found, strict=True)):
        own = group == at
        if len(set(label[own])) < 2:
            assert np.isnan([auc, low, high]).all()
            assert area(label[own], score[own], weight[own]) is None
        else:
            expected = metrics.roc_auc_score(label[own], score[own], sample_weight=weight[own])
            assert auc == pytest.approx(expected) == area(label[own], score[own], weight[own])
            assert 0 <= low <= auc <= high <= 1 and high - low > 0.2


def test_with_many_rows_the_interval_is_delongs_and_copies_of_a_unit_add_nothing():
    rng = np.random.default_rng(0)
    label = rng.random(3000) < 0.2
    score = rng.normal(size=3000) + label
    wins = score[label][:, None] > score[~label]
    error = np.sqrt(sum(side.var(ddof=1) / len(side) for side in (wins.mean(0), wins.mean(1))))
    found = performance(label, score > 0.5, score)
    delong = wins.mean() - 1.96 * error, wins.mean() + 1.96 * error
    assert (found.auc_low, found.auc_high) == pytest.approx(delong, abs=0.001)
    exact = binomtest(int((score[label] > 0.5).sum()), int(label.sum())).proportion_ci()
    assert (found.recall_low, found.recall_high) == pytest.approx(exact)
    unit = np.repeat(np.arange(3000), 3)
    copied = performance(label[unit], score[unit] > 0.5, score[unit], unit=unit)
    assert vars(copied) == pytest.approx(vars(found))


@pytest.mark.parametrize("auc", [0.7, 0.97])
@pytest.mark.parametrize("design", [{}, {"sigma": 1}, {"mean_rows": 3}])
def test_the_auc_interval_covers_with_few_positives(auc, design):
    assert auc_coverage(auc, (8, 60), 1000, **design) > 0.94


@pytest.mark.parametrize("weighing", [None, weigh])
def test_the_sites_and_each_groups_figures_are_of_the_risk(weighing):
    risk_model, settings = merit_model(east=0.7), {"decision": {"cost_ratio": 7}}
    built = build({"a": Site(2400, SHARES, settings, risk=risk_model, weigh=weighing)})
    site, trained = built[1].sites[0], built[2]
    results = through_json(build_results(*built)).sites["a"]
    groups, codes = results.by_group["sex"], site.test.joint.codes
    score, risk = (logits_of(m, trained.design, site.test) for m in (merit_model(), risk_model))
    weight = site.test.weight if weighing else np.ones(len(codes))
    for found, own in ((results, codes >= 0), (groups["f"], codes == 0), (groups["m"], codes == 1)):
        y, z, w = site.test.label[own], risk[own].astype(float), weight[own]
        regression = LogisticRegression(C=np.inf, tol=1e-12, solver="newton-cholesky")
        expected = {
            "auc": metrics.roc_auc_score(y, score[own], sample_weight=w),
            "brier": metrics.brier_score_loss(y, expit(z), sample_weight=w),
            "calibration_slope": regression.fit(z[:, None], y, w).coef_.item(),
            "calibration_intercept": brentq(lambda a, y=y, z=z, w=w: w @ (y - expit(z + a)), -9, 9),
        }
        assert {key: getattr(found, key) for key in expected} == pytest.approx(expected, rel=1e-5)
        assert found.net_benefit[0].threshold == 1 / 8
        for point in found.net_benefit:
            price = point.threshold / (1 - point.threshold)
            for acted, benefit in (
                (expit(z) >= point.threshold, point.model),
                (z == z, point.treat_all),
            ):
                table = metrics.confusion_matrix(y, acted, sample_weight=w, normalize="all")
                assert benefit == pytest.approx(table[1, 1] - price * table[0, 1], abs=1e-6)
    assert groups["few"].brier is not None and groups["few"].net_benefit == ()
    assert not any(vars(groups["none"]).values()) and groups["none"].auc is None

    details = build_details(*built).sites["a"]
    rows, risks, positives = np.sum(details.calibration["sex"]["f"], axis=0)
    own = codes == 0
    expected = np.average([expit(risk[own]), site.test.label[own]], axis=1, weights=weight[own])
    assert details.calibration_of == "risk" and rows == pytest.approx(own.sum(), abs=0.01)
    assert (risks / rows, positives / rows) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("prevalence", [0, 0.004, 0.09, 0.5, 0.97, 1])
def test_thresholds_surround_the_prevalence(prevalence):
    thresholds = thresholds_around(prevalence, 9, cost_ratio=None)
    assert len(set(thresholds)) == 9 and 0 < thresholds[0] < thresholds[-1] < 1
    assert thresholds[0] - 0.001 <= prevalence <= thresholds[-1] + 0.001
    assert len(thresholds_around(prevalence, 9, 1 / thresholds[4] - 1)) == 9


def test_an_undefined_interval_is_stored_as_null():
    built = build({"a": Site(200, risk=merit_model())})
    built[1].sites[0].test.label[:] = False
    stored = to_json(build_results(*built))["sites"]["a"]
    assert [stored[key] for key in ("auc", "auc_low", "auc_high", "recall_low")] == [None] * 4
