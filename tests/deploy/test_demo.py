"""evenhand demo --deployed"""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import polars as pl
import psutil
import pytest

import evenhand
from tests.deploy.harness import PATIENCE, until

# Every process of the demo records the addresses that it uses. Any but loopback is stopped unused.
WATCH_SOCKETS = """
import os, signal, sys

# A test run that was started in the background passes on that it ignores Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)

def watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    with open(os.path.join(os.path.dirname(__file__), "addresses"), "a") as file:
        print(os.getpid(), host, file=file)
    if host != "127.0.0.1":
        raise OSError("not loopback")

sys.addaudithook(watch)
"""


@contextmanager
def demo(folder):
    (folder / "sitecustomize.py").write_text(WATCH_SOCKETS)
    (folder / "scratch").mkdir()
    path = os.pathsep.join([str(folder), *sys.path])
    with subprocess.Popen(
        [sys.executable, "-m", "evenhand", "demo", "--deployed", "--out", folder / "run"],
        env=os.environ | {"PYTHONPATH": path, "TMPDIR": str(folder / "scratch")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def participants(process):
    until(lambda: len(psutil.Process(process.pid).children()) == 5 or process.poll() is not None)
    return psutil.Process(process.pid).children()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_it_gathers_the_local_demo_s_run_and_the_ledgers_on_loopback_alone(tmp_path):
    with demo(tmp_path) as process:
        started = participants(process)
        output, _ = process.communicate(timeout=3 * PATIENCE)
    assert process.returncode == 0, output
    assert not any(map(is_alive, started)) and not files(tmp_path / "scratch")
    used = [line.split() for line in (tmp_path / "addresses").read_text().splitlines()]
    assert {host for _, host in used} == {"127.0.0.1"}
    assert {int(pid) for pid, _ in used} == {process.pid, *(one.pid for one in started)}

    run, local = evenhand.load(tmp_path / "run"), evenhand.demo(tmp_path / "local")
    ledgers = {f"ledgers/{site}/ledger.jsonl" for site in local.sites}
    assert files(run.path) == files(local.path) | ledgers
    assert run.results.keys() == local.results.keys()
    for site in local.sites:
        assert run.results["sites"][site].keys() == local.results["sites"][site].keys()
        rows = pl.read_csv(run.path / "template" / f"{site}.csv")
        assert (run.model(site).predict(rows) == local.model(site).predict(rows)).mean() >= 0.99
        lines = (run.path / "ledgers" / site / "ledger.jsonl").read_text().splitlines()
        assert json.loads(lines[-1])["type"] == "SharedResults"


def test_ctrl_c_stops_every_process_and_leaves_nothing(tmp_path):
    with demo(tmp_path) as process:
        started = participants(process)
        until(lambda: list((tmp_path / "scratch").rglob("ledger.jsonl")))
        os.killpg(process.pid, signal.SIGINT)
        output, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == 130 and "Traceback" not in output, output
    assert not any(map(is_alive, started))
    assert not files(tmp_path / "scratch") and not (tmp_path / "run").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_a_demo_that_is_killed(number, tmp_path):
    with demo(tmp_path) as process:
        started = participants(process)
        process.send_signal(number)
        assert len(started) == 5
        until(lambda: not any(map(is_alive, started)))
