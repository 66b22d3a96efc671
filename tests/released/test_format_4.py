"""A run of `fhn` whose coordinator kept the embeddings goes on, and takes newcomers, as it did."""

import json
import shutil

import numpy as np
from scipy.special import expit

import evenhand
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.federation.local import simulate
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.folder import CHECKPOINT, UNFINISHED, RunFolder
from tests.released.freeze_format_4 import SETTINGS, STORED, newcomers_risks


def test_a_newcomer_gets_the_model_that_it_got_then_and_now_sends_no_weights(tmp_path):
    folder = shutil.copytree(STORED / "finished", tmp_path / "run")
    then = json.loads((STORED / "risks.json").read_text())
    np.testing.assert_allclose(newcomers_risks(folder), then, atol=1e-4)

    sites = json.loads((folder / "details.json").read_text())["sites"]
    sent = {site: {each["type"] for each in sites[site]["sent"]} for site in ("s0", "new")}
    assert sent["s0"] >= {"Trained", "CategoryNames"} and sent["new"] == {"Lacked"}


def test_an_unfinished_checkpoint_reaches_the_state_and_the_risks_that_it_would_have_then():
    federation = load_federation(SETTINGS)
    midway, _ = read_checkpoint(RunFolder(STORED / "unfinished"), UNFINISHED)
    then, _ = read_checkpoint(RunFolder(STORED / "finished"), CHECKPOINT)
    holdings = prepare(federation, 0)
    trained, now = simulate(federation.plan(), holdings, resume=midway, baselines=False)

    assert midway.round < now.round == then.round
    assert np.abs(then.arrays["coordinator.head"]).max() > 0.1
    for name, array in then.arrays.items():
        np.testing.assert_allclose(now.arrays[name], array, atol=1e-3, err_msg=name)
    for site in trained.sites:
        stored = evenhand.load(STORED / "finished").model(site.data.name).risk(holdings.features)
        np.testing.assert_allclose(expit(site.risk.logits(trained.design)), stored, atol=1e-3)
        assert "CategoryNames" in {each.type for each in site.sent}
