"""The sequential tests, against closed forms, SciPy and simulation."""

import numpy as np
import pytest
from scipy import stats

from evenhand.fairness.intervals import rate_bounds
from evenhand.monitoring import bins, sequential
from evenhand.monitoring.drift import Expected, shift
from evenhand.monitoring.findings import FALSE_ALARMS
from evenhand.monitoring.performance import auc_size
from evenhand.monitoring.reference import Counts
from evenhand.monitoring.windows import Windows


def test_the_evidence_is_the_likelihood_ratio_of_a_normal_mixture():
    rows, reference_rows, difference = 300, 120, 0.35
    variance = 1 / rows + 1 / reference_rows
    ratio = stats.norm.pdf(difference, 0, np.sqrt(variance + 0.1)) / stats.norm.pdf(
        difference, 0, np.sqrt(variance)
    )
    joint = sequential.joint_rows(np.array(rows), reference_rows)
    assert sequential.log_evidence(difference**2 / variance, joint) == pytest.approx(np.log(ratio))


def test_g_is_scipys():
    table = np.array([[30, 0, 12, 58], [200, 7, 150, 143]])
    (now, before), (rows, rows_before) = table / table.sum(axis=1)[:, None], table.sum(axis=1)
    expected = stats.chi2_contingency(table, lambda_="log-likelihood").statistic
    assert sequential.g_terms(now, rows, before, rows_before).sum() == pytest.approx(expected)


def test_the_errors_add_up_to_five_percent_and_the_starts_shares_to_one():
    assert sum(FALSE_ALARMS.values()) == pytest.approx(0.05)
    windows = Windows(np.arange(400), None)
    assert 0.98 < windows.share[windows.alone].sum() < 1


@pytest.mark.parametrize("rate", [0.03, 0.5])
def test_an_interval_holds_at_every_look_where_a_plain_one_does_not(rate):
    generator = np.random.default_rng(0)
    rows = np.unique(np.geomspace(5, 100_000, 60).astype(int))
    measured = generator.binomial(np.diff(rows, prepend=0), rate, (400, len(rows))).cumsum(1) / rows

    def ever_misses(tail):
        low, high = rate_bounds(measured, rows, tail)
        return ((rate < low) | (high < rate)).any(axis=1).mean()

    assert ever_misses(sequential.tail_at_any_time(rows, 0.05)) <= 0.05
    assert ever_misses(0.025) > 0.2


@pytest.mark.parametrize(
    ("reference_rows", "rows", "chances", "ordered"),
    [
        (100, 2000, np.full(10, 0.1), 10),
        (3000, 20, np.array([0.985, 0.01, 0.005]), 3),
        (300, 200, 1 / np.arange(1, 201), 0),
    ],
    ids=["a small reference", "rare values", "many categories"],
)
def test_with_no_change_a_columns_evidence_rarely_reaches_twenty(
    reference_rows, rows, chances, ordered
):
    """With no least size of shift, which would only lower the share."""
    generator, chances = np.random.default_rng(1), chances / chances.sum()
    windows, alarmed = Windows(np.arange(12), None), []
    for _ in range(150):
        before = generator.multinomial(reference_rows, chances).astype(float)
        found = windows.sums(generator.multinomial(rows, chances, 12))
        expected = Expected([""] * len(chances), Counts(before, before), ordered)
        evidence = shift(expected, Counts(found, found)).log_evidence
        alarmed.append((windows.alarms(evidence, 0.05) >= 0).any())
    assert np.mean(alarmed) <= 0.05


@pytest.mark.parametrize("reference_rows", [1, 3, 10])
def test_a_handful_of_rows_that_chose_their_own_cuts_raise_no_alarm(reference_rows):
    generator, windows, alarmed = np.random.default_rng(6), Windows(np.arange(3), None), []
    for _ in range(40):
        numbers = generator.normal(size=reference_rows)
        (cuts,) = bins.cuts_by_site(numbers, np.array([reference_rows]))
        before = np.bincount(bins.ranges_of(numbers, cuts), minlength=bins.RANGES).astype(float)
        chances = np.diff(stats.norm.cdf(cuts), prepend=0, append=1)
        found = windows.sums(generator.multinomial(3000, chances, 3))
        expected = Expected([""] * bins.RANGES, Counts(before, before), bins.RANGES)
        evidence = shift(expected, Counts(found, found)).log_evidence
        alarmed.append((windows.alarms(evidence, 0.05) >= 0).any())
    assert np.mean(alarmed) <= 0.05


