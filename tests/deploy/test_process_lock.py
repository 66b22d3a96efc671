"""One process at a time runs from a kit."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from evenhand.deploy import services
from evenhand.deploy.kits.kit import Kit
from evenhand.deploy.kits.process_lock import occupy, running_process
from evenhand.errors import EvenhandError

OCCUPANT = """
import pathlib, sys
from evenhand.deploy.kits.kit import Kit
from evenhand.deploy.kits.process_lock import occupy

occupy(Kit(pathlib.Path(sys.argv[1]), "site", "127.0.0.1", 1))
print("running", flush=True)
sys.stdin.read()
"""


def kit_in(folder):
    folder.mkdir(exist_ok=True)
    return Kit(folder, "site", "127.0.0.1", 1)


def test_a_kit_is_in_use_until_its_process_is_killed(tmp_path):
    kit, command = kit_in(tmp_path), [sys.executable, "-c", OCCUPANT, tmp_path]
    assert running_process(kit) is None
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"running\n"
        with pytest.raises(EvenhandError, match=f"in use by process {process.pid}"):
            occupy(kit)
        assert running_process(kit) == process.pid
        process.kill()

    assert running_process(kit) is None
    occupy(kit)
    assert running_process(kit) == os.getpid()


def test_looking_at_a_kit_neither_stops_a_start_nor_finds_a_process_that_has_ended(tmp_path):
    def look_often(kit):
        return {running_process(kit) for _ in range(20)}

    for attempt in range(10):
        kit = kit_in(tmp_path / str(attempt))
        (kit.folder / "pid").write_text(str(os.getpid() + 1))
        with ThreadPoolExecutor() as pool:
            looks = [pool.submit(look_often, kit) for _ in range(3)]
            occupy(kit)
        assert all(look.result() <= {None, os.getpid()} for look in looks)


def test_stop_leaves_alone_a_process_that_only_shares_its_id_with_one_in_a_container(tmp_path):
    occupy(kit := kit_in(tmp_path))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (kit.folder / "pid").write_text(str(bystander.pid))
        with pytest.raises(EvenhandError, match="in a container"):
            services.stop(kit)
        assert bystander.poll() is None
