"""The calibration intervals and the pooling of `validate`, against statsmodels."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit
from statsmodels.stats.meta_analysis import combine_effects

from evenhand.dataset.holdings import Rows
from evenhand.studies.leave_out_figures import calibration_figures
from evenhand.studies.leave_out_pooling import pool, random_effects


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("design", ["plain", "weight", "unit", "weight and unit"])
def test_calibration_intervals(design):
    rng = np.random.default_rng(0)
    unit = rng.permutation(np.repeat(np.arange(100) * 2, 4))
    logits = rng.normal(0, 2, 400)
    label = rng.random(400) < expit(0.6 * logits + 0.5 + rng.normal(size=200)[unit])
    weight = rng.uniform(0.2, 1.8, 400) if "weight" in design else None
    rows = Rows(np.arange(400), label, None, (), unit if "unit" in design else None, weight)
    found = calibration_figures(rows, logits)

    clusters, options = unit if "unit" in design else np.arange(400), {}
    if design != "plain":
        options = {"cov_type": "cluster", "cov_kwds": {"groups": clusters, "use_correction": False}}
    count = len(set(clusters))
    correction = np.sqrt(count / (count - 1)) if options else 1
    regressions = {"slope": (sm.add_constant(logits), None), "intercept": (np.ones(400), logits)}
    for name, (inputs, offset) in regressions.items():
        model = sm.GLM(label * 1.0, inputs, sm.families.Binomial(), offset, var_weights=weight)
        fit = model.fit(**options)
        margin = stats.norm.ppf(0.975) * fit.bse[-1] * correction
        ours = [found[f"calibration_{name}{end}"] for end in ("_low", "", "_high")]
        assert ours == pytest.approx(fit.params[-1] + np.array([-margin, 0, margin]), abs=1e-4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.integers(0, 10_000), st.integers(2, 30), st.sampled_from([0, 0.1, 1]))
def test_random_effects(seed, sites, tau):
    rng = np.random.default_rng(seed)
    variances = rng.uniform(0.01, 0.3, sites)
    effects = rng.normal(1, np.sqrt(variances + tau**2))
    ours = random_effects(effects, variances)
    theirs = combine_effects(effects, variances, method_re="pm", use_t=True, atol=1e-6)
    assert ours.tau**2 == pytest.approx(theirs.tau2, rel=1e-5, abs=1e-6)
    assert ours.i_squared == pytest.approx(max(theirs.i2, 0))
    assert ours.shares == pytest.approx(theirs.weights_rel_re, abs=1e-6)
    ends = [ours.mean - ours.margin, ours.mean + ours.margin]
    assert ends == pytest.approx(theirs.conf_int(use_t=True)[1], rel=1e-4, abs=1e-4)
    predicted = stats.t.ppf(0.975, sites - 2) * np.sqrt(theirs.tau2 + theirs.var_eff_w_re)
    assert ours.prediction_margin == pytest.approx(predicted, rel=1e-4, nan_ok=True)


def test_auc_is_pooled_on_the_logit_scale_over_the_sites_that_have_one():
    effects, errors = np.array([0.8, 1.4, 2.2]), np.array([0.1, 0.3, 0.2])
    margins = {"": 0, "_low": -1.959964, "_high": 1.959964}
    columns = {"site": list("abcde")}
    for end, margin in margins.items():
        columns[f"auc{end}"] = [*expit(effects + margin * errors), None, 0.6 if margin < 0 else 1.0]
        columns[f"calibration_slope{end}"] = [1.0 + margin, *[None] * 4]
        columns[f"calibration_intercept{end}"] = pl.Series([None] * 5, dtype=pl.Float64)
    pooled, shares = pool(pl.DataFrame(columns))
    expected = combine_effects(effects, errors**2, method_re="pm").mean_effect_re
    assert logit(pooled["estimate"][0]) == pytest.approx(expected, abs=1e-4)
    assert pooled["sites"].to_list() == [3, 1, 0] and pooled["estimate"].null_count() == 2
    assert list(shares["auc"]) == ["a", "b", "c"]
