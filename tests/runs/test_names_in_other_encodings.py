"""A file's name may be no UTF-8, as when an archive from Windows is unpacked on Linux."""

import sys

import pytest

import evenhand
from tests.support import federation, people, refusal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux allows such names")

CAFE = b"caf\xe9".decode(errors="surrogateescape")
COLUMNS = ("--label", "y", "--sensitive", "sex")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    (folder / CAFE).mkdir()
    rows = people()
    for name, write in {
        f"{CAFE}.csv": rows.write_csv,
        f"{CAFE}/north.csv": rows.write_csv,
        f"{CAFE}.feather": rows.write_ipc,
        f"{CAFE}.parquet": rows.write_parquet,
    }.items():
        with (folder / name).open("wb") as file:
            write(file)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return evenhand.train(federation({"a": folder / f"{CAFE}.csv"}), folder / "run")


def test_it_trains_and_the_report_shows_the_byte(run):
    assert "caf\\udce9.csv" in (run.path / "report.html").read_text()


@pytest.mark.parametrize("ending", ["csv", "feather"])
def test_it_is_decided_like_any_other(run, folder, ending):
    assert evenhand.predict(run, folder / f"{CAFE}.{ending}").equals(
        evenhand.predict(run, people())
    )


def test_where_it_cannot_be_used_the_error_says_why(run, folder):
    table, out = folder / CAFE / "north.csv", folder / "out"
    for arguments in (
        ["predict", run.path, folder / f"{CAFE}.parquet", "--out", out],
        ["join", run.path, "--site", CAFE, "--data", table],
        ["init", folder / f"{CAFE}.csv", *COLUMNS, "--out", out],
        ["init", table, *COLUMNS, "--out", out],
    ):
        assert "not UTF-8" in refusal(*arguments)
        assert not out.exists()
