"""The multipliers' prices and steps, against every way of deciding a few rows."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics

from evenhand.mitigations.lagrangian import Lagrangian
from evenhand.mitigations.problem import Decisions
from tests.engine.harness import training_problem
from tests.support import people

TOLERANCE = 0.1
RATES = {
    "demographic_parity": [metrics.selection_rate],
    "equalized_odds": [metrics.true_positive_rate, metrics.false_positive_rate],
    "selection_ratio": [metrics.selection_rate],
}


def few_rows(definition, **keys):
    """Eight training rows, with both labels in both groups."""
    table = people(8).with_columns(
        sex=pl.Series(["female"] * 3 + ["male"] * 5), y=pl.Series([1, 0, 0, 1, 1, 1, 0, 0])
    )
    fairness = {definition: 0.8 if definition == "selection_ratio" else TOLERANCE}
    sites = {"one": {"test": people(20)}}
    return training_problem({"one": table}, sites=sites, fairness=fairness, **keys)


def violations(definition, favourable, selected, group):
    """Of each ordered pair, from Fairlearn's rates."""
    found = []
    for rate in RATES[definition]:
        by_group = [
            rate(favourable[group == g], selected[group == g], pos_label=True) for g in (0, 1)
        ]
        for higher, lower in (by_group, by_group[::-1]):
            is_ratio = definition == "selection_ratio"
            found.append(0.8 * higher - lower if is_ratio else higher - lower - TOLERANCE)
    return np.array(found)


@pytest.mark.parametrize(
    "keys", [{"favourable": 1}, {"favourable": 0, "decision": {"cost_ratio": 3}}]
)
@pytest.mark.parametrize("definition", RATES)
def test_the_weighted_errors_are_the_lagrangian_but_for_a_constant(definition, keys):
    problem = few_rows(definition, **keys)
    lagrangian, label = Lagrangian(problem), problem.sites.label
    group, favours_positive = problem.sites.rows[0].joint.codes, keys["favourable"] == 1
    start = lagrangian.start()
    multipliers = np.random.default_rng(0).uniform(0, 2, len(start.multipliers))
    target, weight = lagrangian.samples(start._replace(multipliers=multipliers))
    assert (target != label).any()  # The prices are high enough to turn a target round.
    cut = 0.25 if "decision" in keys else 0.5

    def cost(decided, truth):
        return cut * (decided & ~truth) + (1 - cut) * (~decided & truth)

    differences = []
    for decided in map(np.array, product([False, True], repeat=len(label))):
        favourable, selected = label == favours_positive, decided == favours_positive
        broken = violations(definition, favourable, selected, group)
        expected = cost(decided, label).mean() + 2 * cut * (1 - cut) * multipliers @ broken
        differences.append((weight * cost(decided, target)).mean() - expected)
    assert np.ptp(differences) < 1e-5


def test_with_no_multipliers_the_rows_are_as_they_were():
    problem = few_rows("equalized_odds", decision={"cost_ratio": 3})
    lagrangian = Lagrangian(problem)
    np.testing.assert_equal(lagrangian.samples(lagrangian.start()), problem.samples())


def test_a_multiplier_rises_only_while_its_pair_is_broken_and_stays_bounded():
    problem = training_problem({"one": people(2_000)}, fairness={"demographic_parity": TOLERANCE})
    lagrangian, group = Lagrangian(problem), problem.sites.rows[0].joint.codes
    only_men, nobody = (Decisions(rows, np.zeros(1)) for rows in (group == 1, group < 0))

    state, history = lagrangian.start(), []
    for decisions in [only_men] * 40 + [nobody] * 60:
        state = lagrangian.update(state, decisions, rate=1)
        history.append(state.multipliers)
    women_higher, men_higher = np.transpose(history)

    assert not women_higher.any()
    assert (np.diff(men_higher[:10]) > 0).all() and men_higher[30] == men_higher[39]
    assert (np.diff(men_higher[39:]) <= 0).all() and men_higher[-1] == 0
