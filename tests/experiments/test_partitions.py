import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import EvenhandError
from evenhand.experiments import partitions

_rng = np.random.default_rng(0)
ROWS = pl.DataFrame(
    {
        "id": np.arange(6_000),
        "sex": _rng.choice(["f", "m"], 6_000, p=[0.3, 0.7]),
        "age": _rng.integers(18, 70, 6_000),
        "label": _rng.random(6_000) < 0.25,
    }
)
SPLIT = partitions.hold_out(ROWS, 1 / 3)


def by_site(frame, statistic):
    return frame.group_by("site").agg(statistic).sort("site").to_series(1).to_numpy()


def test_hold_out_parts_the_rows():
    assert (SPLIT.train.height, SPLIT.test.height) == (4_000, 2_000)
    assert pl.concat(SPLIT).sort("id").equals(ROWS)


def test_by_attribute_shares_each_value_evenly_among_its_own_sites():
    for frame in partitions.by_attribute(SPLIT, pl.col("age") > 31, sites_per_value=2):
        assert list(by_site(frame, (pl.col("age") > 31).mean())) == [0, 0, 1, 1]
        sizes = by_site(frame, pl.len()).astype(int)
        assert abs(sizes[0] - sizes[1]) <= 1 and abs(sizes[2] - sizes[3]) <= 1


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(1e-4, 1e4), st.integers(1, 12), st.integers(0, 1_000))
def test_dirichlet_gives_each_row_to_one_site_and_each_site_rows(alpha, sites, seed):
    dealt = partitions.dirichlet(SPLIT, "sex", sites=sites, alpha=alpha, seed=seed)
    for before, after in zip(SPLIT, dealt, strict=True):
        assert sorted(after["id"]) == sorted(before["id"])
        assert after["site"].n_unique() == sites


@pytest.mark.parametrize("alpha", [0.5, 10, 5_000])
def test_dirichlet_mixes_vary_as_the_distribution_says_and_alike_in_test_rows(alpha):
    many = partitions.hold_out(pl.concat([ROWS] * 100), 0.5)
    train, test = (
        by_site(frame, (pl.col("sex") == "f").mean())
        for frame in partitions.dirichlet(many, "sex", sites=400, alpha=alpha)
    )
    assert train.var() == pytest.approx(0.3 * 0.7 / (alpha + 1), rel=0.25)
    np.testing.assert_allclose(train, test, atol=0.01)


@pytest.mark.parametrize("rho", [0.1, 3])
def test_beta_label_shares_vary_as_the_distribution_says(rho):
    dealt = partitions.beta(SPLIT, "label", sites=300, rho=rho, rows=(200, 2_000))
    train, test = (by_site(frame, pl.col("label").mean()) for frame in dealt)
    assert train.var() == pytest.approx(1 / (4 * (2 * rho + 1)), rel=0.2)
    np.testing.assert_allclose(train, test, atol=0.01)
    assert not set(dealt.train["id"]) & set(dealt.test["id"])


def test_resample_keeps_the_sizes_and_the_split():
    dealt = partitions.resample(SPLIT, sites=12, rows=(100, 900), seed=1)
    train, test = (by_site(frame, pl.len()) for frame in dealt)
    assert len(train) == 12 and train.min() >= 100 and train.max() <= 900
    np.testing.assert_allclose(test, train / 2, atol=1)
    assert not set(dealt.train["id"]) & set(dealt.test["id"])
    assert dealt.train.equals(partitions.resample(SPLIT, sites=12, rows=(100, 900), seed=1).train)


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: partitions.by_attribute(SPLIT, "sx"), "the columns are id, sex"),
        (lambda: partitions.dirichlet(SPLIT, "sex", sites=0, alpha=1), "at least one site"),
        (lambda: partitions.dirichlet(SPLIT, "sex", sites=2, alpha=0), "alpha"),
        (lambda: partitions.beta(SPLIT, "age", sites=2, rho=1), "two values"),
        (lambda: partitions.resample(SPLIT, sites=2, rows=(9, 3)), "fewest, most"),
        (lambda: partitions.by_attribute(partitions.by_attribute(SPLIT, "sex"), "sex"), "Rename"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(EvenhandError, match=message):
        mistake()
