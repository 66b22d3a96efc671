import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import brentq
from scipy.stats import beta, binom, binomtest

from benchmarks.coverage import POPULATIONS, simulate
from benchmarks.enumeration import mover_floors, width_ratios, worst_error, worst_false_alarm
from evenhand.evidence.groups import as_tally, group_counts
from evenhand.fairness.definitions import DEFINITIONS, SHARE_SELECTED
from evenhand.fairness.intervals import pair_bounds, pair_floors, pair_gaps, rate_bounds
from evenhand.fairness.tally import Tally, pool, tally
from evenhand.fairness.verdicts import estimate

PARITY, RATIO = DEFINITIONS["demographic_parity"], DEFINITIONS["selection_ratio"]
# Against a rate of 0 or 1, a bound's error is its whole tail, to within rounding.
ROUNDING = 1 + 1e-6

both_gaps = pytest.mark.parametrize("is_ratio", [False, True], ids=["difference", "ratio"])


@pytest.mark.parametrize(("hits", "size"), [(0, 1), (0, 7), (3, 3), (1, 10), (60, 200)])
def test_a_rate_has_its_exact_binomial_interval(hits, size):
    expected = binomtest(hits, size).proportion_ci(method="exact")
    assert rate_bounds(np.array(hits / size), np.array(size), 0.025) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("definition", "sizes", "truth", "tail"),
    [
        (PARITY, (50, 1000), (0.005, 0.105), 0.025),
        (PARITY, (30, 600), (0.009, 0.209), 0.01),
        (PARITY, (20, 400), (0.01, 0.31), 0.001),
        (PARITY, (50, 1000), (0.995, 0.895), 0.025),
        (RATIO, (50, 1000), (0.995, 0.895), 0.025),
        (RATIO, (20, 400), (0.99, 0.69), 0.001),
        (RATIO, (12, 60), (0.3, 0.6), 0.2),
    ],
)
def test_a_true_gap_on_the_tolerance_is_rarely_met_or_violated(definition, sizes, truth, tail):
    tolerance = min(truth) / max(truth) if definition.is_ratio else max(truth) - min(truth)
    chances = np.outer(*map(binom.pmf, (np.arange(size + 1) for size in sizes), sizes, truth))
    likely = chances > 1e-9
    wrong = dict.fromkeys(["met", "violated"], chances[~likely].sum())
    for hits in np.argwhere(likely):
        counts = np.array([[[size - n, n], [0, 0]] for n, size in zip(hits, sizes, strict=True)])
        verdict = estimate(definition, [Tally("g", ("a", "b"), counts)], tail).verdict(tolerance)
        if verdict in wrong:
            wrong[verdict] += chances[*hits]
    assert tail / 20 < max(wrong.values()) <= tail


@both_gaps
@pytest.mark.parametrize("tail", [0.5, 0.1, 0.025, 1e-3, 1e-7])
@pytest.mark.parametrize("sizes", [(1, 1), (2, 5), (10, 10), (3, 150), (20, 400), (60, 90)])
def test_a_bound_is_wrong_no_more_often_than_its_tail(sizes, tail, is_ratio):
    assert worst_error(sizes, tail, is_ratio, gaps=130) <= tail * ROUNDING


@both_gaps
def test_that_search_finds_the_error_of_a_bound_that_ignores_skew(is_ratio):
    assert worst_error((20, 400), 1e-3, is_ratio, gaps=130, method=mover_floors) > 3e-3


@pytest.mark.parametrize("sizes", [(30, 600), (100, 100), (300, 500)])
def test_a_wrong_violation_is_within_the_tail_or_twice_it_at_no_tolerance(sizes):
    for is_ratio, usual, none in ((False, 0.05, 0), (True, 0.8, 1)):
        assert worst_false_alarm(sizes, usual, is_ratio) <= 0.025
        assert worst_false_alarm(sizes, none, is_ratio) <= 0.05


@pytest.mark.parametrize("sizes", [(6, 2000), (17, 900), (29, 29)])
def test_beside_a_small_group_a_wrong_violation_is_within_the_tail_at_any_tolerance(sizes):
    for is_ratio, tolerance in ((False, 0.02), (False, 0), (True, 0.95)):
        assert worst_false_alarm(sizes, tolerance, is_ratio) <= 0.025


@both_gaps
@pytest.mark.parametrize("sizes", [(100, 100), (100, 200), (100, 5000), (2000, 2000)])
def test_ordinary_groups_pay_at_most_5_percent_in_width_over_mover(sizes, is_ratio):
    assert width_ratios(sizes, is_ratio).max() <= 1.05


@both_gaps
@pytest.mark.parametrize("tail", [0.025, 1e-4])
@pytest.mark.parametrize(
    ("hits", "sizes"), [((30, 45), (100, 100)), ((105, 1), (1000, 50)), ((6.4, 52.7), (21.3, 88.8))]
)
def test_a_bound_is_close_to_the_melded_one(hits, sizes, tail, is_ratio):
    first, second = beta(hits[0], sizes[0] - hits[0] + 1), beta(hits[1] + 1, sizes[1] - hits[1])
    nodes = np.linspace(0, 1, 4001)
    weights = second.pdf(nodes) / second.pdf(nodes).sum()
    melded = brentq(
        lambda gap: weights @ first.cdf(nodes * gap if is_ratio else nodes + gap) - tail, -1, 10
    )
    rates = np.divide(hits, sizes)
    measured = rates[0] / rates[1] if is_ratio else rates[0] - rates[1]
    floor = pair_floors(rates, np.array(sizes), tail, is_ratio)[0, 1]
    assert measured - floor == pytest.approx(measured - melded, rel=0.04)


@both_gaps
def test_bounds_hold_the_gap_and_widen_as_the_tail_shrinks(is_ratio):
    rng = np.random.default_rng(0)
    sizes = 10 ** rng.uniform(-0.3, 7, 40)
    rates = np.append(rng.beta(0.4, 0.4, 32), [0, 1] * 4)
    towards_unfair = -1 if is_ratio else 1
    best = worst = gaps = towards_unfair * pair_gaps(rates, is_ratio)
    defined = ~np.isnan(gaps)
    for tail in np.geomspace(0.5, 1e-16, 100):
        bounds = towards_unfair * np.array(pair_bounds(rates, sizes, tail, tail, is_ratio))
        assert (bounds[0] <= best + 1e-12)[defined].all()
        assert (bounds[1] >= worst - 1e-12)[defined].all()
        best, worst = bounds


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


def test_pooled_tallies_survive_storage_and_match_groups_by_key():
    first = tally(*_people([4] * 100))
    second = as_tally("sex", {name.upper(): group for name, group in group_counts(first).items()})
    pooled = pool([first, second], str.lower)
    assert pooled.groups == ("f", "m")
    assert (pooled.counts == 2 * first.counts).all()
    assert pooled.sizes(SHARE_SELECTED) == pytest.approx([100, 100])
