import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import binomtest

from benchmarks.coverage import POPULATIONS, least_exact_coverage, simulate
from evenhand.fairness.definitions import DEFINITIONS, SHARE_SELECTED
from evenhand.fairness.intervals import rate_bounds
from evenhand.fairness.tally import Tally, pool, tally
from evenhand.fairness.verdicts import estimate

PARITY = DEFINITIONS["demographic_parity"]


@pytest.mark.parametrize(("hits", "size"), [(0, 1), (0, 7), (3, 3), (1, 10), (60, 200)])
def test_a_rate_has_its_exact_binomial_interval(hits, size):
    expected = binomtest(hits, size).proportion_ci(method="exact")
    assert rate_bounds(np.array(hits / size), np.array(size), 0.025) == pytest.approx(expected)


@pytest.mark.parametrize("is_ratio", [False, True])
@pytest.mark.parametrize("sizes", [(2, 2), (3, 3), (3, 150), (10, 10), (10, 60), (60, 60)])
def test_two_groups_are_covered_at_every_pair_of_true_rates(sizes, is_ratio):
    assert least_exact_coverage(sizes, is_ratio) >= 0.95


@pytest.mark.parametrize("population", POPULATIONS, ids=lambda population: population.name)
def test_every_definition_is_covered_in_simulation(population):
    trials = 250
    # Three standard errors under 95%. The benchmark runs trials enough to hold it to 94%.
    least = 0.95 - 3 * np.sqrt(0.95 * 0.05 / trials)
    assert min(coverage for coverage, _ in simulate(population, trials).values()) >= least


def test_two_groups_of_200_get_a_narrow_interval():
    counts = np.array([[[140, 60], [0, 0]]] * 2)
    found = estimate(PARITY, [Tally("sex", ("f", "m"), counts)])
    assert (found.low, found.high) == (0, pytest.approx(1.96 * np.sqrt(2 * 0.21 / 200), abs=0.005))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    arrays(
        np.int64, st.tuples(st.integers(0, 5), st.just(2), st.just(2)), elements=st.integers(0, 30)
    ),
    st.sampled_from(list(DEFINITIONS.values())),
)
def test_an_interval_holds_its_gap_and_ignores_the_order_of_groups(counts, definition):
    names = tuple("abcde"[: len(counts)])
    found, flipped = (estimate(definition, [Tally("g", names, c)]) for c in (counts, counts[::-1]))
    figures = [found.low, found.gap, found.high]
    assert figures == pytest.approx([flipped.low, flipped.gap, flipped.high], nan_ok=True)
    assert np.isnan(figures).all() or 0 <= found.low <= found.gap <= found.high <= 1


def _people(copies):
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(len(copies)), copies)
    label, selected = rng.random((2, len(copies))) < 0.4
    return "sex", ("f", "m"), unit % 2, label[unit], selected[unit], unit


@pytest.mark.parametrize("definition", DEFINITIONS.values(), ids=DEFINITIONS)
def test_copying_a_units_rows_adds_no_evidence(definition):
    once = estimate(definition, [tally(*_people([1] * 100)[:-1])])
    copied = estimate(definition, [tally(*_people([40] * 100))])
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_a_unit_in_two_groups_is_shared_between_them():
    unit, codes = np.divmod(np.arange(200), 2)
    selected = unit % 2 == codes
    households = tally("sex", ("f", "m"), codes, selected, selected, unit)
    assert households.sizes(SHARE_SELECTED) == pytest.approx([50, 50])


def test_unusual_units_with_many_rows_count_for_less_than_kish_says():
    rows = np.array([30] * 3 + [1] * 900)
    unit = np.repeat(np.arange(len(rows)), rows)
    found = tally("sex", ("f",), np.zeros_like(unit), unit < 3, unit < 3, unit)
    assert found.sizes(SHARE_SELECTED)[0] < 0.2 * rows.sum() ** 2 / (rows**2).sum()


def test_pooled_tallies_survive_json_and_match_groups_by_key():
    first = tally(*_people([4] * 100))
    second = Tally.from_json("sex", {name.upper(): e for name, e in first.to_json().items()})
    pooled = pool([first, second], str.lower)
    assert pooled.groups == ("f", "m")
    assert (pooled.counts == 2 * first.counts).all()
    assert pooled.sizes(SHARE_SELECTED) == pytest.approx([100, 100])
