"""The mitigations: their formulas, and what they do to a gap."""

from functools import cache

import numpy as np
import pytest
from fairlearn import metrics
from fairlearn.preprocessing import CorrelationRemover
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from sklearn.metrics import precision_score

from evenhand import EvenhandError
from evenhand.encoding.design import Design
from evenhand.mitigations import fairbatch, fairrep, reweighing
from evenhand.mitigations.compared_rates import ComparedRates
from tests.engine.harness import accuracy, judged, train
from tests.support import people

GAPS = {
    "demographic_parity": metrics.demographic_parity_difference,
    "equal_opportunity": metrics.equal_opportunity_difference,
}
TABLES = {name: people(2_000, seed) for seed, name in enumerate("abc")}


def test_reweighing_three_groups_gives_six_weights():
    counts = np.array([[10, 30], [20, 20], [15, 5]])
    expected = [[1.8, 22 / 30], [0.9, 1.1], [0.6, 2.2]]  # n(a) · n(y) / (100 · n(a, y))
    assert_allclose(reweighing.stratum_weights(counts), expected)


@given(arrays(int, st.tuples(st.integers(2, 6), st.just(2)), elements=st.integers(1, 500)))
def test_reweighed_groups_have_one_share_of_positives(counts):
    weighed = counts * reweighing.stratum_weights(counts)
    assert_allclose(weighed[:, 1] / weighed.sum(axis=1), counts[:, 1].sum() / counts.sum())


@pytest.mark.parametrize(
    ("definition", "hits", "power"),
    [("equal_opportunity", 9, 0.8), ("equal_opportunity", 5, 1), ("demographic_parity", 9, 1)],
)
def test_reweighing_weakens_only_when_it_overshoots_an_error_rate(definition, hits, power):
    counts, selected = np.array([[[40, 10], [20, 30]]]), np.array([[[0, hits], [0, 21]]])
    compared = ComparedRates.of([[definition]])
    # The first group is lifted. Its rate is 0.9 or 0.5, against 0.7.
    assert_allclose(reweighing.step(np.ones(1), selected, counts, compared, rate=1), power)


@pytest.mark.parametrize(
    ("definition", "change"),
    [
        ("equal_opportunity", [0, 0.02]),  # Misses: 0.5 against 0.3.
        ("equalized_odds", [-0.02, 0]),  # False alarms, 0.1 against 0.5, differ more.
        ("demographic_parity", [-0.02, 0]),  # Refused negatives: 36/50 against 10/50.
    ],
)
def test_fairbatch_steps_one_label(definition, change):
    counts, selected = np.array([[[40, 10], [20, 30]]]), np.array([[[4, 5], [10, 21]]])
    compared, shares = ComparedRates.of([[definition]]), fairbatch.true_shares(counts)
    losses = fairbatch.losses(selected, counts, compared)
    moved = fairbatch.step(shares, losses, counts, compared, rate=1) - shares
    assert_allclose(moved[0], [change, np.negative(change)], atol=1e-12)


@given(st.integers(0, 2**32), st.integers(2, 5))
def test_fairrep_equals_fairlearns_correlation_remover(seed, groups):
    random = np.random.default_rng(seed)
    codes = random.permutation(40) % groups
    features = random.normal(size=(40, 3)) + codes[:, None]
    design = Design(np.tile(np.arange(3), (40, 1)), features)
    ours = features - fairrep.group_shifts(design, codes, groups, 3)[codes]
    remover = CorrelationRemover(sensitive_feature_ids=list(range(groups - 1)))
    theirs = remover.fit_transform(np.hstack([np.eye(groups)[codes, 1:], features]))
    assert_allclose(ours, theirs, atol=1e-5)


@cache
def unmitigated():
    return judged(train(TABLES, method="fedavg", use_sensitive=True))


ADAPTIVE = [
    ("fair-fedavg", "lagrangian"),
    ("fair-fedavg", "thresholds"),
    ("fairfed", "reweighing"),
    ("fairfed", "fairbatch"),
    ("fedfb", None),
]
BLIND = [("fairfed-exp", "fairrep"), ("global-reweighing", None)]  # These aim at parity alone.


@pytest.mark.parametrize(
    ("method", "mitigation", "definition"),
    [(*pair, definition) for pair in ADAPTIVE for definition in GAPS]
    + [(*pair, "demographic_parity") for pair in BLIND],
)
def test_the_federations_gap_falls(method, mitigation, definition):
    chosen = {"mitigation": mitigation} if mitigation else {}
    fairness = {definition: 0.01}
    trained = train(TABLES, method=method, fairness=fairness, use_sensitive=True, **chosen)
    assert GAPS[definition](**judged(trained)) < 0.65 * GAPS[definition](**unmitigated())
    assert accuracy(trained) > 0.72


def test_sites_apply_different_mitigations_side_by_side():
    sites = {"a": {"mitigation": "none"}, "b": {"mitigation": "thresholds"}}
    trained = train(TABLES, sites=sites, use_sensitive=True)
    gaps = [GAPS["demographic_parity"](**judged(trained, sites=[s])) for s in trained.sites]
    assert [site.mitigation for site in trained.sites] == ["none", "thresholds", "lagrangian"]
    assert gaps[0] > 0.15
    assert max(gaps[1:]) <= 0.05


def test_thresholds_enforce_predictive_parity():
    fairness = {"predictive_parity": 0.01}
    keys = {"mitigation": "thresholds", "use_sensitive": True, "sensitive": ["sex", "race"]}
    trained = train(TABLES, fairness=fairness, **keys)
    for site in trained.sites:
        frame = metrics.MetricFrame(metrics=precision_score, **judged(trained, sites=[site]))
        assert frame.difference() <= 0.01
    assert accuracy(trained) > 0.72


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"method": "fedavg", "mitigation": "reweighing"}, "cannot apply the mitigation"),
        ({"method": "fhn-paper", "decision": {"share": 0.2}}, "decision.share"),
        ({"method": "fedfb", "track": "accuracy_parity"}, "no rule for accuracy_parity"),
        ({"method": "fairfed", "sites": {"east": {"sensitive": ["race"]}}}, "same at every site"),
        ({"method": "fairfed", "sites": {"east": {"fairness": {"equalized_odds": 0.1}}}}, "track"),
        ({"mitigation": "thresholds"}, "use_sensitive"),
        ({"mitigation": "fairbatch", "fairness": {"accuracy_parity": 0.1}}, "no rule"),
        ({"fairness": {"predictive_parity": 0.1}}, "thresholds"),
    ],
)
def test_what_a_method_cannot_honour_is_refused(keys, reason):
    with pytest.raises(EvenhandError, match=reason):
        train(**keys)
