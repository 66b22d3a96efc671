"""The measure of benchmarks/planted.py, on mechanisms whose ε is known."""

import numpy as np
import pytest
from dp_accounting import dp_event, pld
from scipy.special import expit

from benchmarks import planted
from benchmarks.planted import Guesses, best_least_score, gaussian_bound, lower_bound
from evenhand.privacy import noise

SHIFT = 0.2367  # in deviations of the noise, for ε = 1
TRIALS = 100
MOST_WRONG = 11  # Of 100 trials that each err 5% of the time, more do so once in 230.


def gaussian(random, shift, rows=4000):
    is_in = random.random(rows) < 0.5
    return Guesses(is_in, random.normal(shift * (is_in - 0.5)))


def test_a_shift_has_the_epsilon_that_another_accountant_gives_it():
    theirs = pld.PLDAccountant().compose(dp_event.GaussianDpEvent(1 / SHIFT))
    assert planted.gaussian_epsilon(SHIFT) == pytest.approx(1, abs=1e-3)
    assert theirs.get_epsilon(planted.DELTA) == pytest.approx(1, abs=1e-3)


def test_the_bounds_hold_for_gaussian_noise_and_catch_a_tenth_of_it():
    random = np.random.default_rng(0)
    least_score = best_least_score(gaussian(random, SHIFT))
    trials = [gaussian(random, SHIFT) for _ in range(TRIALS)]
    assert 0 < max(lower_bound(each, least_score) for each in trials) < 1
    sharper = np.array([*map(gaussian_bound, trials)])
    assert (sharper > 1).sum() <= MOST_WRONG and np.median(sharper) > 0.6

    pilot, faulty = (gaussian(random, 10 * SHIFT) for _ in range(2))
    assert min(lower_bound(faulty, best_least_score(pilot)), gaussian_bound(faulty)) > 3


def test_the_bound_holds_and_is_close_where_every_guess_is_as_good_as_epsilon_allows():
    random = np.random.default_rng(0)
    is_truthful = random.random((TRIALS, 1000)) < expit(1)  # randomised response
    bounds = np.array([lower_bound(Guesses(each, np.ones(1000)), 0) for each in is_truthful])
    assert (bounds > 1).sum() <= MOST_WRONG and np.median(bounds) > 0.8


def test_the_auditor_catches_a_tenth_of_the_noise_in_a_real_run(monkeypatch):
    random = np.random.default_rng(0)

    def with_gaussian(values, deviation):
        return values + random.normal(0, deviation, len(values)).astype(np.int64)

    monkeypatch.setattr(noise, "with_gaussian", with_gaussian)
    assert lower_bound(planted.audited(0.1, 2, random), least_score=0.1) > planted.EPSILON
