"""The models that a report compares with, against the runs that they stand for."""

from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.config.plan import MethodName
from evenhand.errors import EvenhandError
from evenhand.evidence.decisions import logits_of
from evenhand.federation import local
from evenhand.federation.coordinator import coordinate
from evenhand.federation.host import SiteHost
from evenhand.federation.local import LocalSites, join_sites, simulate
from evenhand.methods import METHODS
from tests.engine.harness import inputs
from tests.support import federation, people

SHORT = {"training": {"rounds": 4, "knots": 8}}
# So loose that these few rows could pass its check, and so half of them are reserved.
GUARANTEED = {"guarantee": 0.9, "fairness": {"demographic_parity": 0.25}}
NEWCOMER = {"new": people(seed=9)}


def margins(trained, which="model"):
    """How far each held-out row is above its site's threshold."""
    design = trained.unconstrained_design if which == "unconstrained" else None
    return np.concatenate(
        [
            logits_of(model, design or trained.design, site.data.test) - model.threshold
            for site in trained.sites
            for model in [getattr(site, which)]
        ]
    )


def assert_agrees(keys, free_keys, tables=None):
    """In training and for a site that joins, against runs that were never given a constraint."""
    free_keys = free_keys | {"fairness": {}}
    plan, holdings = inputs(tables, **keys)
    free_plan, free_holdings = inputs(tables, **free_keys)
    trained, checkpoint = simulate(plan, holdings)
    free, free_checkpoint = simulate(free_plan, free_holdings, baselines=False)
    joined = join_sites(plan, checkpoint, inputs(NEWCOMER, **keys)[1])
    newcomer = inputs(NEWCOMER, **free_keys)[1]
    joined_free = join_sites(free_plan, free_checkpoint, newcomer, baselines=False)
    for ours, theirs in ((trained, free), (joined, joined_free)):
        assert ours.unconstrained_basis == "retrained"
        np.testing.assert_array_equal(margins(ours, "unconstrained"), margins(theirs))
    return trained


@pytest.mark.parametrize("method", get_args(MethodName))
def test_the_unconstrained_model_is_that_of_a_run_with_no_constraints(method):
    free_method = "fedavg" if METHODS[method].pools_groups else method
    assert_agrees(SHORT | {"method": method}, SHORT | {"method": free_method})


@pytest.mark.parametrize("mitigation", ["thresholds", "reweighing", "fairbatch", "fairrep", "none"])
def test_it_is_free_of_every_mitigation(mitigation):
    shared = SHORT | {"use_sensitive": True, "decision": {"cost_ratio": 2}}
    assert_agrees(shared | {"mitigation": mitigation}, shared)


