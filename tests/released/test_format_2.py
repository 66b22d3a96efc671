"""A run that was not pretrained goes on, and takes newcomers, by the solver that began it."""

import json
import shutil

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference

import evenhand
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.federation.local import simulate
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.folder import CHECKPOINT, UNFINISHED, RunFolder
from tests.engine.harness import accuracy, judged
from tests.released.freeze_format_2 import METHODS, SETTINGS, STORED, TABLES, joined, scores

pytestmark = pytest.mark.parametrize("method", METHODS)


def scores_then(method):
    return json.loads((STORED / method / "scores.json").read_text())


def test_a_finished_run_gives_a_newcomer_the_model_that_it_gave_then(method, tmp_path):
    folder = shutil.copytree(STORED / method / "finished", tmp_path / "run")
    assert evenhand.load(folder).manifest["format"] == 2
    joined(folder)

    now = scores(evenhand.load(folder))
    for site, then in scores_then(method).items():
        np.testing.assert_allclose(now[site], then, atol=1e-3 if site == "east" else 2e-6)
    constrained = evenhand.join(folder, "west", TABLES / "west.csv").results["sites"]["west"]
    assert constrained["fairness"]["demographic_parity"]["train"] <= 0.1


def test_an_unfinished_checkpoint_reaches_the_state_that_it_would_have_then(method):
    """`train --resume` starts another version's run again, but a deployment goes on with it."""
    federation = load_federation(SETTINGS)
    midway, _ = read_checkpoint(RunFolder(STORED / method / "unfinished"), UNFINISHED)
    then, _ = read_checkpoint(RunFolder(STORED / method / "finished"), CHECKPOINT)
    plan, holdings = federation.plan(method), prepare(federation, 0)
    trained, now = simulate(plan, holdings, resume=midway, baselines=False)

    assert midway.round < now.round == then.round
    assert now.arrays.keys() == {name for name in then.arrays if "unconstrained." not in name}
    for name, array in now.arrays.items():
        np.testing.assert_allclose(array, then.arrays[name], atol=1e-3, err_msg=name)
    for site in trained.sites:
        assert demographic_parity_difference(**judged(trained, sites=[site])) <= 0.1
    assert accuracy(trained, "train") > 0.7
