from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.privacy import secure_sum
from evenhand.privacy.fixed_point import (
    LARGEST,
    PRECISION,
    OutOfRange,
    add,
    from_fixed,
    to_fixed,
)
from evenhand.privacy.secret_sharing import combine, split
from evenhand.privacy.secure_sum import Masker, UnsafeSum, unmask

FLOAT, INT = np.dtype(np.float64), np.dtype(np.int64)
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


class Sum:
    """One secure sum, taken as far as the masked contributions."""

    def __init__(self, contributions):
        self.cohort = sorted(contributions)
        self.maskers = {site: Masker(site, self.cohort) for site in contributions}
        self.deal()
        self.masked = {
            site: self.mask(site, contribution) for site, contribution in contributions.items()
        }

    def deal(self):
        keys = {site: masker.public_key for site, masker in self.maskers.items()}
        self.dealings = {site: masker.deal(keys) for site, masker in self.maskers.items()}
        self.mask_keys = {site: dealing.mask_key for site, dealing in self.dealings.items()}

    def mask(self, site, contribution):
        sealed = {dealer: dealing.sealed[site] for dealer, dealing in self.dealings.items()}
        return self.maskers[site].mask(to_fixed(contribution), self.mask_keys, sealed)

    def open(self, counted=None, revealing=None):
        counted = counted or self.cohort
        self.revealed = {site: self.maskers[site].reveal(counted) for site in revealing or counted}
        masked = {site: self.masked[site] for site in counted}
        return unmask(self.cohort, self.mask_keys, masked, self.revealed)


def contributions_of(sites, size=5):
    rng = np.random.default_rng(0)
    return {site: rng.normal(size=size) for site in sites}


@quick
@given(st.lists(st.floats(-LARGEST, LARGEST, exclude_min=True, exclude_max=True), min_size=1))
def test_fixed_point_sums_agree_with_exact_fractions(values):
    first, *others = (to_fixed(np.array([value])) for value in values)
    exact = float(sum(map(Fraction, values)))
    total = from_fixed(add(first, others, []), FLOAT)[0]
    assert total == pytest.approx(exact, rel=1e-15, abs=len(values) * PRECISION)


@quick
@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=4))
def test_integer_sums_are_exact_or_refused(values):
    first, *others = (to_fixed(np.array([value])) for value in values)
    if -(2**63) <= sum(values) < 2**63:
        assert from_fixed(add(first, others, []), INT).tolist() == [sum(values)]
    else:
        with pytest.raises(OutOfRange):
            from_fixed(add(first, others, []), INT)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, LARGEST, -1e300])
def test_a_value_out_of_range_is_an_error(value):
    with pytest.raises(OutOfRange):
        to_fixed(np.array([1.0, value]))


def test_any_threshold_of_shares_gives_the_secret_and_fewer_do_not():
    secret = b"\xff" * 32
    shares = split(secret, range(1, 6), 3)
    for size, gives_it in [(2, False), (3, True), (5, True)]:
        for holders in combinations(shares, size):
            assert (combine({holder: shares[holder] for holder in holders}) == secret) == gives_it


def test_twenty_sites_of_60000_rows_sum_without_overflow():
    rng = np.random.default_rng(1)
    contributions = {}
    for site in range(20):
        rows = rng.lognormal(size=(60_000, 3)) * [1e-6, -1e5, 1e12]
        contributions[f"site{site}"] = np.concatenate([[60_000.0], rows.sum(0), (rows**2).sum(0)])
    total = from_fixed(Sum(contributions).open(), FLOAT)
    assert total[0] == 1_200_000
    np.testing.assert_allclose(total, sum(contributions.values()), rtol=1e-14)


def test_the_sum_survives_sites_that_drop_before_and_after_masking():
    contributions = contributions_of("abcdefg")
    total = Sum(contributions).open(counted=list("abdeg"), revealing=list("bdeg"))
    np.testing.assert_allclose(
        from_fixed(total, FLOAT), sum(contributions[site] for site in "abdeg")
    )


