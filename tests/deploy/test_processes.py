"""A federation's whole life and its faults, with a real process for each participant.

The tests share one federation, and the last of them stops it.
"""

import json
import re
import shutil
import signal
import ssl
from collections import Counter
from contextlib import closing
from dataclasses import replace
from http.client import HTTPSConnection

import polars as pl
import pytest

import evenhand
from evenhand.config import load_federation
from evenhand.deploy.coordinator.order_record import ORDERS
from evenhand.deploy.flare.door import Door, _Peer
from evenhand.deploy.kits.kit import open_kit
from evenhand.deploy.loopback.cluster import Cluster
from evenhand.deploy.operator import Operator
from evenhand.deploy.run_summary import own_absence
from evenhand.deploy.wire import own_version
from evenhand.store.folder import MODELS
from tests.deploy import markers
from tests.deploy.harness import PATIENCE, SITES, edit, ledger, make_own_key, until
from tests.support import cli, refusal

ROUNDS = 12  # enough that a run is still under way when a test interrupts it


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    return markers.federation_file(folder, method="fairfed", training={"rounds": ROUNDS})


@pytest.fixture(scope="module")
def cluster(file):
    with Cluster(load_federation(file), file.parent.with_name("kits")) as cluster:
        # The other sites keep the keys that provisioning made.
        kits = cluster.operator.folder.parent
        make_own_key(kits, cluster.coordinator)
        make_own_key(kits, cluster.operator, "--name", "ann@example.org")
        make_own_key(kits, cluster.sites["north"])
        cluster.start_all()
        trained = deploy("train", cluster.operator.folder, "--run", "unbroken")
        assert f"finished: fairfed, {ROUNDS}/{ROUNDS} rounds, quorum 3 of 4" in trained
        yield cluster


@pytest.fixture
def operator(cluster):
    with Operator(cluster.operator, timeout=PATIENCE, wait=PATIENCE) as operator:
        yield operator


def deploy(*arguments):
    result = cli("deploy", *arguments)
    assert result.returncode == 0, result
    return result.stdout


def saved_report(cluster, run):
    return json.loads((cluster.coordinator.runs / run / "report.json").read_text())


def under_way(cluster, run):
    until(lambda: saved_report(cluster, run)["rounds_done"])


def finished(operator, run):
    report = operator.follow(run, lambda progress: None)
    assert (report["state"], report["error"]) == ("finished", None)
    assert report["shared"].keys() == set(SITES)
    return report


def models(cluster, run):
    return [(cluster.sites[site].runs / run / MODELS).read_bytes() for site in SITES]


def test_each_site_predicts_offline_as_the_local_run_does(cluster, file, tmp_path):
    local, rows = evenhand.train(file), markers.table(9)
    rows.write_csv(tmp_path / "new.csv")
    for site in SITES:
        run, out = cluster.sites[site].runs / "unbroken", tmp_path / f"{site}.csv"
        assert cli("predict", run, tmp_path / "new.csv", "--out", out).returncode == 0
        same = pl.read_csv(out)["prediction"].to_numpy() == local.model(site).predict(rows)
        assert same.mean() >= 0.99
        assert site in (run / "report.html").read_text()


def test_status_shows_the_sites_and_the_runs(cluster):
    def versions():
        return json.loads(deploy("status", cluster.operator.folder, "--json"))["sites"]

    until(lambda: versions().items() >= dict.fromkeys(SITES, own_version()).items())
    assert "Run unbroken is finished" in deploy("status", cluster.operator.folder)
    assert "--resume" in refusal("deploy", "train", cluster.operator.folder, "--run", "unbroken")
    assert deploy("stop", cluster.operator.folder, "--run-only") == "No run is on.\n"
    assert "in use by process" in refusal("deploy", "site", cluster.sites["east"].folder)


def test_a_site_stalls(cluster):
    process = cluster.processes[cluster.sites["west"]]
    with Operator(cluster.operator, timeout=10, wait=PATIENCE) as operator:
        run = operator.train("stalled")
        under_way(cluster, run)
        process.send_signal(signal.SIGSTOP)
        try:
            until(lambda: "west" in operator.progress(run)["run"]["missed"])
        finally:
            process.send_signal(signal.SIGCONT)
        finished(operator, run)
    assert "west: It missed round" in cli("deploy", "status", cluster.operator.folder).stderr


def test_a_site_is_killed_and_the_run_goes_on_until_it_is_restarted(cluster, operator):
    run = operator.train("outvoted")
    under_way(cluster, run)
    cluster.kill(cluster.sites["west"])
    until(lambda: "west" in operator.progress(run)["run"]["missed"])
    cluster.start(cluster.sites["west"])

    report = finished(operator, run)
    assert list(report["missed"]) == ["west"]
    pages = {site: (cluster.sites[site].runs / run / "report.html").read_text() for site in SITES}
    assert [site for site in SITES if "This site missed" in pages[site]] == ["west"]
    assert own_absence(report["missed"]["west"], ROUNDS) in pages["west"]


def test_a_site_is_killed_and_a_run_that_needs_it_loses_nothing(cluster, operator):
    run = operator.train("awaited", quorum=4)
    under_way(cluster, run)
    cluster.kill(cluster.sites["west"])
    until(lambda: operator.progress(run)["awaited"] == ["west"])
    cluster.start(cluster.sites["west"])

    assert finished(operator, run)["missed"] == {}
    assert models(cluster, run) == models(cluster, "unbroken")


