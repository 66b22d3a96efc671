"""The repair and its line search, against brute force on a few rows."""

from itertools import pairwise, product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.constraints.operating_point import error_costs
from evenhand.constraints.repair import RepairProblem, repair
from evenhand.constraints.repair_choice import choose_decisions
from evenhand.constraints.repair_line import SearchPoint
from evenhand.constraints.running_maximum import Counters
from evenhand.constraints.strata import constraints_of
from evenhand.encoding.features import (
    CategoryFeature,
    CurveFeature,
    Encoding,
    ExtraTerm,
    LinearFeature,
)
from evenhand.models.model import Model
from tests.constraints.small_sites import gap, small_site
from tests.support import fitted_model

SEEDS = st.integers(0, 2**32)
DEFINITION_NAMES = ["demographic_parity", "equal_opportunity"]
DEFINITIONS = st.sampled_from(DEFINITION_NAMES)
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


def wide_site(seed, definition, features, monotone=(), pairs=()):
    """200 training rows and 2,000 new people, and a model whose gap among them is 0."""
    site, random = small_site(seed, 200, 2, {definition: 0.0103})
    label = np.append(site.train.label, random.integers(2, size=2000) > 0)
    knots = tuple(np.linspace(-2, 2, 9))
    curves = [
        CurveFeature(f"x{at}", 10 * at, knots, int(at in monotone) * (-1) ** at)
        for at in range(features)
    ]
    terms = tuple(ExtraTerm("pair", (f"x{first}", f"x{second}")) for first, second in pairs)
    encoding = Encoding(tuple(curves), extra_terms=terms)
    columns = {
        f"x{at}": (-1) ** at * random.normal(label - 0.5, np.sqrt(features / 4))
        for at in range(features)
    }
    # Each curve ends in a level stretch, which the least push the wrong way would turn round.
    table = np.zeros((Model(encoding).slots, 1), np.float32)
    for at in range(features):
        table[10 * at : 10 * at + 9, 0] = (-1) ** at * np.clip(knots, -1, 1) * 4 / features
    design = encoding.transform(pl.DataFrame(columns))
    rows, constraints = site.train, constraints_of(site, site.train)
    problem = RepairProblem(
        design.take(slice(200)), rows.label, rows.joint.codes, constraints, None
    )
    return problem, fitted_model(encoding, table), design.take(slice(200, None)), random


def test_closing_a_gap_that_is_luck_changes_few_decisions_of_new_people():
    in_training, among_new = [], []
    for seed in range(10):
        problem, fitted, new_people, random = wide_site(seed, "equalized_odds", features=10)
        repaired = repair(fitted, problem, random)
        decided = problem.logits(repaired) > 0
        assert gap("equalized_odds", problem.label, decided, problem.group) <= 0.0103
        in_training.append(np.mean(decided != (problem.logits(fitted) > 0)))
        before, after = (model.logits(new_people) > 0 for model in (fitted, repaired))
        among_new.append(np.mean(before != after))
    # Moving whole groups would change at least as large a share of new people as of these rows.
    assert np.mean(among_new) < 0.7 * np.mean(in_training)


@pytest.mark.parametrize(
    ("features", "monotone", "pairs"),
    [(6, (0, 1), ((0, 2), (3, 4))), (4, range(4), ()), (3, range(3), ((0, 1),))],
)
def test_a_monotone_model_stays_so_and_still_meets_its_constraint(features, monotone, pairs):
    steps, others, moved = np.linspace(-2.5, 2.5, 41), 50, 0
    for seed in range(4):
        problem, fitted, _, random = wide_site(seed, "equalized_odds", features, monotone, pairs)
        repaired = repair(fitted, problem, random)
        moved += not problem.holds(fitted)
        decided = problem.logits(repaired) > 0
        assert gap("equalized_odds", problem.label, decided, problem.group) <= 0.0103

        people = {f"x{at}": random.normal(size=others).repeat(len(steps)) for at in range(features)}
        for at in monotone:
            swept = pl.DataFrame(people | {f"x{at}": np.tile((-1) ** at * steps, others)})
            logits = repaired.logits(fitted.model.encoding.transform(swept))
            assert np.diff(logits.reshape(others, -1)).min() >= 0
    assert moved >= 3


@given(SEEDS, st.sampled_from([*DEFINITION_NAMES, "equalized_odds"]), st.integers(2, 3))
def test_the_chosen_decisions_are_the_least_effort_that_holds(seed, definition, groups):
    site, random = small_site(seed, 9, groups, {definition: 0.2503})
    label, group = site.train.label, site.train.joint.codes
    decided, effort = random.random(9) < 0.5, random.uniform(0.1, 1, 9)
    ways = np.array(list(product([False, True], repeat=9)))
    by_effort = ways[np.argsort((ways != decided) @ effort)]
    best = next(way for way in by_effort if gap(definition, label, way, group) <= 0.2503)

    chosen = choose_decisions(constraints_of(site, site.train), decided, effort, most_flips=9)
    np.testing.assert_array_equal(chosen, best)
