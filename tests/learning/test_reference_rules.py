"""The sums behind borrowed evidence, against plain counting and a known population."""

import numpy as np
import pytest

from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.federation.local import simulate
from evenhand.learning import reference_rules
from evenhand.learning.borrowing import Luck, Reference
from evenhand.learning.reference_rules import ALL_ROWS, POSITIVES, THRESHOLDS
from tests.support import federation

AT_ZERO = np.abs(THRESHOLDS).argmin()


def drawn(leads, rows, seed=0):
    """A row scores ±1, and a site's lead is how much likelier a member is to score +1."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(leads)), rows)
    member, label = rng.random((2, len(site))) < 0.5
    is_flagged = rng.random(len(site)) < 0.4 + member * np.array(leads)[site]
    return np.where(is_flagged, 1.0, -1.0), site, member, label


def test_one_sites_sums_give_its_own_gap():
    score, site, member, label = drawn([0.2], 300)
    _, weight, _, gap, _ = reference_rules.gap_sums(score, site, member, label)[..., AT_ZERO]
    for stratum, rows in ((ALL_ROWS, np.ones(300, bool)), (POSITIVES, label)):
        counted = (score[rows & member] > 0).mean() - (score[rows & ~member] > 0).mean()
        assert gap[stratum] / weight[stratum] == pytest.approx(counted)


@pytest.mark.parametrize("deviation", [0, 0.08])
def test_pooling_finds_the_mean_gap_and_how_much_sites_differ(deviation):
    leads = np.random.default_rng(1).normal(0.1, deviation, 400)
    pooled = reference_rules.pooled(reference_rules.gap_sums(*drawn(leads, 400)))
    mean, _, between_sites = (each[ALL_ROWS, AT_ZERO] for each in pooled)
    assert mean == pytest.approx(leads.mean(), abs=0.008)
    assert np.sqrt(between_sites) == pytest.approx(deviation, abs=0.02)


def test_two_sites_lend_nothing():
    pooled = reference_rules.pooled(reference_rules.gap_sums(*drawn([0.1, 0.1], 400)))
    assert pooled.variance_of_mean.min() > 1


def test_the_pooled_evidence_reaches_a_sites_prices(monkeypatch):
    def weights():
        loaded = load_federation(federation(model="logistic"))
        trained, _ = simulate(loaded.plan(), prepare(loaded, 0), baselines=False)
        return trained.sites[0].model.parameters.direct

    with_evidence = weights()
    monkeypatch.setattr(Reference, "luck", lambda *_: Luck())
    assert not np.allclose(weights(), with_evidence)
