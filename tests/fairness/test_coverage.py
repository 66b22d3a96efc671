"""A short run of the benchmarks' simulations with classes and across sites."""

import numpy as np
import pytest

from benchmarks import class_coverage, federation_coverage

TRIALS = 150
# Three standard errors under 95%.
LEAST = 0.95 - 3 * np.sqrt(0.95 * 0.05 / TRIALS)


def named(cases, *words):
    chosen = [next(case for case in cases if word in case.name) for word in words]
    return [pytest.param(case, id=case.name) for case in chosen]


@pytest.mark.parametrize("population", named(class_coverage.POPULATIONS, "no gap", "in 1%"))
def test_a_gap_over_classes_is_covered(population):
    figures = class_coverage.simulate(population, TRIALS)
    assert min(coverage for coverage, _ in figures.values()) >= LEAST
    assert figures["demographic_parity"][1] < 0.15


@pytest.mark.parametrize("federation", named(federation_coverage.FEDERATIONS, "9,000", "no gap"))
def test_the_federations_gap_is_covered(federation):
    figures = federation_coverage.simulate(federation, TRIALS)
    assert min(coverage for coverage, _ in figures.values()) >= LEAST
    assert figures["demographic_parity"][1] < 0.04


@pytest.mark.parametrize(("made_wrong", "made_right"), [(0.02, 0), (0.45, 0.45)])
def test_a_sites_cost_is_covered(made_wrong, made_right):
    assert federation_coverage.cost_coverage(500, made_wrong, made_right, TRIALS) >= LEAST
