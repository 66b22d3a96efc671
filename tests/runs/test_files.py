import csv
import errno
import os
import stat
import threading
from itertools import count

import polars as pl
import pytest

from evenhand import EvenhandError
from evenhand.store.files import replacing, write_file
from evenhand.store.folder import MANIFEST, MODELS, RESULTS, RunFolder
from evenhand.store.spreadsheet import write_csv

NAMES = (MANIFEST, RESULTS, MODELS, "ledgers/north/ledger.jsonl")


def commit(path, content):
    folder = RunFolder(path)
    with folder.writing():
        folder.commit(dict.fromkeys(NAMES, content))


def contents(path):
    return {RunFolder(path).read(name) for name in NAMES}


class Killed(BaseException):
    pass


def fail_from(step, patch, failure):
    """Every change to the disk fails from one step on, as it does once a process is dead."""
    calls = count()

    def failing(real):
        def call(*arguments, **options):
            if next(calls) >= step:
                raise failure
            return real(*arguments, **options)

        return call

    for name in ("mkdir", "fsync", "rename", "replace", "unlink", "rmdir"):
        patch.setattr(os, name, failing(getattr(os, name)))


@pytest.mark.parametrize("failure", [Killed(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failure_at_any_step_leaves_the_old_run_or_the_new(tmp_path, monkeypatch, failure):
    seen = []
    for step in count():
        path = tmp_path / str(step)
        commit(path, "old")
        with monkeypatch.context() as patch:
            fail_from(step, patch, failure)
            try:
                commit(path, "new")
                break
            except (Killed, EvenhandError):
                pass
        (whole,) = contents(path)
        seen.append(whole)
        with RunFolder(path).writing():
            assert {(path / name).read_bytes() for name in NAMES} == {whole}
        assert not list(path.glob(".*"))
    assert seen[0] == b"old" and seen[-1] == b"new" and seen == sorted(seen, reverse=True)


def test_replacing_a_run_keeps_the_files_that_a_user_put_there(tmp_path):
    commit(tmp_path, "old")
    (tmp_path / "notes.txt").write_text("mine")
    RunFolder(tmp_path).check_free(force=True)
    commit(tmp_path, "new")
    assert contents(tmp_path) == {b"new"}
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["thesis.tex", MANIFEST, RESULTS])
def test_force_does_not_write_to_a_folder_that_is_no_run(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(EvenhandError, match="not a run"):
        RunFolder(tmp_path).check_free(force=True)
    with pytest.raises(EvenhandError, match="is a file"):
        RunFolder(tmp_path / name).check_free(force=True)


def test_a_folder_has_one_writer_at_a_time(tmp_path):
    with RunFolder(tmp_path).writing(), pytest.raises(EvenhandError, match="Another Evenhand"):
        commit(tmp_path, "second")


def test_a_file_that_fails_half_way_leaves_the_old_one(tmp_path):
    path = tmp_path / "out.csv"
    write_file(path, "old")
    with pytest.raises(EvenhandError, match=r"out\.csv: No space"), replacing(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    target, link = tmp_path / "private.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    write_file(link, "new")
    assert link.is_symlink() and target.read_text() == "new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    write_file(pipe, "rows")
    reader.join(10)
    assert received == ["rows"] and pipe.is_fifo()


def test_formulas_become_text_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", " =1", "-A1"]
    harmless = ["-1", "+2.5", "-1,5", "-1e-3", "-5%", "-", "a=b", ">50K", 'a "b",\nc']
    frame = pl.DataFrame({"=name": formulas + harmless}).with_columns(n=-1)
    assert write_csv(tmp_path / "out.csv", [frame[:3], frame[3:]]) == frame.height
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "n"]
    assert rows == [[text, "-1"] for text in [f"'{text}" for text in formulas] + harmless]