def test_a_late_contribution_stays_hidden_once_its_pairwise_masks_are_known():
    contributions = contributions_of("abcd")
    attempt = Sum(contributions)
    without = attempt.open(counted=list("abc"))
    shares = {place + 1: attempt.revealed[site]["d"] for place, site in enumerate("abc")}
    key = secure_sum.X25519PrivateKey.from_private_bytes(combine(shares))
    assert key.public_key().public_bytes_raw() == attempt.mask_keys["d"]
    pairwise = secure_sum._add_pairwise(np.zeros_like(without), "d", key, attempt.mask_keys)
    stripped = from_fixed(add(attempt.masked["d"], [], [pairwise]), FLOAT)
    assert (np.abs(stripped - contributions["d"]) > 1e30).all()
    with pytest.raises(UnsafeSum, match="only once"):
        attempt.maskers["a"].reveal(list("abcd"))


def unmasked_by(colluders, attempt, site):
    """What the coordinator makes of a site's masked contribution, with colluders' shares."""
    shares = {
        attempt.cohort.index(one) + 1: attempt.maskers[one]._shares[site] for one in colluders
    }
    seed = combine({holder: both.of_seed for holder, both in shares.items()})
    key = combine({holder: both.of_mask_key for holder, both in shares.items()})
    masked = attempt.masked[site]
    masks = secure_sum._add_pairwise(
        secure_sum._stream(seed, len(masked)),
        site,
        secure_sum.X25519PrivateKey.from_private_bytes(key),
        attempt.mask_keys,
    )
    return from_fixed(add(masked, [], [masks]), FLOAT)


@pytest.mark.parametrize(("sites", "majority"), [(4, 3), (5, 3), (6, 4), (7, 4), (10, 6)])
def test_a_majority_with_the_coordinator_unmasks_each_other_site_and_fewer_do_not(sites, majority):
    contributions = contributions_of("abcdefghij"[:sites])
    attempt = Sum(contributions)
    colluders, others = attempt.cohort[:majority], attempt.cohort[majority:]

    for site in others:
        np.testing.assert_allclose(unmasked_by(colluders, attempt, site), contributions[site])
        assert (
            np.abs(unmasked_by(colluders[1:], attempt, site) - contributions[site]) > 1e30
        ).all()


def test_fewer_than_a_majority_learn_the_contribution_of_a_site_summed_with_them_alone():
    contributions = contributions_of("abcde")
    total = from_fixed(Sum(contributions).open(counted=list("abe")), FLOAT)
    np.testing.assert_allclose(total - contributions["a"] - contributions["b"], contributions["e"])


def test_masks_are_uniform_fresh_and_unrelated_to_any_seed():
    zeros = dict.fromkeys("abc", np.zeros(2000))
    attempt = Sum(zeros)
    with pytest.raises(UnsafeSum, match="only once"):
        attempt.mask("a", zeros["a"])
    attempt.deal()
    again = attempt.mask("a", zeros["a"])
    assert (again == attempt.masked["a"]).mean() < 0.01
    ones = np.unpackbits(again.view(np.uint8), axis=1).mean(axis=0)
    assert np.abs(ones - 0.5).max() < 0.08  # seven standard errors


@pytest.mark.parametrize(
    ("sites", "counted"), [("abcd", "ab"), ("abcd", "abb"), ("abcdefg", "abc"), ("abcd", "abx")]
)
def test_a_site_refuses_to_open_a_sum_over_too_few_sites(sites, counted):
    with pytest.raises(UnsafeSum):
        Sum(contributions_of(sites)).maskers["a"].reveal(list(counted))


def test_two_sites_cannot_start_a_sum():
    with pytest.raises(UnsafeSum, match="at least 3 sites"):
        Sum(contributions_of("ab"))


def test_too_few_shares_open_nothing():
    with pytest.raises(UnsafeSum, match="shares of 3 sites"):
        Sum(contributions_of("abcd")).open(revealing=list("ab"))


def test_altered_shares_are_refused():
    attempt = Sum(contributions_of("abc"))
    attempt.deal()
    attempt.dealings["b"].sealed["a"] = attempt.dealings["c"].sealed["a"]
    with pytest.raises(UnsafeSum, match="altered"):
        attempt.mask("a", np.zeros(1))
