"""The model that is learned from sums, against one fitted to the pooled rows."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from evenhand.encoding.agreement import agree_encoding
from evenhand.federation.host import SiteHost
from evenhand.federation.local import LocalSites
from evenhand.models.basis import Basis
from evenhand.models.model import Model
from evenhand.pretraining.coordinator import pretrain
from evenhand.pretraining.shared_fit import SharedFit
from tests.engine.harness import dense, inputs
from tests.support import people


def federated(tables, **keys):
    plan, holdings = inputs(tables, **keys)
    sites = LocalSites(SiteHost(plan, holdings), holdings)
    return plan, holdings, sites, agree_encoding(plan, sites)


def with_noise(rows, seed, **options):
    noise = np.random.default_rng([seed, 1]).choice(list("abcdefghijkl"), rows)
    return people(rows, seed, **options).with_columns(noise=noise)


@pytest.mark.parametrize(
    ("model", "limits"),
    [
        ("additive", {}),
        ("logistic", {}),
        # As for many rows, of which a sample is summed.
        ("additive", {"posterior._MOST_PRODUCTS": 3e4}),
        # As for wide rows, where some terms have only a diagonal. It then needs more steps.
        ("additive", {"posterior._MOST_CORE": 24, "shared_fit._TOLERANCE": 0.01}),
    ],
    ids=str,
)
def test_it_is_the_pooled_logistic_regression_under_the_same_prior(model, limits, monkeypatch):
    for name, limit in limits.items():
        monkeypatch.setattr(f"evenhand.pretraining.{name}", limit)
    tables = {f"s{at}": with_noise(1_000, 100 + at, shift=at - 1) for at in range(3)}
    _, holdings, sites, encoding = federated(tables, model=model)
    fit = SharedFit(sites, encoding)
    for step in range(4):
        fit.improve(relearn=step > 0)

    design = encoding.transform(holdings.features)
    rows = np.vstack([dense(fit.model, design.take(site.train.source)) for site in holdings.sites])
    label = np.concatenate([site.train.label for site in holdings.sites])
    of_site = np.repeat(np.eye(3), [len(site.train) for site in holdings.sites], axis=0)
    # In units of the prior's deviation the penalty is a plain ridge, as on the sites' intercepts.
    scaled = rows @ fit.basis.matrix * np.sqrt(fit.basis.prior(fit.variances))
    pooled = LogisticRegression(C=1, fit_intercept=False, solver="newton-cholesky", tol=1e-10)
    pooled.fit(np.hstack([scaled, of_site]), label)

    expected = scaled @ pooled.coef_[0, :-3]
    assert np.abs(expit(rows @ fit.weights) - expit(expected)).max() < 0.02


def test_a_column_of_noise_is_shrunk_and_one_that_matters_is_not():
    tables = {f"s{at}": with_noise(1_500, 100 + at) for at in range(3)}
    plan, _, sites, encoding = federated(tables)
    encoding, pretrained = pretrain(plan, sites, encoding)
    effects = {
        feature.name: pretrained.weights[feature.start :, 0][: len(feature.categories)]
        for feature in encoding.features
        if feature.name in ("colour", "noise")
    }
    # With no prior, a category of 300 rows would have a standard error of about 0.16.
    assert effects["noise"].std() < 0.08
    assert np.ptp(effects["colour"]) == pytest.approx(0.8, abs=0.25)


def test_sites_are_found_to_differ_in_the_column_in_which_they_do():
    def site(seed):
        table = people(1_000, seed)
        return table.with_columns(pl.col("skill") * (1 if seed % 3 else -1))

    plan, _, sites, encoding = federated({f"s{seed}": site(seed) for seed in range(100, 109)})
    encoding, pretrained = pretrain(plan, sites, encoding)
    names = [feature.name for feature in encoding.features]
    components = Basis(Model(encoding).terms).term_components
    variances = {
        name: pretrained.site_variances[own].max()
        for name, own in zip(names, components, strict=False)
    }
    skill = variances.pop("skill")
    assert skill > 4 * max(variances.values())


def test_a_large_site_is_not_taken_to_differ_in_categories_that_nobody_has_learned():
    def site(rows, seed):
        codes = np.random.default_rng([seed, 1]).integers(300, size=rows)
        return people(rows, seed).with_columns(code=pl.Series([f"c{code}" for code in codes]))

    tables = {f"s{rows}": site(rows, rows) for rows in (6_000, 2_500, 1_000)}
    plan, _, sites, encoding = federated(tables)
    encoding, pretrained = pretrain(plan, sites, encoding)
    place = [feature.name for feature in encoding.features].index("code")
    (variance,) = pretrained.site_variances[Basis(Model(encoding).terms).term_components[place]]
    assert variance < 0.03
