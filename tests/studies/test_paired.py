"""The paired intervals behind "beyond chance", and the rule for beating the chosen model."""

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import (
    demographic_parity_difference,
    demographic_parity_ratio,
    equalized_odds_difference,
)
from scipy import stats

from evenhand.dataset.holdings import Grouping, Rows
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.studies.alternative_rows import with_marks
from evenhand.studies.paired import Counted, difference_interval, fairness_interval

TAIL = 0.025


def drawn(rng, size, first, second, *, rows_each=1, weighted=False):
    """Rows, and what two similar models select. `first` and `second` shift each group's scores."""
    units = size // rows_each
    group = rng.integers(len(first), size=units).repeat(rows_each)
    score = rng.normal(size=units).repeat(rows_each)
    grouping = Grouping("g", tuple("abc"[: len(first)]), group)
    rows = Rows(
        source=np.arange(size),
        label=score + rng.normal(size=size) > 0,
        joint=grouping,
        groupings=(grouping,),
        unit=np.arange(units).repeat(rows_each) if rows_each > 1 else None,
        weight=rng.lognormal(sigma=0.6, size=size) if weighted else None,
    )
    other = score + 0.1 * rng.normal(size=size)
    return rows, (score + np.take(first, group) > 0, other + np.take(second, group) > 0)


def test_a_difference_of_shares_has_the_paired_t_interval():
    rows, (first, second) = drawn(np.random.default_rng(0), 5_000, [0, 0.5], [0, 0.2])
    everyone = np.ones(len(rows))
    found = difference_interval(rows, Counted(first, everyone), Counted(second, everyone), TAIL)
    assert found == pytest.approx(
        stats.ttest_rel(1 * first, 1 * second).confidence_interval(), 1e-3
    )


@pytest.mark.parametrize(
    ("name", "oracle", "sign"),
    [
        ("demographic_parity", demographic_parity_difference, 1),
        ("equalized_odds", equalized_odds_difference, 1),
        ("selection_ratio", demographic_parity_ratio, -1),
    ],
)
def test_with_no_margin_the_interval_closes_on_fairlearns_difference(
    name, oracle, sign, monkeypatch
):
    monkeypatch.setattr("evenhand.studies.paired.ndtri", lambda tail: 0.0)
    rows, selected = drawn(np.random.default_rng(1), 600, [0, 0.8, 0], [0.3, 0, 0], weighted=True)
    options = {"sensitive_features": rows.joint.codes, "sample_weight": rows.weight}
    first, second = (oracle(rows.label, one, **options) for one in selected)
    found = fairness_interval(DEFINITIONS[name], rows, rows.label, selected, TAIL)
    assert found == pytest.approx([sign * (first - second)] * 2)


@pytest.mark.parametrize(
    ("second", "design"),
    [([0, 0.3], {}), ([0, -0.6], {}), ([0, 0.3], {"rows_each": 6, "weighted": True})],
)
def test_each_end_of_the_interval_is_seldom_wrong(second, design):
    rng, parity = np.random.default_rng(2), DEFINITIONS["demographic_parity"]
    truth = stats.norm.cdf(0.6) - stats.norm.cdf(abs(second[1]) / np.hypot(1, 0.1))
    samples = (drawn(rng, 1_200, [0, 0.6], second, **design) for _ in range(120))
    low, high = np.transpose([fairness_interval(parity, r, r.label, s, TAIL) for r, s in samples])
    # At 2.5%, more than 8 of 120 would come about once in 300 times.
    assert (low > truth).sum() <= 8 and (high < truth).sum() <= 8
    if truth > 0.1:
        assert (low > 0).mean() > 0.4


def test_a_few_changed_decisions_are_not_beyond_chance():
    rows, (first, _) = drawn(np.random.default_rng(3), 1_000, [0, 0.6], [0, 0])
    parity, second = DEFINITIONS["demographic_parity"], first.copy()
    favoured = np.flatnonzero(first & (rows.joint.codes == 1))
    second[favoured[:5]] = False
    assert fairness_interval(parity, rows, rows.label, (first, second), TAIL)[0] < 0
    # Unpaired, a change of three points would be lost in the gaps' own error.
    second[favoured[:15]] = False
    assert fairness_interval(parity, rows, rows.label, (first, second), TAIL)[0] > 0


def test_what_cannot_be_compared_has_no_interval():
    rows, selected = drawn(np.random.default_rng(4), 50, [0], [0])
    ratio, nobody = DEFINITIONS["selection_ratio"], np.zeros(50)
    assert fairness_interval(ratio, rows, rows.label, selected, TAIL) == (None, None)
    assert difference_interval(rows, *[Counted(nobody, nobody)] * 2, TAIL) == (None, None)


@pytest.mark.parametrize(
    ("parity", "ratio", "changes", "beats"),
    [
        (0.05, 0.8, {}, True),
        (0.1, 0.9, {"accuracy": 0.5}, True),
        (0.1, 0.8, {"bad_rate": 0.1}, False),
        (0.05, 0.7, {}, False),
        (0.05, None, {}, False),
        (0.05, 0.9, {"bad_rate": 0.21}, False),
        (0.05, 0.9, {"constant": True}, False),
        (0.05, 0.9, {"groups_left_out": 1}, False),
    ],
)
def test_to_beat_the_chosen_model_is_to_be_fairer_and_no_worse(parity, ratio, changes, beats):
    own = {"site": "a", "point": "own", "tried": None, "dropped": None, "judged_by": "bad_rate"}
    own |= {"accuracy": 0.8, "bad_rate": 0.2, "error_cost": 1.0}
    own |= {"constant": False, "groups_left_out": 0}
    rows = [
        model | {"constraint": name, "gap": gap}
        for model, gaps in (
            (own, (0.1, 0.8)),
            (own | {"point": "tried"} | changes, (parity, ratio)),
        )
        for name, gap in zip(("demographic_parity", "selection_ratio"), gaps, strict=True)
    ]
    marks = with_marks(pl.DataFrame(rows), "gap")["beats_chosen"]
    assert marks.to_list() == [False, False, beats, beats]
