import numpy as np
import pytest
from fairlearn import metrics

from evenhand.experiments import measures
from evenhand.fairness.counts import confusion


@pytest.mark.parametrize("seed", range(3))
def test_measures_agree_with_fairlearn(seed):
    group, label, decided = np.random.default_rng(seed).random((3, 300)) < [[0.3], [0.4], [0.5]]
    found = measures.measures(confusion(group, 2, label, decided))
    for name, oracle in (
        ("parity", metrics.demographic_parity_difference),
        ("odds", metrics.equalized_odds_difference),
        ("opportunity", metrics.equal_opportunity_difference),
    ):
        assert found[name] == pytest.approx(oracle(label, decided, sensitive_features=group))
    assert found["accuracy"] == pytest.approx((label == decided).mean())


def test_the_terms_of_the_average_odds_difference_cancel():
    # True positive rates are 0.8 and 0.6, and false positive rates 0.1 and 0.3.
    found = measures.measures(np.array([[[9, 1], [2, 8]], [[7, 3], [4, 6]]]))
    assert found["average_odds"] == pytest.approx(0)
    assert found["odds"] == found["signed_opportunity"] == pytest.approx(0.2)


def test_a_gap_counts_only_where_it_is_constrained_and_defined():
    fair, unfair = [[[5, 5], [5, 5]]] * 2, [[[10, 0], [10, 0]], [[0, 10], [0, 10]]]
    one_group = [[[20, 0], [0, 20]], [[0, 0], [0, 0]]]
    constraints = [["equalized_odds"], ["demographic_parity"], ["demographic_parity"]]
    found = measures.summarise(np.array([fair, unfair, one_group]), constraints)
    assert (found["parity"], found["odds"]) == (1, 0)
    assert found["accuracy"] == found["pooled_accuracy"] == pytest.approx(2 / 3)
