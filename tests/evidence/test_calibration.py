"""The figures of risk, against scikit-learn's and SciPy's."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss

from evenhand.evidence.calibration import Calibration, calibrations


def site(seed, rows, stretch, shift):
    """Labels, and log-odds that are miscalibrated by so much."""
    rng = np.random.default_rng(seed)
    true_logit = rng.normal(-0.5, 1.2, rows)
    return rng.random(rows) < expit(true_logit), stretch * true_logit + shift


def test_every_site_gets_its_own_figures_however_miscalibrated():
    cases = [(40, 1, 0), (400, 2, 1), (25, -1, 0), (3000, 1, 0), (60, 0.01, -7), (200, 15, 25)]
    labels, logits = zip(*(site(seed, *case) for seed, case in enumerate(cases)), strict=True)
    for label, logit, found in zip(labels, logits, calibrations(labels, logits), strict=True):
        regression = LogisticRegression(C=np.inf, tol=1e-12, solver="newton-cholesky")
        slope = regression.fit(logit[:, None] - logit.mean(), label).coef_.item()
        intercept = brentq(lambda a, y=label, z=logit: (y - expit(z + a)).sum(), -100, 100)
        expected = brier_score_loss(label, expit(logit)), slope, intercept
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("label", "logit", "undefined"),
    [
        ([], [], {"brier", "slope", "intercept"}),
        ([1, 1, 1], [0, 1, 2], {"slope", "intercept"}),
        ([0, 0, 1, 1], [0, 1, 2, 3], {"slope"}),
        ([1, 1, 0, 0], [0, 1, 1, 3], {"slope"}),
        ([0, 1, 0, 1], [2, 2, 2, 2], {"slope"}),
        ([0, 1, 0, 1], [0, 1, 2, 3], set()),
    ],
)
def test_a_figure_with_no_finite_value_is_none_and_disturbs_no_other_site(label, logit, undefined):
    other_label, other_logit = site(0, 50, 1, 0)
    found, other = calibrations(
        [np.array(label, bool), other_label], [np.array(logit, float), other_logit]
    )
    assert {name for name in Calibration._fields if getattr(found, name) is None} == undefined
    assert [other] == calibrations([other_label], [other_logit])
