import numpy as np
import pytest
from scipy.stats import binom

from evenhand.fairness.counts import confusion, gap, rates
from evenhand.fairness.definitions import DEFINITIONS, TRUE_POSITIVE_RATE
from evenhand.fairness.guarantee import training_tolerance
from evenhand.fairness.settling import rows_to_settle, way_to_settle
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import estimate
from tests.evidence.builders import check_tallies as check

PARITY, RATIO = DEFINITIONS["demographic_parity"], DEFINITIONS["selection_ratio"]


def selecting(*groups, name="g"):
    """A tally from each group's (rows selected, rows)."""
    counts = np.array([[[rows - selected, selected], [0, 0]] for selected, rows in groups])
    return Tally(name, tuple("abcdefgh"[: len(groups)]), counts)


def test_a_row_with_no_group_is_in_no_count():
    label, selected = np.array([[1, 0, 1, 1], [1, 1, 0, 1]], bool)
    counts = confusion(np.array([0, 0, 1, -1]), 2, label, selected)
    assert counts.tolist() == [[[0, 1], [0, 1]], [[0, 0], [1, 0]]]


@pytest.mark.parametrize(
    ("definition", "tolerance", "groups", "expected"),
    [
        (PARITY, 0.05, [(3000, 10000), (3100, 10000)], "met"),
        (PARITY, 0.05, [(30, 100), (31, 100)], "inconclusive"),
        (PARITY, 0.05, [(300, 1000), (500, 1000)], "violated"),
        (PARITY, 0.05, [(300, 1000)], "undefined"),
        (PARITY, 0.05, [(300, 1000), (0, 0)], "undefined"),
        (RATIO, 0.8, [(3000, 10000), (3100, 10000)], "met"),
        (RATIO, 0.8, [(30, 100), (31, 100)], "inconclusive"),
        (RATIO, 0.8, [(300, 1000), (500, 1000)], "violated"),
        (RATIO, 0.8, [(0, 1000), (500, 1000)], "violated"),
        (RATIO, 0.8, [(0, 1000), (0, 1000)], "undefined"),
    ],
)
def test_verdicts(definition, tolerance, groups, expected):
    assert estimate(definition, [selecting(*groups)]).verdict(tolerance) == expected


def test_three_positives_give_a_wide_interval_and_none_an_undefined_rate():
    counts = np.array([[[500, 100], [100, 400]], [[50, 10], [1, 2]], [[50, 10], [0, 0]]])
    found = estimate(DEFINITIONS["equal_opportunity"], [Tally("g", ("a", "b", "c"), counts)])
    assert np.isnan(rates(TRUE_POSITIVE_RATE, counts)[2])
    assert found.gap == pytest.approx(0.8 - 2 / 3)
    assert found.high - found.low > 0.6
    assert [one.group for one in found.left_out] == ["c"]


def test_equalized_odds_is_never_met_on_one_of_its_two_rates():
    odds = DEFINITIONS["equalized_odds"]
    equal, apart = (selecting((3000, 10000), (selected, 10000)) for selected in (3000, 6000))
    assert gap(odds, equal.counts) == 0
    assert estimate(odds, [equal]).verdict(0.05) == "inconclusive"
    assert estimate(odds, [apart]).verdict(0.05) == "violated"


def test_a_tiny_group_does_not_hide_a_violation_between_others():
    found = estimate(PARITY, [selecting((300, 1000), (500, 1000), (1, 2))])
    assert found.verdict(0.05) == "violated"


def test_columns_judged_apart_take_the_worse_verdict():
    even = selecting((3000, 10000), (3000, 10000), name="sex")
    uneven = selecting((2000, 10000), (4000, 10000), name="race")
    found = estimate(PARITY, [even, uneven])
    assert found.gap == pytest.approx(0.2)
    assert [found.within(name).verdict(0.05) for name in ("sex", "race")] == ["met", "violated"]


@pytest.mark.parametrize(
    ("definition", "tolerance", "groups", "short", "settled"),
    [
        (PARITY, 0.05, [(30, 100), (31, 100)], "ab", "met"),
        (PARITY, 0.05, [(30000, 100000), (6, 20)], "b", "met"),
        (PARITY, 0.05, [(30000, 100000), (6, 20), (64, 200)], "bc", "met"),
        (PARITY, 0.05, [(30, 100), (35, 100), (42, 100)], "ac", "violated"),
        (RATIO, 0.8, [(30, 100), (33, 100)], "ab", "met"),
        (RATIO, 0.8, [(30, 100), (45, 100)], "ab", "violated"),
    ],
)
def test_the_rows_asked_for_settle_it_and_half_of_them_do_not(
    definition, tolerance, groups, short, settled
):
    wanted = rows_to_settle(estimate(definition, [selecting(*groups)]), tolerance)
    more = {one.group: one.rows for one in wanted}
    assert set(more) == set(short)

    def verdict_with(part):
        sizes = [
            rows + part * more.get(name, 0) for name, (_, rows) in zip("abc", groups, strict=False)
        ]
        grown = [(s / rows * size, size) for (s, rows), size in zip(groups, sizes, strict=True)]
        return estimate(definition, [selecting(*grown)]).verdict(tolerance)

    assert (verdict_with(1), verdict_with(0.5)) == (settled, "inconclusive")


