"""The repair and its line search, against brute force on a few rows."""

from itertools import pairwise, product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.constraints.operating_point import error_costs
from evenhand.constraints.repair import RepairProblem, repair
from evenhand.constraints.repair_line import SearchPoint
from evenhand.constraints.running_maximum import Counters
from evenhand.constraints.strata import constraints_of
from evenhand.encoding.features import CategoryFeature, Encoding, LinearFeature
from tests.constraints.small_sites import gap, small_site
from tests.support import fitted_model

SEEDS = st.integers(0, 2**32)
DEFINITIONS = st.sampled_from(["demographic_parity", "equal_opportunity"])
TOLERANCE = 0.1003  # No gap between so few rows can equal it.
TWO_NUMBERS = Encoding((LinearFeature("merit", 0, 0.0, 1.0), LinearFeature("proxy", 2, 0.0, 1.0)))


def biased(seed, rows, definition):
    """A problem, and a model that ranks well but favours the second group."""
    site, random = small_site(seed, rows, 2, {definition: TOLERANCE})
    label, group = site.train.label, site.train.joint.codes
    merit, proxy = (side - 0.5 + random.normal(0, 0.4, rows) for side in (label, group))
    design = TWO_NUMBERS.transform(pl.DataFrame({"merit": merit, "proxy": proxy}))
    problem = RepairProblem(design, label, group, constraints_of(site, site.train), None)
    return problem, fitted_model(TWO_NUMBERS, np.array([[2.0], [0], [1], [0]])), random


@given(SEEDS, DEFINITIONS)
def test_the_line_search_stops_at_the_first_point_that_holds(seed, definition):
    problem, fitted, random = biased(seed, 30, definition)
    label, group, margin = problem.label, problem.group, problem.logits(fitted)
    point = SearchPoint(problem.design, 4, margin, error_costs(label, 0), problem.constraints, None)
    point.budget = np.inf
    direction = random.normal(size=5)
    speed = problem.design.value @ direction[[0, 2]] + direction[-1]

    flips = np.sort(-margin / speed)
    ends = [*flips[flips > 0], 2 * flips.max() + 1]
    along = [margin + (near + far) / 2 * speed > 0 for near, far in pairwise(ends)]
    holding = [d for d in along if gap(definition, label, d, group) <= TOLERANCE]
    gap_before = gap(definition, label, margin > 0, group)

    has_moved = point.move_along(direction, most_flips=30)
    decided = point.margin > 0
    if gap_before <= TOLERANCE:
        assert not has_moved
    elif holding:
        np.testing.assert_array_equal(decided, holding[0])
    assert has_moved == (gap(definition, label, decided, group) < gap_before)
    assert point.excess == pytest.approx(max(gap(definition, label, decided, group) - TOLERANCE, 0))
    assert point.spent == pytest.approx(
        ((decided != label).sum() - ((margin > 0) != label).sum()) / 2
    )


@pytest.mark.parametrize("definition", ["demographic_parity", "equal_opportunity"])
def test_it_holds_and_flips_nearly_as_few_rows_as_any_line_through_them(definition):
    extra_flips = []
    for seed in range(12):
        problem, fitted, random = biased(seed, 40, definition)
        label, group, before = problem.label, problem.group, problem.logits(fitted) > 0
        fewest = len(label)
        for angle in np.linspace(-1.2, 1.2, 40):
            ranked = problem.design.value @ [np.cos(angle), np.sin(angle)]
            for decided in ranked > ranked[:, None]:
                flips = (decided != before).sum()
                if flips < fewest and gap(definition, label, decided, group) <= TOLERANCE:
                    fewest = flips

        decided = problem.logits(repair(fitted, problem, random)) > 0
        assert gap(definition, label, decided, group) <= TOLERANCE
        extra_flips.append((decided != before).sum() - fewest)
    assert np.mean(extra_flips) <= 1  # It is a local search, so it need not find the fewest.


@pytest.mark.parametrize("seed", range(8))
def test_where_any_decisions_are_possible_it_flips_nearly_the_fewest(seed):
    site, random = small_site(seed, 12, 2, {"demographic_parity": TOLERANCE})
    label, group, names = site.train.label, site.train.joint.codes, tuple("abcdefghijkl")
    encoding = Encoding((CategoryFeature("person", 0, names),))
    logits = (2 * label - 1) * random.uniform(0.1, 1, 12)
    fitted = fitted_model(encoding, np.append(logits, [0, 0])[:, None])
    design = encoding.transform(pl.DataFrame({"person": names}))
    problem = RepairProblem(design, label, group, constraints_of(site, site.train), None)

    fewest = min(
        (decided != label).sum()
        for decided in map(np.array, product([False, True], repeat=12))
        if gap("demographic_parity", label, decided, group) <= TOLERANCE
    )
    decided = problem.logits(repair(fitted, problem, random)) > 0
    assert gap("demographic_parity", label, decided, group) <= TOLERANCE
    assert (decided != label).sum() <= fewest + 1


def test_a_model_that_already_holds_is_not_moved():
    problem, fitted, random = biased(0, 40, "demographic_parity")
    once = repair(fitted, problem, random)
    assert not problem.holds(fitted) and problem.holds(once)
    np.testing.assert_equal(repair(once, problem, random).parameters, once.parameters)


@given(SEEDS, st.integers(1, 9), st.integers(1, 70))
def test_the_running_maximum_equals_that_of_a_full_table(seed, count, steps):
    random = np.random.default_rng(seed)
    start, changes = random.normal(size=count), random.normal(size=steps)
    changed = random.integers(count, size=steps)
    table = start + (np.eye(count)[changed] * changes[:, None]).cumsum(axis=0)

    counters = Counters(np.arange(count), changed)
    np.testing.assert_allclose(counters.largest(counters.values(start, changes)), table.max(axis=1))