def test_it_keeps_the_operating_point_and_trains_on_the_rows_that_a_guarantee_reserves():
    rows = people(3_000).with_columns(person=pl.int_range(pl.len()) // 3)
    tables = {"a": rows, "b": people(3_000, seed=1)}
    shared = {"training": {"rounds": 4}, "decision": {"share": 0.3}}
    shared["sites"] = {"a": {"unit": "person"}, "b": {"holdout": {"last": 0.2}}}
    trained = assert_agrees(shared | GUARANTEED, shared, tables)
    assert all(site.data.reserved is not None for site in trained.sites)
    assert not np.array_equal(trained.design.value, trained.unconstrained_design.value)


@pytest.mark.parametrize(("method", "has_a_cost"), [("fair-fedavg", True), ("fhn", False)])
def test_a_site_with_no_constraint_is_shown_what_the_others_cost_it(method, has_a_cost):
    keys = SHORT | {"method": method}
    trained = assert_agrees(keys | {"sites": {"east": {"fairness": {}}}}, keys)
    east = replace(trained, sites=trained.sites[:1])
    assert ((margins(east) > 0) != (margins(east, "unconstrained") > 0)).any() == has_a_cost


@pytest.mark.parametrize("keys", [{"method": "fair-fedavg", "fairness": {}}, {"method": "fhn"}])
def test_a_run_whose_rounds_carry_no_constraint_is_not_trained_twice(keys):
    plan, holdings = inputs(**keys, **SHORT)
    again = []
    _, checkpoint = simulate(plan, holdings, on_baseline_round=lambda *given: again.append(given))
    assert not again
    joined = join_sites(plan, checkpoint, inputs(NEWCOMER)[1])
    free = join_sites(plan, checkpoint, inputs(NEWCOMER, fairness={})[1], baselines=False)
    np.testing.assert_array_equal(margins(joined, "unconstrained"), margins(free))


def test_the_details_hold_that_runs_figures_and_their_basis():
    run = evenhand.train(federation(**GUARANTEED, **SHORT))
    free = evenhand.train(federation(fairness={}, **SHORT)).results["sites"]["east"]
    entry = run._record.details.sites["east"].unconstrained
    assert (entry.basis, entry.accuracy) == ("retrained", free["accuracy"])
    for group, found in free["groups"]["sex"].items():
        assert entry.groups["sex"][group].counts == found["counts"]


def test_a_baseline_that_fails_leaves_the_real_models(monkeypatch):
    def refused(plan):
        raise EvenhandError("Training diverged.")

    monkeypatch.setattr(local, "unconstrained_plan", refused)
    run = evenhand.train(federation(**GUARANTEED, **SHORT))
    assert run._record.details.sites["east"].unconstrained is None
    assert run.results["sites"]["east"]["accuracy"] > 0.6


@pytest.mark.parametrize(
    "keys",
    [
        {"method": "fhn"},
        {"method": "fedavg", "training": {"rounds": 9, "local_steps": 10}},
        {"method": "fair-fedavg", "mitigation": "fairrep", "use_sensitive": True, **SHORT},
        {"method": "fedavg-finish", "decision": {"share": 0.3}, **GUARANTEED, **SHORT},
    ],
)
def test_training_alone_is_the_method_local(keys):
    trained, _ = simulate(*inputs(**keys))
    alone, _ = simulate(*inputs(**keys | {"method": "local"}), baselines=False)
    np.testing.assert_array_equal(margins(trained, "alone"), margins(alone))


def test_there_is_no_training_alone_for_a_constraint_that_local_would_refuse():
    sites = {"east": {"fairness": {"predictive_parity": 0.01}}}
    trained, _ = simulate(*inputs(method="fedavg", sites=sites, **SHORT))
    assert [site.alone is None for site in trained.sites] == [True, False, False]


def as_deployed(plan, holdings):
    host = SiteHost(plan, holdings)
    coordinate(plan, LocalSites(host, holdings))
    return host.trained()


@pytest.mark.parametrize("method", ["local", "fedavg", "fhn", "fedavg-finish"])
def test_a_site_can_make_the_true_baseline_where_no_constraint_reaches_another(method):
    trained = as_deployed(*inputs(method=method, **SHORT))
    free, _ = simulate(*inputs(method=method, fairness={}, **SHORT), baselines=False)
    assert trained.unconstrained_basis == "retrained"
    np.testing.assert_array_equal(margins(trained, "unconstrained"), margins(free))


def test_a_sites_own_refit_is_labelled_and_undoes_much_of_the_constraint():
    tables = {f"s{seed}": people(1_000, seed) for seed in range(12)}
    keys = {"method": "fair-fedavg", "holdout": 0.7}
    trained = as_deployed(*inputs(tables, **keys))
    free = margins(simulate(*inputs(tables, **keys, fairness={}), baselines=False)[0]) > 0
    released, refitted = ((margins(trained, w) > 0) != free for w in ("model", "unconstrained"))
    assert trained.unconstrained_basis == "refitted"
    assert refitted.mean() < 0.6 * released.mean()


@pytest.mark.parametrize("method", ["fhn", "fhn-paper", "fedfb"])
def test_a_checkpoint_with_no_unconstrained_run_can_be_joined_and_resumed(method):
    keys = SHORT | GUARANTEED | {"method": method}
    plan, holdings = inputs(**keys)
    _, bare = simulate(plan, holdings, baselines=False)
    joined = join_sites(plan, bare, inputs(NEWCOMER, **keys)[1])
    assert joined.sites[0].data.reserved is not None
    assert joined.unconstrained_basis == ("retrained" if method == "fhn" else "refitted")
    assert ((margins(joined, "unconstrained") > 0) == joined.sites[0].data.test.label).mean() > 0.7
    np.testing.assert_array_equal(
        margins(simulate(plan, holdings, resume=bare)[0], "unconstrained"),
        margins(simulate(plan, holdings)[0], "unconstrained"),
    )