def test_the_coordinator_is_killed_and_repeats_at_most_one_round(cluster, operator):
    operator.bar("long gone")
    run = operator.train("resumed")
    under_way(cluster, run)
    cluster.kill(cluster.coordinator)
    assert saved_report(cluster, run)["state"] == "running"
    cluster.start(cluster.coordinator)

    assert finished(operator, run)["missed"] == {}
    assert models(cluster, run) == models(cluster, "unbroken")
    (barred,) = operator.status()["barred"]
    assert operator.unbar(barred)["was_barred"] and operator.status()["barred"] == []
    sent = [entry for entry in ledger(cluster.sites["east"]) if entry.get("run") == run]
    contributions = Counter(entry["rounds_done"] for entry in sent if entry["type"] == "MaskedTerm")
    assert sum(contributions[round_] != 3 for round_ in range(1, ROUNDS)) <= 1


def test_a_site_is_added_and_joins_while_the_others_run(cluster):
    kits, before = cluster.operator.folder.parent, models(cluster, "unbroken")
    deploy("add-site", kits, "--site", "St. Mary's")
    kit = open_kit(next(kits.glob("site-St-Mary-s-*")), "site")
    markers.table(8).write_csv(kit.folder / "data.csv")
    cluster.start(kit)

    deploy("join", cluster.operator.folder, "--site", "St. Mary's", "--run", "unbroken")
    assert evenhand.load(kit.runs / "unbroken").results["sites"]["St. Mary's"]["accuracy"] > 0.65
    assert models(cluster, "unbroken") == before


def answer_to_connection(kit):
    """The HTTP status that the kit's certificate gets: 400 if it is let in, and then found mute."""
    context = ssl.create_default_context(cafile=kit.root_file)
    context.check_hostname = False
    context.load_cert_chain(kit.certificate_file, kit.key_file)
    with closing(HTTPSConnection(kit.host, kit.port, context=context)) as connection:
        connection.request("GET", "/f3")
        return connection.getresponse().status


def test_a_site_is_barred_at_once_and_comes_back_without_the_key_that_it_lost(cluster, tmp_path):
    west, operator = cluster.sites["west"], cluster.operator.folder
    stolen = replace(west, folder=tmp_path)
    shutil.copytree(west.folder / "startup", tmp_path / "startup")
    assert answer_to_connection(stolen) == 400

    assert deploy("bar", operator, "--site", "west") == "west is barred.\n"
    until(lambda: "has barred this site" in (west.folder / "log.txt").read_text())
    assert re.search("west +barred", deploy("status", operator))
    assert "Barred: 'west'" in refusal("deploy", "train", operator)
    disabled = json.loads((cluster.coordinator.folder / "disabled_clients.json").read_text())
    assert "site-west" in disabled["disabled_clients"]

    unbar = "deploy", "unbar", operator, "--site", "west"
    assert "certificate for 'west'" in refusal(*unbar, "--certificate", west.root_file)
    deploy(*unbar[1:], "--certificate", make_own_key(operator.parent, west))
    until(lambda: json.loads(deploy("status", operator, "--json"))["sites"]["west"])
    assert answer_to_connection(stolen) == 403
    assert not Door(cluster.coordinator.folder)._admits(_Peer("site-west", issued=0))
    assert "No site 'west' is barred" in refusal(*unbar)


def test_status_shows_a_site_that_is_connected_but_not_listed(cluster, tmp_path):
    operator = shutil.copytree(cluster.operator.folder, tmp_path / "operator")
    edit(operator / "federation.toml", "[sites.east]", "")
    assert re.search("east +connected, but not in", deploy("status", operator))


def test_the_coordinator_records_who_ordered_what_and_no_poll(cluster):
    folder = cluster.coordinator.folder
    first, second, *_ = map(json.loads, (folder / ORDERS).read_text().splitlines())
    assert (first["by"], first["order"], first["run"]) == ("ann@example.org", "train", "unbroken")
    assert (second["run"], second["outcome"]) == ("unbroken", "finished")
    assert not (folder / "audit.log").exists()


def test_no_marker_is_in_any_log_or_file_at_the_coordinator(cluster):
    assert (cluster.coordinator.folder / "log.txt").stat().st_size
    assert markers.found_under(cluster.coordinator.folder) == {}
    assert markers.found_under(cluster.operator.folder) == {}


def test_the_guards_refused_nothing_that_evenhand_itself_sent(cluster):
    for kit in (cluster.coordinator, *cluster.sites.values()):
        log = (kit.folder / "log.txt").read_text()
        assert "flare.gate" not in log and "more than plain values" not in log


def test_renewed_certificates_work_and_stop_ends_every_process(cluster):
    east = cluster.sites["east"]
    certificate = (east.folder / "startup" / "client.crt").read_bytes()
    deploy("renew", east.folder.parent)
    assert (east.folder / "startup" / "client.crt").read_bytes() != certificate
    assert deploy("stop", east.folder) == "Stopped.\n"
    cluster.kill(east)
    cluster.start(east)
    with Operator(cluster.operator) as operator:
        until(lambda: all(operator.status()["sites"].values()))

    deploy("stop", cluster.operator.folder)
    assert {process.wait(PATIENCE) for process in cluster.processes.values()} == {0}
    assert "does not answer" in refusal("deploy", "status", cluster.operator.folder)