def test_a_gap_on_its_tolerance_is_settled_only_if_the_rates_may_be_equal():
    few, many = (
        estimate(PARITY, [selecting((3 * k, 10 * k), (3.5 * k, 10 * k))]) for k in (10, 900)
    )
    wanted, assumed = way_to_settle(few, 0.05)
    per_group = 2 * 0.325 * 0.675 * (1.96 / 0.05) ** 2
    assert [100 + one.rows for one in wanted] == pytest.approx([per_group] * 2, rel=0.15)
    assert assumed == "equal"
    assert way_to_settle(many, 0.05) == ([], "measured")


def test_half_as_many_rows_again_as_were_asked_for_settle_any_definition():
    rng, settled = np.random.default_rng(0), []
    for definition in list(DEFINITIONS.values()) * 40:
        names = tuple("abcdef"[: rng.integers(2, 7)])
        sizes = (10 ** rng.uniform(1.3, 3.5, len(names))).astype(int)
        counts = rng.multinomial(sizes, rng.dirichlet([40, 15, 15, 30], len(names)))
        found = estimate(definition, [Tally("g", names, counts.reshape(-1, 2, 2))])
        tolerance = 0.8 if definition.is_ratio else 0.1
        more = {one.group: one.rows for one in rows_to_settle(found, tolerance)}
        if found.verdict(tolerance) == "inconclusive" and more:
            growth = 1 + 1.5 * np.array([more.get(name, 0) for name in names]) / sizes
            grown = Tally("g", names, (counts * growth[:, None]).reshape(-1, 2, 2))
            settled.append(estimate(definition, [grown]).verdict(tolerance) != "inconclusive")
    assert len(settled) > 150 and np.mean(settled) > 0.9


def test_the_rows_that_a_guarantee_asks_for_make_it_likely():
    (factor,) = check(
        {"demographic_parity": 0.05}, 0.95, [selecting((60, 200), (60, 200))]
    ).shortfalls.values()
    size = round(200 * factor)
    # The candidate has no gap on its training rows, which are as many as the reserved ones.
    luck = np.random.default_rng(0).binomial(size, 0.3, (200, 2, 2))
    passes = [
        check({"demographic_parity": 0.05}, 0.95, [selecting((a, size), (b, size))]).finding
        for a, b in luck[:, 0] - luck[:, 1] + round(0.3 * size)
    ]
    assert 0.65 < passes.count("passed") / len(passes) < 0.9


@pytest.mark.parametrize(
    ("name", "tolerance", "sizes"),
    [
        ("demographic_parity", 0.35, (30, 30)),
        ("demographic_parity", 0.25, (14, 60)),
        ("demographic_parity", 0.7, (4, 6)),
        ("selection_ratio", 0.6, (24, 36)),
    ],
)
def test_a_model_on_the_edge_of_its_tolerance_is_rarely_guaranteed(name, tolerance, sizes):
    """Summed over every sample, at the true rates that are hardest to tell from fair ones."""
    passes = np.zeros((sizes[0] + 1, sizes[1] + 1))
    for hits in np.ndindex(passes.shape):
        reserved = selecting(*zip(hits, sizes, strict=True))
        passes[hits] = check({name: tolerance}, 0.95, [reserved]).finding == "passed"
    assert passes.any()
    for larger in np.linspace(tolerance if name == "demographic_parity" else 0.01, 1, 60):
        smaller = larger * tolerance if name == "selection_ratio" else larger - tolerance
        for truth in ((smaller, larger), (larger, smaller)):
            first, second = map(binom.pmf, map(np.arange, passes.shape), sizes, truth)
            assert first @ passes @ second <= 0.05


@pytest.mark.parametrize(
    ("constraints", "groups", "finding"),
    [
        ({"demographic_parity": 0.05}, [(600, 2000), (610, 2000)], "passed"),
        ({"demographic_parity": 0.05}, [(600, 2000), (680, 2000)], "not shown"),
        (
            {"demographic_parity": 0.05, "selection_ratio": 0.9},
            [(6000, 20000), (6800, 20000)],
            "not shown",
        ),
        ({"demographic_parity": 0.05}, [(60, 200), (60, 200)], "too few rows"),
        ({"demographic_parity": 0.05}, [(600, 2000), (600, 2000), (0, 0)], "too few rows"),
        ({"demographic_parity": 0.05}, [(600, 2000)], "too few rows"),
        ({"equalized_odds": 0.05}, [(600, 2000), (600, 2000)], "too few rows"),
        ({}, [(600, 2000), (600, 2000)], "no constraint"),
    ],
)
def test_guarantee_findings(constraints, groups, finding):
    assert check(constraints, 0.95, [selecting(*groups)]).finding == finding


@pytest.mark.parametrize("definition", DEFINITIONS.values(), ids=DEFINITIONS)
def test_the_training_margin_shrinks_as_rows_grow(definition):
    tolerance = 0.8 if definition.is_ratio else 0.05
    margins = [
        -definition.excess(
            training_tolerance(definition, tolerance, 0.95, np.full((2, 2), n)), tolerance
        )
        for n in (1_000, 20_000, 2_000_000, 5)
    ]
    assert (0.2 if definition.is_ratio else 0.05) > margins[0] > margins[1] > margins[2] > 0
    assert margins[3] == 0, "too few rows for any model to pass"
