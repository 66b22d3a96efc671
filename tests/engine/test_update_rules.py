"""Each method's update, against numbers derived by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from evenhand import EvenhandError
from evenhand.config.plan import Plan
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.federation.local import simulate
from evenhand.learning.descent_ascent import (
    SoftConstraints,
    SoftProblem,
    StepSettings,
    descend_and_ascend,
)
from evenhand.learning.learner import Learner
from evenhand.learning.schedule import Schedule
from evenhand.methods import (
    averaging,
    fairfed,
    fairfed_exp,
    fedavg_finish,
    fedfb,
    fhn_earlier,
    fhn_paper,
    global_gap,
    global_reweighing,
    hypernetwork,
)
from evenhand.methods.averaging import WeightedSum
from evenhand.models.losses import LogLoss
from evenhand.models.network import Inputs
from tests.engine.harness import Scripted, inputs, train, weights
from tests.support import people

CONTEXT = SimpleNamespace(schedule=Schedule(), plan=Plan(track="equal_opportunity"))


def confusion(*true_positive_rates):
    """Groups of 10 rows that qualify and none that do not."""
    return np.array([[[0, 0], [10 - 10 * rate, 10 * rate]] for rate in true_positive_rates])


@pytest.mark.parametrize("method", ["fedavg", "fair-fedavg"])
def test_averaging_weighs_sites_by_their_rows(method, monkeypatch):
    def to_one_and_five(learner, start, *_):
        return np.ones_like(start) * np.array([1, 5], np.float32)[:, None, None]

    monkeypatch.setattr(Learner, "train", to_one_and_five)
    tables = {"a": people(750, 0), "b": people(250, 1)}
    averaged = train(tables, method=method, training={"rounds": 1})
    assert [len(site.data.train) for site in averaged.sites] == [600, 200]
    assert_allclose(weights(averaged), (600 * 1 + 200 * 5) / 800)


def test_an_average_with_no_aggregation_weight_keeps_the_weights():
    nothing = WeightedSum.of(np.ones((2, 3)), np.zeros(2))
    state = averaging.advance(CONTEXT, averaging.State(np.full(3, 7.0)), Scripted(nothing), 0)
    assert_allclose(state.weights, 7)


def test_local_ignores_the_other_sites_labels():
    def first_site(other):
        tables = {"a": people(600, 0), "b": other}
        return weights(train(tables, method="local", holdout={"last": 0.2}))[0]

    other = people(600, 1)
    assert_allclose(first_site(other), first_site(other.with_columns(y=1 - other["y"])), atol=1e-6)


def test_fedavg_finish_adds_momentum_to_the_mean_change():
    sites = Scripted(WeightedSum.of(np.array([[2.0], [4.0]]), np.ones(2)))
    state = fedavg_finish.State(weights=np.array([1.0]), velocity=np.array([0.5]))
    # velocity = 0.6 · 0.5 + (3 − 1)
    assert_allclose(fedavg_finish.advance(CONTEXT, state, sites, 0), [[3.3], [2.3]], rtol=1e-6)


def test_fairfed_takes_weight_from_a_site_unlike_the_federation_and_stops_at_zero():
    weight = fairfed.next_aggregation_weight(
        np.array([0.5, 0.4, 0.1]), np.array([0.0, 0.1, 0.5]), 0.2, beta=0.5
    )
    assert_allclose(weight, [0.5 + 0.1, 0.4 + 0.05, 0])


def test_fairfed_compares_signed_gaps_and_falls_back_on_accuracy():
    one_group = confusion(0.5, 0.5) * np.array([1, 0])[:, None, None]
    sites = np.array([confusion(0.3, 0.9), confusion(0.7, 0.5), one_group])
    own = global_gap.Memory(sites, np.array([[12, 20], [12, 20], [5, 10]]), None)
    overall = global_gap.Standing(0, sites.sum(axis=0), np.array([29, 50]))
    # Overall 15/30 − 14/20 = −0.2. The sites have −0.6, +0.2, and an accuracy of 0.5 against 0.58.
    found = global_gap.mismatch(DEFINITIONS["equal_opportunity"], own, overall)
    assert_allclose(found, [0.4, 0.4, 0.08])


def test_fairfed_takes_three_sums_and_sends_the_mean_mismatch():
    sites = Scripted(
        global_gap.Tallies(confusion(0.5, 0.7), np.array([12, 20])),
        fairfed.Mismatch(np.array([0.9]), np.array([3])),
        WeightedSum(np.array([3.0]), np.array([1.5])),
    )
    state = fairfed.advance(CONTEXT, global_gap.State(np.zeros(1), np.arange(3)), sites, 0)
    assert sites.requests[-1].mean_mismatch == pytest.approx(0.3)
    assert_allclose(state.weights, 2)


def test_fairfed_exp_discounts_rows_by_the_mismatch():
    weight = fairfed_exp.aggregation_weight(
        np.array([100, 300]), np.array([0, np.log(3) / 2]), beta=2
    )
    assert_allclose(weight, [100, 100])


@pytest.mark.parametrize("method", ["fairfed", "fairfed-exp"])
def test_fairfed_with_no_beta_is_plain_averaging(method):
    def trained(name, beta):
        return weights(train(method=name, training={"rounds": 3, "beta": beta}))

    assert_allclose(trained(method, 0), trained("fair-fedavg", 0), atol=1e-4)
    assert np.abs(trained(method, 5) - trained("fair-fedavg", 0)).max() > 1e-3


def test_fedfb_moves_weight_to_the_group_that_is_missed_most():
    counts, errors = np.array([[60, 10], [40, 40]]), np.array([[30, 5], [0, 4]])
    sites = Scripted(fedfb.CellLosses(counts, errors), WeightedSum(np.ones(1), np.ones(1)))
    state = fedfb.State(np.zeros(1), np.arange(3), np.array([[0.6, 0.2], [0.4, 0.8]]))
    # Half of the first group's positives are missed, and a tenth of the second's.
    assert_allclose(fedfb.advance(CONTEXT, state, sites, 1).shares, [[0.6, 0.22], [0.4, 0.78]])
    assert_allclose(sites.requests[-1].stratum_weights, [[1, 0.22 / 0.2], [1, 0.78 / 0.8]])


def test_global_reweighing_reads_a_count_below_one_as_one():
    found = global_reweighing.stratum_weights(np.array([[3, -2], [2, 4]]))
    assert_allclose(found, [[4 * 5 / 30, 4 * 5 / 10], [6 * 5 / 20, 6 * 5 / 40]])


def test_global_reweighings_noise_is_two_sided_geometric():
    noise = global_reweighing.simulated_noise(np.random.default_rng(0), 0.7, (200_000,))
    ratio, values = np.exp(-0.7), np.arange(-4, 5)
    expected = (1 - ratio) / (1 + ratio) * ratio ** np.abs(values)
    assert_allclose((noise[:, None] == values).mean(axis=0), expected, atol=0.003)


def test_the_earlier_fhn_moves_the_base_by_the_mean_change_of_the_sites_that_answered():
    embeddings = hypernetwork.initial_embeddings(0, ("a", "b", "c"))
    base, velocity = np.array([1, 1], np.float32), np.array([1, 0], np.float32)
    state = fhn_earlier.State(base, velocity, embeddings, np.ones(1), *hypernetwork.initial(0, 2))
    changes = np.array([[1, 2], [0, 0], [3, 6]], np.float32)
    state = fhn_earlier.update(
        CONTEXT, state, fhn_earlier.Replies(np.zeros_like(changes), changes, np.array([0, 2])), 0
    )
    assert_allclose(state.base, [1 + 0.6 + 2, 1 + 4])


def test_the_hypernetwork_shrinks_singular_values_by_its_penalty():
    random = np.random.default_rng(0)
    left, right = (np.linalg.qr(random.normal(size=(rows, 3)))[0] for rows in (12, 20))
    targets = (left * [5, 3, 0.5] @ right.T).astype(np.float32)
    network = hypernetwork.initial(0, 20)
    embeddings = hypernetwork.initial_embeddings(0, tuple("abcdefghijkl"))
    for _ in range(60):
        network, embeddings = hypernetwork.fit(network, embeddings, targets, 1.0, 0.1)
    # A nuclear norm of weight 1 takes 1 off each, and stops at 0.
    assert_allclose(
        hypernetwork.offsets(network, embeddings), left * [4, 2, 0] @ right.T, atol=0.02
    )


@pytest.mark.parametrize(("frozen", "moved"), [(False, [2.1, 1.1, 3.1, 7]), (True, [2, 1, 3.1, 7])])
def test_fhn_paper_steps_toward_the_trained_weights(frozen, moved):
    # θ = 2v + 1 is 7 at the first site's v = 3, and training takes it to 9.
    parameters = np.array([2, 1, 3, 7], np.float32)
    state = fhn_paper.State(parameters, *np.zeros((2, 4), np.float32))
    state = fhn_paper.update(
        state, 0, np.array([7.0 - 9]), 1, fhn_paper.UpdateSettings((1, 1), 0.1, 0.0, frozen)
    )
    # Adam's first step is the rate, against the gradient's sign.
    assert_allclose(state.parameters, moved, rtol=1e-5)
    assert_allclose(state.first_moment[2], 0.1 * 2 * -2, rtol=1e-5)


@pytest.mark.parametrize(
    ("budget", "weight", "expected", "move"),
    [
        (100, [1, 1], 0.5 * (0.8 - 0.5 - 0.1), [0.1, -0.1]),
        (0.04, [1, 1], 0.04, [0.1, -0.1]),
        (100, [1.25, 0], 0.5 * (1.25 * 0.8 - 0.1), [0.1, 0]),
    ],
)
def test_fhn_papers_multiplier_rises_with_the_gap_in_mean_probability(
    budget, weight, expected, move
):
    one = np.ones((2, 1), np.float32)
    constraints = SoftConstraints(
        first_row=np.array([0]),
        rows=np.array([2]),
        threshold=np.zeros(1),
        slope=2 * np.eye(2)[None],
        intercept=np.zeros((1, 2)),
        scale=np.ones((1, 2)),
        slack=np.full((1, 2), 0.1),
        is_pair=1 - np.eye(2)[None],
        most_multipliers=np.array([budget], float),
    )
    inputs = Inputs(np.array([[0], [1]]), one, np.zeros(2, int))
    problem = SoftProblem(
        inputs, np.array([1.0, 0.0]), np.array(weight, float), np.array([0, 1]), constraints
    )
    start = np.array([[np.log(4)], [0], [0]], np.float32)
    assert_allclose(expit(start[:2, 0]), [0.8, 0.5])
    settings = StepSettings(1, 2, rate=0.1, ascent=0.5, weight_decay=0, loss=LogLoss())
    moved, multipliers = descend_and_ascend(problem, 0, 0, start, np.zeros((2, 2)), settings)
    assert_allclose(multipliers, [[0, expected], [0, 0]], rtol=1e-5)
    assert_allclose((moved - start)[:2, 0], move, atol=1e-5)


@pytest.mark.parametrize("keys", [{"method": "fedavg"}, {"mitigation": "reweighing"}], ids=str)
def test_divergence_is_an_error_and_no_model(keys):
    plan, holdings = inputs(model="mlp", training={"rounds": 5, "learning_rate": 1e9}, **keys)
    with pytest.raises(EvenhandError, match="Training diverged"):
        simulate(plan, holdings)
