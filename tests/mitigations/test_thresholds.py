"""The search for a threshold in each group, against trying every combination."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.mitigations.thresholds import group_offsets
from tests.constraints.small_sites import gap, small_site


def best_and_found(seed, groups, definition, tolerance):
    """The fewest errors of any thresholds within the tolerance, and the search's errors and gap."""
    site, random = small_site(seed, 24, groups, {definition: tolerance})
    label, group = site.train.label, site.train.joint.codes
    logits = random.normal(size=len(label)) + 1.5 * label + group - 1

    fewest = len(label)
    for cuts in product(*([-np.inf, *logits[group == each]] for each in range(groups))):
        decided = logits > np.array(cuts)[group]
        if gap(definition, label, decided, group) <= tolerance:
            fewest = min(fewest, (decided != label).sum())

    decided = logits + group_offsets(site, site.train, logits, 0.0)[group] > 0
    return fewest, (decided != label).sum(), gap(definition, label, decided, group)


DEFINITIONS = st.sampled_from(["demographic_parity", "equal_opportunity", "equalized_odds"])
# No gap between so few rows can equal these, so rounding decides nothing.
TOLERANCES = st.sampled_from([0.0507, 0.1503, 0.3001])


@given(st.integers(0, 2**32), DEFINITIONS, TOLERANCES)
def test_with_two_groups_it_finds_the_fewest_errors(seed, definition, tolerance):
    fewest, errors, found_gap = best_and_found(seed, 2, definition, tolerance)
    assert found_gap <= tolerance
    assert errors == fewest


@pytest.mark.parametrize("definition", ["demographic_parity", "equalized_odds"])
def test_with_three_groups_it_meets_the_tolerance_within_a_row_of_the_best(definition):
    for seed in range(12):
        fewest, errors, found_gap = best_and_found(seed, 3, definition, 0.1503)
        assert found_gap <= 0.1503
        assert fewest <= errors <= fewest + 1
