"""Constraints over many groups, against rates counted row by row."""

import numpy as np
import polars as pl
import pytest

from evenhand.constraints.strata import constraints_of
from evenhand.fairness.counts import confusion, rates
from evenhand.fairness.definitions import DEFINITIONS
from tests.engine.harness import inputs
from tests.support import people

TOLERANCE = 0.05


def counted_excess(site, definition, decided):
    excess = []
    for grouping in site.train.groupings:
        favourable, selected = (a == site.favours_positive for a in (site.train.label, decided))
        counts = confusion(grouping.codes, len(grouping.groups), favourable, selected)
        for rate in DEFINITIONS[definition].rates:
            found = rates(rate, counts)
            # Decisions can leave a precision undefined, and that fails the constraint.
            gap = np.ptp(found[np.isfinite(found)] if rate.is_linear else found)
            excess.append(1 if np.isnan(gap) else max(gap - TOLERANCE, 0))
    return excess


@pytest.mark.parametrize("flips", [1, 40, 700])
@pytest.mark.parametrize("favourable", [0, 1])
@pytest.mark.parametrize(
    "definition", ["demographic_parity", "equalized_odds", "accuracy_parity", "predictive_parity"]
)
def test_the_excess_along_a_series_of_flips(definition, favourable, flips):
    random = np.random.default_rng(flips)
    town = pl.Series([None if n == 0 else f"town {n}" for n in random.integers(80, size=1_000)])
    keys = {"sensitive": ["sex", "town"], "intersect": False, "favourable": favourable}
    tables = {"one": people(1_000).with_columns(town=town)}
    (site,) = inputs(tables, fairness={definition: TOLERANCE}, **keys)[1].sites
    constraints = constraints_of(site, site.train)
    decided = random.random(len(site.train)) < 0.5
    rows = random.permutation(len(decided))[:flips]

    signs = np.where(decided[rows], -1.0, 1.0)
    found = constraints.excess_along(
        constraints.positives(decided), constraints.stratum[rows], signs
    )

    expected = []
    for row in rows:
        decided[row] = not decided[row]
        expected.append(counted_excess(site, definition, decided))
    np.testing.assert_allclose(found, expected, atol=1e-9)
