"""`aim`, judged on so many new people that their gap is as good as the true one."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference

from tests.engine.harness import accuracy, judged, train
from tests.support import people

TOLERANCE = 0.15
THRESHOLDS = {"mitigation": "thresholds", "use_sensitive": True}


def trained_on(rows, sites=24, tolerance=TOLERANCE, **keys):
    tables = {f"s{seed}": people(rows, seed) for seed in range(100, 100 + sites)}
    new_people = people(8_000, 7)
    entries = {name: {"test": new_people} for name in tables}
    return train(tables, sites=entries, fairness={"demographic_parity": tolerance}, **keys)


def gaps(trained, part):
    def gap(site):
        rows = judged(trained, part, [site])
        female, decided = rows["sensitive_features"] == "female", rows["y_pred"]
        return abs(decided[female].mean() - decided[~female].mean())

    return np.array([gap(site) for site in trained.sites])


@pytest.mark.parametrize("keys", [{}, {"method": "local"}, THRESHOLDS], ids=str)
def test_aiming_at_new_rows_keeps_most_sites_within_the_tolerance_among_them(keys):
    inside, on_it = trained_on(600, **keys), trained_on(600, aim="training-rows", **keys)
    within, within_if_on_it = ((gaps(each, "test") <= TOLERANCE).mean() for each in (inside, on_it))
    assert within >= 0.8  # 0.96 is aimed at, and 24 sites cannot show much more than this
    assert within_if_on_it < within - 0.15
    assert accuracy(inside) < accuracy(on_it)
    for trained in (inside, on_it):
        assert gaps(trained, "train").max() <= TOLERANCE
        assert not any(site.warnings for site in trained.sites)


def test_like_sites_lend_each_other_evidence_so_their_true_gaps_vary_less():
    together, alone = trained_on(400), trained_on(400, method="local")
    assert gaps(together, "test").std() < 0.7 * gaps(alone, "test").std()


def test_a_site_that_is_unlike_the_others_is_not_talked_out_of_its_gap():
    def swapped(table):
        return table.with_columns(table["sex"].replace({"male": "female", "female": "male"}))

    tables = {f"s{seed}": people(600, seed) for seed in range(100, 112)}
    sites = {name: {} for name in tables} | {"odd": {"test": swapped(people(8_000, 7))}}
    tables["odd"] = swapped(people(600, 5))
    trained = train(tables, sites=sites, fairness={"demographic_parity": TOLERANCE})
    odd = [site for site in trained.sites if site.data.name == "odd"]
    assert demographic_parity_difference(**judged(trained, "test", odd)) <= TOLERANCE


@pytest.mark.parametrize("keys", [{}, THRESHOLDS], ids=["prices", "thresholds"])
def test_a_tolerance_that_is_too_tight_is_said_and_costs_no_more_than_no_gap(keys):
    trained = trained_on(400, sites=6, tolerance=0.01, **keys)
    for site in trained.sites:
        (warning,) = site.warnings
        assert "demographic_parity is too tight" in warning
    assert gaps(trained, "train").max() <= 0.01
    assert gaps(trained, "test").mean() < 0.06
    # The best rule with no gap is right for 69% of these people, and a constant one for 53%.
    assert accuracy(trained) > 0.66


def test_each_site_has_its_own_aim():
    tables = {"inside": people(4_000, 1), "on it": people(4_000, 1)}
    keys = {"fairness": {"demographic_parity": TOLERANCE}}
    trained = train(tables, sites={"on it": {"aim": "training-rows"}}, **keys)
    inside, on_it = gaps(trained, "train")
    assert inside < TOLERANCE - 0.015 < on_it <= TOLERANCE