def test_psi_is_the_lenders_formula_and_its_mean_by_chance_is_known():
    generator, chances = np.random.default_rng(2), np.full(10, 0.1)
    before, found = chances * 1e9, generator.multinomial(500, chances, 400).astype(float)
    result = shift(Expected([""] * 10, Counts(before, before)), Counts(found, found))
    plain = ((found / 500 - chances) * np.log(found / 500 / chances)).sum(axis=1)
    np.testing.assert_allclose(result.psi, plain)
    assert result.psi_by_chance[0] == pytest.approx(plain.mean(), rel=0.07)


def test_the_least_psi_is_a_shift_of_about_a_sixth_of_a_deviation():
    (cuts,) = bins.cuts_by_site(stats.norm.ppf(np.linspace(0.001, 0.999, 999)), np.array([999]))
    before, now = (
        1e9 * np.diff(stats.norm.cdf(cuts, mean), prepend=0, append=1) for mean in (0, 1 / 6)
    )
    result = shift(Expected([""] * bins.RANGES, Counts(before, before)), Counts(*[now[None]] * 2))
    assert result.psi[0] == pytest.approx(0.025, rel=0.15)


def test_windows_count_rows_and_units_as_a_loop_does():
    generator = np.random.default_rng(3)
    period, unit = np.sort(generator.integers(15, size=400)), generator.integers(90, size=400)
    row_bins = generator.integers(-1, 3, size=400)
    windows = Windows(period, unit)
    counts = windows.counts(row_bins, 3)
    for at, (first, last) in enumerate(zip(windows.first, windows.last, strict=True)):
        chosen = (first <= period) & (period <= last) & (row_bins >= 0)
        assert counts.rows[at].tolist() == [np.sum(row_bins[chosen] == one) for one in range(3)]
        assert counts.unit_rows[at].sum() == (np.bincount(unit[chosen]) ** 2).sum()


def test_an_aucs_effective_size_gives_its_variance():
    generator = np.random.default_rng(4)
    scores = generator.normal(1.2, 1, (1500, 40)), generator.normal(0, 1, (1500, 160))
    areas = stats.mannwhitneyu(*scores, axis=1).statistic / (40 * 160)
    mean = areas.mean()
    assert mean * (1 - mean) / auc_size(mean, np.array(40), 160) == pytest.approx(
        areas.var(), rel=0.15
    )


def test_cuts_are_each_sites_own_and_hold_no_exact_value():
    generator = np.random.default_rng(5)
    by_site = [generator.lognormal(10, 1, 900), np.full(7, np.nan), generator.normal(-3, 1, 400)]
    sizes, numbers = np.array([900, 7, 400]), np.concatenate(by_site)
    cuts = bins.cuts_by_site(numbers, sizes)
    assert not np.isin(cuts, numbers.astype(np.float32)).any()
    for site in (0, 2):
        tenths = np.quantile(by_site[site], [0.1, 0.2, 0.3, 0.4, 0.5, 0.5, 0.6, 0.7, 0.8, 0.9])
        np.testing.assert_allclose(cuts[site, 1:-1], tenths, rtol=0.1)
    together = bins.ranges_of(numbers, cuts, sizes)
    assert together[-400:].tolist() == bins.ranges_of(by_site[2], cuts[2]).tolist()


@pytest.mark.parametrize("share_of_ones", [0.004, 0.08, 0.45, 0.55, 0.996])
def test_two_values_never_share_a_range(share_of_ones):
    numbers = np.where(np.arange(1000) < 1000 * share_of_ones, 0.7, 0.3)
    (cuts,) = bins.cuts_by_site(numbers, np.array([1000]))
    low, high = bins.ranges_of(np.array([0.3, 0.7]), cuts)
    assert low < high
    assert bins.ranges_of(np.float32([0.3, 0.7]).astype(float), cuts).tolist() == [low, high]
