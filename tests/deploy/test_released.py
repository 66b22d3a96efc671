"""Kits and deployed runs that earlier releases stored go on working. See `released/make.py`."""

import json
import shutil
import tarfile

import numpy as np
import pytest

import evenhand
from evenhand.config import load_federation
from evenhand.deploy.kits.kit import open_kit
from evenhand.deploy.kits.provisioning import provision
from evenhand.deploy.loopback.cluster import LOOPBACK, Cluster
from evenhand.deploy.operator import Operator
from evenhand.deploy.wire import own_version
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.folder import CHECKPOINT, RunFolder
from tests.deploy.harness import Wired, edit, share, until
from tests.deploy.released.make import CREDENTIALS, PORT, SITES, archive_of, decided
from tests.support import cli, people

each_stored_run = pytest.mark.parametrize(
    ("stored", "method"),
    [("0.1.0", "fhn"), ("0.1.0", "fedavg-finish"), ("0.4.0", "fhn")],
    indirect=["stored"],
)


@pytest.fixture(scope="module")
def stored(request, tmp_path_factory):
    """The release's kits, with keys and certificates that are made now."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(archive_of(getattr(request, "param", "0.1.0"))) as archive:
        archive.extractall(folder, filter="data")
    kits, fresh = folder / "kits", folder / "fresh"
    provision(listed_in(kits), fresh, LOOPBACK, PORT)
    for path in fresh.rglob("*"):
        if path.suffix in CREDENTIALS:
            shutil.copy(path, kits / path.relative_to(fresh))
    return kits


@pytest.fixture
def kits(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "kits")


def listed_in(kits):
    return load_federation(kits / "authority" / "federation.toml", needs_data=False)


def released_decisions(kits, method):
    return json.loads((kits / "decisions.json").read_text())[method]


def finished_files(kits):
    files = kits.glob("site-*/runs/finished-*/*")
    return {path: path.read_bytes() for path in files if "site-west" not in path.parts}


def test_the_kits_connect_and_go_on_doing_so_after_a_renewal(kits, tmp_path):
    east, coordinator = kits / "site-east", kits / "coordinator"
    assert "east is ready" in cli("deploy", "check", east).stdout
    with Cluster(listed_in(kits), tmp_path / "unused") as cluster:
        for path in [*kits.glob("*/kit.json"), *kits.glob("*/startup/*.json")]:
            edit(path, str(PORT), str(cluster.coordinator.port))
        cluster.start(open_kit(coordinator, "coordinator"))
        cluster.start(open_kit(east, "site"))
        operator = open_kit(kits / "operator", "operator")
        until(operator.reaches_coordinator)
        with Operator(operator) as before:
            until(lambda: before.status()["sites"]["east"] == own_version())

        assert cli("deploy", "renew", kits).returncode == 0
        status = cli("deploy", "status", operator.folder).stdout
    assert "Run finished-fhn is finished" in status and "Run unfinished-fhn is stopped" in status


@each_stored_run
def test_a_finished_run_decides_as_it_did_and_takes_a_join(method, kits):
    run, before = f"finished-{method}", finished_files(kits)
    assert cli("deploy", "add-site", kits, "--site", "west").returncode == 0
    people(400, seed=7).write_csv(kits / "site-west" / "data.csv")
    wired = Wired.of_kits(kits)

    wired.order("join", run=run, site="west", timeout=5, wait=5)
    assert wired.report(run)["joined"] == ["west"]
    assert "Trained" not in {type(reply).__name__ for reply in wired.replies("west")}
    joined = evenhand.load(kits / "site-west" / "runs" / run)
    assert joined.results["sites"]["west"]["accuracy"] > 0.65
    share(wired.site_kits["east"], "accuracy", "verdict")
    share(wired.site_kits["north"], "auc", "calibration", "gaps", "tolerances")
    shared = wired.resume(run)["shared"]
    assert shared["east"].keys() == {"accuracy", "majority_accuracy", "auc", "verdict"}
    assert shared["north"]["figures"]["auc"].keys() == {"value"}
    is_first_release = evenhand.load(kits / "site-north" / "runs" / run).manifest["format"] == 1
    page = (wired.coordinator_kit.runs / run / "report.html").read_text()
    assert ("are ruled out" in page) != is_first_release

    assert finished_files(kits) == before
    decisions = {site: decided(wired.site_kits[site], run) for site in SITES}
    assert decisions == released_decisions(kits, method)


@each_stored_run
def test_an_unfinished_run_goes_on_from_its_round_to_the_release_s_decisions(method, kits):
    run, wired = f"unfinished-{method}", Wired.of_kits(kits)
    report = wired.resume(run)

    assert (report["state"], report["missed"]) == ("finished", {})
    assert min(getattr(call.request, "rounds_done", 5) for call in wired.calls) == 2
    now, then = (
        read_checkpoint(RunFolder(wired.coordinator_kit.runs / name), CHECKPOINT)[0].arrays
        for name in (run, f"finished-{method}")
    )
    assert not any(now[added].size for added in now.keys() - then.keys())
    for name, array in then.items():
        np.testing.assert_allclose(now[name], array, atol=1e-3, err_msg=name)
    # The last repair is today's, and may flip other rows than the release's did.
    for site, released in released_decisions(kits, method).items():
        assert np.mean(np.equal(decided(wired.site_kits[site], run), released)) >= 0.97


def test_the_kits_train_a_new_run_and_remember_whom_earlier_ones_summed_over(kits):
    cli("deploy", "add-site", kits, "--site", "west")
    people(400, seed=7).write_csv(kits / "site-west" / "data.csv")
    wired = Wired.of_kits(kits)

    assert "histograms of 'west'" in wired.train()["error"]
    assert wired.train(sites=SITES)["shared"].keys() == set(SITES)
