"""The accountant, beside an independent one."""

import numpy as np
import pytest
from dp_accounting import dp_event, pld, rdp
from scipy import stats

from evenhand.config.plan import Plan
from evenhand.privacy import noise
from evenhand.privacy.accountant import Accountant, Budget, Unaccounted
from evenhand.private_fit.messages import AskNoisyCounts, budget_of

ZEROS = np.zeros(4000, np.int64)


def plan(epsilon=1.0, **privacy):
    return Plan(privacy={"epsilon": epsilon, **privacy})


def counts(step, numbers=()):
    return AskNoisyCounts(step, [*numbers], np.zeros(0), [], {}, {}, False, np.ones(1))


@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 1e-6), (1.0, 1e-6), (4.0, 1e-9)])
def test_googles_accountants_agree_on_epsilon(epsilon, delta):
    budget = budget_of(plan(epsilon, delta=delta))
    deviations = tuple(map(budget.deviation, budget.shares))
    ours = noise.epsilon_of(deviations, delta)
    assert epsilon * 0.9999 < ours <= epsilon

    events = dp_event.ComposedDpEvent(
        [dp_event.GaussianDpEvent(d / noise.PERSON) for d in deviations]
    )
    by_renyi = rdp.RdpAccountant(np.geomspace(1.1, 2000, 2000)).compose(events)
    assert by_renyi.get_epsilon(delta) == pytest.approx(ours, rel=1e-3)
    # This one is nearly exact, so the claim must not be below it.
    by_loss = pld.PLDAccountant(value_discretization_interval=epsilon / 500).compose(events)
    assert 0.85 * ours < by_loss.get_epsilon(delta) <= ours


def test_the_noise_is_gaussian_of_the_accounted_size_and_never_the_same():
    budget = budget_of(plan())
    first, second = (Accountant(budget, {}).answer(counts(0), ZEROS.copy, 1).steps for _ in "12")
    assert stats.kstest(first / budget.deviation("counts 1"), "norm").pvalue > 1e-7
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1


@pytest.mark.parametrize(("sites", "colluding"), [(1, 1), (2, 1), (4, 1), (46, 1), (9, 4), (3, 7)])
def test_the_honest_sites_alone_add_all_the_noise(sites, colluding):
    share = budget_of(plan(colluding=colluding)).share_of_noise(sites)
    assert share * max(sites - colluding, 1) == pytest.approx(1)


@pytest.mark.parametrize(("sites", "colluding"), [(9, 5), (5, 3), (46, 24)])
def test_against_a_majority_which_can_unmask_it_each_site_adds_all_the_noise(sites, colluding):
    assert budget_of(plan(colluding=colluding)).share_of_noise(sites) == 1


def test_a_release_is_drawn_once_and_only_topped_up():
    budget, released = budget_of(plan()), {}
    first = Accountant(budget, released).answer(counts(0), ZEROS.copy, 1 / 3).steps
    restarted = Accountant(budget, released)
    spent = restarted.spent
    for share in (1 / 3, 1 / 9):
        assert (restarted.answer(counts(0), lambda: ZEROS + 1, share).steps == first).all()
    added = restarted.answer(counts(0), ZEROS.copy, 1 / 2).steps - first
    assert added.std() / budget.deviation("counts 1") == pytest.approx(6**-0.5, rel=0.07)
    assert 0 < restarted.spent == spent < 1


def test_what_the_budget_does_not_name_is_not_even_computed():
    def never():
        raise AssertionError

    accountant = Accountant(budget_of(plan()), {})
    accountant.answer(counts(0), ZEROS[:1].copy, 1)
    for request in (counts(3), counts(-1), counts(0, ["other"])):
        with pytest.raises(Unaccounted):
            accountant.answer(request, never, 1)
    with pytest.raises(Unaccounted):
        Accountant(Budget(plan().privacy, {}), {}).answer(counts(0), never, 1)


def test_laplace_noise_has_the_stated_odds():
    drawn = noise.with_laplace(np.zeros((100, 100)), 0.7)
    assert drawn.shape == (100, 100)
    assert np.mean(drawn == 0) == pytest.approx(np.tanh(0.7 / 2), abs=0.03)
