"""A folder's one writer, across processes."""

import subprocess
import sys
import threading

import pytest

from evenhand import EvenhandError
from evenhand.store.files import locked
from evenhand.store.folder import RunFolder

WRITER = """
import sys
from evenhand.store.folder import RunFolder

with RunFolder(sys.argv[1]).starting(force=False):
    print("writing", flush=True)
    sys.stdin.read()
"""


def test_a_writer_keeps_others_out_until_it_is_killed(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline().strip() == b"writing"
        for _ in range(2):  # The first refusal must not have freed the folder.
            with pytest.raises(EvenhandError, match="Another Evenhand process"), locked(tmp_path):
                pass
        writer.kill()

    with RunFolder(tmp_path).starting(force=False):
        pass
    assert list(tmp_path.iterdir()) == []


def test_a_new_folder_that_stayed_empty_is_removed(tmp_path):
    with pytest.raises(KeyError), RunFolder(tmp_path / "run").writing():
        raise KeyError
    assert list(tmp_path.iterdir()) == []


def test_writers_that_race_for_a_folder_are_never_inside_together(tmp_path):
    inside, company = set(), []

    def write(writer):
        for _ in range(100):
            try:
                with locked(tmp_path):
                    inside.add(writer)
                    list(tmp_path.iterdir())  # lets another thread run
                    company.append(len(inside))
                    inside.remove(writer)
            except EvenhandError:
                pass

    threads = [threading.Thread(target=write, args=[writer]) for writer in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(company) == {1}


def test_the_help_imports_neither_the_lock_nor_the_toml_writer():
    command = [sys.executable, "-X", "importtime", "-m", "evenhand", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in imported
    assert "filelock" not in imported and "tomlkit" not in imported
