"""A deployment gives what a local run gives."""

import json
from typing import get_args

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.config.plan import MethodName, Plan
from evenhand.deploy import wire
from evenhand.deploy.kits.provisioning import add_site
from evenhand.methods.base import method_of
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.folder import CHECKPOINT, RunFolder
from tests.deploy.harness import SITES, Wired
from tests.engine.harness import of_a_kind, of_two_kinds
from tests.support import people

# Under noise this slight, a count is exact but for one time in 10^21.
NO_NOISE = {"epsilon": 50.0}


def coordinator_state(folder):
    checkpoint, _ = read_checkpoint(RunFolder(folder), CHECKPOINT)
    own = {k: v for k, v in checkpoint.arrays.items() if k.startswith("coordinator.")}
    return checkpoint.encoding, own


@pytest.mark.parametrize("method", get_args(MethodName))
def test_one_deployed_round_equals_the_local_one(method, tmp_path):
    wired = Wired(tmp_path, method=method, training={"rounds": 1} | NO_NOISE)
    report = wired.train()
    local = evenhand.train(wired.file, tmp_path / "local")

    assert (report["state"], report["error"], report["missed"]) == ("finished", None, {})
    encoding, deployed = coordinator_state(wired.coordinator_kit.runs / "run-1")
    local_encoding, expected = coordinator_state(local.path)
    assert encoding.to_json() == local_encoding.to_json()
    assert deployed.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(deployed[name], array, atol=1e-4, rtol=1e-4, err_msg=name)
    rows = people(2000, seed=99)
    for site, kit in wired.site_kits.items():
        own = evenhand.load(kit.runs / "run-1").model()
        assert (own.predict(rows) == local.model(site).predict(rows)).mean() >= 0.99

    in_the_clear = {type(reply).__name__ for site in SITES for reply in wired.replies(site)}
    assert in_the_clear <= {
        *("Introduction", "OpenedRun", "Done", "SharedResults", "Columns"),
        *("DealtShares", "MaskedTerm", "RevealedShares"),
        *(() if method_of(Plan(method=method)).is_summed or method == "local" else ["Trained"]),
    }


@pytest.mark.parametrize(("method", "share"), [("fhn", 1), ("fedavg-finish", 1), ("fairfed", 0.99)])
def test_final_decisions_agree(method, share, tmp_path):
    wired = Wired(tmp_path, method=method, training={})
    wired.train()
    local = evenhand.train(wired.file)

    rows = people(5000, seed=99)
    for site, kit in wired.site_kits.items():
        own = evenhand.load(kit.runs / "run-1")
        assert own.sites == (site,)
        decisions = own.model().predict(rows)
        assert 0.1 < decisions.mean() < 0.9
        assert (decisions == local.model(site).predict(rows)).mean() >= share


def test_with_enough_sites_for_a_head_a_deployment_agrees_and_survives_a_restart(tmp_path):
    wired = Wired(tmp_path, tables=of_two_kinds(9, 100), training={"rounds": 1}, fairness={})
    probes = []

    def restart_in_the_second_probe(call):
        reply = call.deliver()
        if call.site == "s0" and call.carried == "AskProbe":
            probes.append(type(call.request))
            if len(probes) == 2:
                return wired.start(wired.site_kits["s0"])
        return reply

    wired.fault = restart_in_the_second_probe
    assert wired.train()["state"] == "finished"
    local = evenhand.train(wired.file)

    assert probes.count(wire.MaskTerm) == 4  # three, and the one that was lost
    checkpoint, _ = read_checkpoint(RunFolder(wired.coordinator_kit.runs / "run-1"), CHECKPOINT)
    assert len(checkpoint.arrays["pretrained.head"]) == 1
    assert not [name for name, array in checkpoint.arrays.items() if len(array) == 9]
    rows = of_a_kind(500, seed=99)
    for site, kit in wired.site_kits.items():
        own = evenhand.load(kit.runs / "run-1").model()
        np.testing.assert_allclose(own.risk(rows), local.model(site).risk(rows), atol=1e-4)


@pytest.mark.parametrize("method", ["fhn", "fairfed"])
def test_a_site_joins_as_it_would_locally_and_no_other_is_asked(method, tmp_path):
    wired = Wired(tmp_path, method=method)
    wired.train()
    kit, table = add_site(wired.kits, "new one"), people(400, seed=7)
    table.write_csv(kit.folder / "data.csv")
    wired.start(kit)
    assert wired.train(sites=[*SITES, "new one"])["state"] == "stopped"  # and so not joined
    wired.calls.clear()

    wired.order("join", run=None, site="new one", timeout=5, wait=5)
    report = wired.report("run-1")

    assert (report["joined"], report["error"]) == (["new one"], None)
    assert {call.site for call in wired.calls} == {"new one"}
    sent = {type(reply).__name__ for reply in wired.replies("new one")}
    assert sent <= {"Introduction", "OpenedRun", "Done", "Lacked", "SharedResults"}
    local = evenhand.join(evenhand.train(wired.file), "new one", kit.folder / "data.csv")
    rows = people(2000, seed=99)
    own = evenhand.load(kit.runs / "run-1").model()
    assert (own.predict(rows) == local.model("new one").predict(rows)).mean() >= 0.99
    assert wired.absences("run-1") == {}
    assert "already in" in wired.order("join", run=None, site="new one", timeout=5, wait=5)["error"]


def test_a_join_that_failed_can_be_tried_again_on_mended_data(tmp_path):
    wired = Wired(tmp_path, training={"rounds": 1})
    wired.train()
    kit, table = add_site(wired.kits, "new"), people(400, seed=7)
    wired.start(kit)

    for data, joined in [(table.with_columns(skill=pl.lit("high")), []), (table, ["new"])]:
        data.write_csv(kit.folder / "data.csv")
        wired.order("join", run=None, site="new", timeout=5, wait=5)
        assert wired.report("run-1")["joined"] == joined


def test_sites_with_one_group_one_label_or_a_blank_column_take_part(tmp_path):
    tables = {
        "plain": people(400, 0),
        "women": people(400, 1, women=1.0),
        "negative": people(400, 2).with_columns(y=pl.lit(0)),
        "blank": people(400, 3).with_columns(skill=None),
    }
    wired = Wired(tmp_path, tables=tables)
    report = wired.train()

    assert report["shared"].keys() == tables.keys(), report
    results = json.loads((wired.site_kits["women"].runs / "run-1" / "results.json").read_text())
    assert results["sites"]["women"]["fairness"]["demographic_parity"]["verdict"] == "undefined"
