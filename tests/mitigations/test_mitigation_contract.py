"""What every mitigation owes, whatever its rule. A new one is found here by its name."""

import sys
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from typing import get_args

import jax
import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import demographic_parity_difference

from evenhand.config.plan import MitigationName
from evenhand.fairness.aim import too_tight
from evenhand.methods import METHODS
from evenhand.mitigations import mitigation_class
from evenhand.mitigations.base import Mitigation, Repaired
from evenhand.mitigations.problem import Samples
from tests.engine.harness import accuracy, judged, train, training_problem, weights
from tests.support import people

NAMES = get_args(MitigationName)
TOLERANCE = 0.03
KEYS = {"method": "local", "use_sensitive": True, "fairness": {"demographic_parity": TOLERANCE}}
TABLES = {"a": people(1_500, 0), "b": people(900, 1)}
UNGROUPED = pl.when(pl.int_range(pl.len()) % 9 > 0).then("sex").alias("sex")
AWKWARD = {
    "blanks": people(400, 2).with_columns(UNGROUPED),
    "tiny": people(30, 3),
    "women": people(300, 4, women=1),
}


@pytest.fixture(params=NAMES)
def name(request):
    return request.param


@cache
def trained(name, at_b=None):
    sites = {"a": {"mitigation": name}, "b": {"mitigation": at_b or name}}
    return train(TABLES, sites=sites, **KEYS)


def gap(run):
    return demographic_parity_difference(**judged(run, sites=run.sites[:1]))


def test_it_narrows_the_gap_if_it_acts_and_keeps_the_model_useful(name):
    assert (gap(trained(name)) < 0.7 * gap(trained("none"))) == mitigation_class(name).acts
    assert accuracy(trained(name)) > 0.7


@pytest.mark.parametrize("name", [n for n in NAMES if mitigation_class(n).meets_tolerance])
def test_it_meets_the_tolerance_if_it_says_so(name):
    assert gap(trained(name)) <= TOLERANCE
    assert set(trained(name).sites[0].warnings) <= {too_tight(KEYS["fairness"])}


def test_its_model_needs_a_group_only_if_it_says_so(name):
    assert bool(trained(name).sites[0].model.groups) == mitigation_class(name).reads_group


def test_with_no_constraint_it_acts_only_if_it_says_so(name):
    free = train(TABLES, mitigation=name, **KEYS | {"fairness": {}})
    is_changed = not np.allclose(weights(free), weights(trained("none")), atol=1e-4)
    assert is_changed == mitigation_class(name).acts_without_constraint


def test_it_leaves_the_other_sites_alone(name):
    beside_it = weights(trained("none", at_b=name))[0]
    np.testing.assert_allclose(beside_it, weights(trained("none"))[0], atol=1e-4)


def test_it_copes_with_blank_groups_a_tiny_site_and_a_site_of_one_group(name):
    run = train(AWKWARD, mitigation=name, **KEYS)
    assert np.isfinite(weights(run)).all()
    assert accuracy(run, "train") > 0.7


def test_its_state_keeps_its_form_and_its_sample_weights_are_sound(name):
    problem = training_problem(AWKWARD, mitigation=name, **KEYS)
    mitigation, rows = mitigation_class(name)(problem), len(problem.sites.label)
    state = mitigation.start()
    form, random = jax.tree.map(np.shape, state), np.random.default_rng(0)
    for _ in range(30):
        before = jax.tree.map(np.copy, state)
        following = mitigation.update(state, problem.decide(random.normal(size=rows)), 1.0)
        np.testing.assert_equal(state, before)  # A checkpoint may still hold the old state.
        state = following
        assert jax.tree.map(np.shape, state) == form
        target, weight = mitigation.samples(state)
        assert target.shape == weight.shape == (rows,)
        assert np.isfinite(weight).all() and weight.min() >= 0


def test_it_leaves_a_shared_models_weights_as_they_are(name):
    problem = training_problem(TABLES, mitigation=name, **KEYS)
    fitted = trained("none").sites[0].model
    repaired = mitigation_class(name)(problem).repair(0, fitted, may_move_weights=False)
    np.testing.assert_equal(repaired.fitted.parameters, fitted.parameters)


def train_with_new(mitigation, name, monkeypatch):
    module = SimpleNamespace(MITIGATION=mitigation, __spec__=None)
    monkeypatch.setitem(sys.modules, f"evenhand.mitigations.{name.replace('-', '_')}", module)
    monkeypatch.setitem(METHODS, "local", replace(METHODS["local"], mitigations=(name,)))
    return train(TABLES, **KEYS)


def test_a_new_mitigation_needs_only_its_class(monkeypatch):
    class SameShare(Mitigation):
        """Cuts each group at its own median."""

        reads_group = True

        def repair(self, position, fitted, *, may_move_weights):
            joint = self.problem.sites.rows[position].joint
            logits = fitted.logits(self.problem.sites.site_design(position))
            medians = [np.median(logits[joint.codes == code]) for code in range(len(joint.groups))]
            return Repaired(fitted.with_logit_offsets(joint.groups, -np.array(medians)))

    run = train_with_new(SameShare, "same-share", monkeypatch)
    assert run.sites[0].mitigation == "same-share"
    assert gap(run) < 0.01


def test_a_new_mitigation_with_fixed_sample_weights_acts(monkeypatch):
    class FavoursPositives(Mitigation):
        def start(self):
            return ()

        def samples(self, state):
            target, weight = self.problem.samples()
            return Samples(target, weight * (1 + 4 * target))

    unmitigated = judged(trained("none"))["y_pred"]
    mitigated = judged(train_with_new(FavoursPositives, "favours", monkeypatch))["y_pred"]
    assert np.mean(mitigated) > np.mean(unmitigated) + 0.1


@pytest.mark.parametrize("hook", ["samples", "update"])
def test_a_mitigation_whose_hook_would_never_run_is_refused(hook):
    with pytest.raises(TypeError, match="Forgetful needs a `start`"):
        type("Forgetful", (Mitigation,), {hook: lambda *arguments: None})
