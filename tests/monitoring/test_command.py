"""The command, its files and its page."""

import json
import re

import polars as pl
import pytest

import evenhand
from tests.browser import needs_chromium, screens
from tests.monitoring.years import changed, year
from tests.support import cli, federation, people, refusal


@pytest.fixture
def command(run, tmp_path):
    def with_rows(rows, *flags, out=tmp_path / "out"):
        rows.write_csv(tmp_path / "new.csv")
        return "monitor", run.path, tmp_path / "new.csv", "--site", "north", "--out", out, *flags

    return with_rows


def test_it_writes_what_the_function_returns_and_fails_only_when_asked(run, command, tmp_path):
    rows = changed(year(months=3), "colour", None, since=2, share=0.2)
    done = cli(*command(rows, "--by", "month", "--against", run.path))
    assert done.returncode == 0 and "“colour” has moved (since 2" in done.stdout
    written = json.loads((tmp_path / "out/monitor.json").read_text())
    assert written == evenhand.monitor(run, rows, site="north", by="month", against=run)
    assert (written["format"], written["drifted"]) == (1, ["colour"])
    assert cli(*command(rows, "--fail-on-alarm")).returncode == 1
    assert cli(*command(rows, "--fail-on-violation")).returncode == 0
    assert cli(*command(year(months=1), "--fail-on-alarm")).returncode == 0
    assert cli(*command(rows.drop("y"), "--fail-unless-met")).returncode == 1
    unfair = changed(rows, "skill", pl.when(sex="male").then(3).otherwise(-3), since=1)
    assert cli(*command(unfair, "--fail-on-violation")).returncode == 1


def test_it_replaces_only_its_own_files(run, command, tmp_path):
    rows, out = year(50, months=1), tmp_path / "out"
    out.mkdir()
    for name in ("monitor.json", "notes.txt"):
        (out / name).write_text("mine")
    assert "--force" in refusal(*command(rows))
    assert not (out / "monitor.html").exists()
    assert cli(*command(rows, "--force")).returncode == 0
    assert (out / "notes.txt").read_text() == "mine"
    assert "is a file" in refusal(*command(rows, "--force", out=run.path / "results.json"))


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (year(5).drop("skill"), [], "no column 'skill'"),
        (year(5), ["--by", "moth"], "Did you mean 'month'?"),
        (year(50), ["--by", "skill"], "periods is past the limit"),
        (year(5).with_columns(month=None), ["--by", "month"], "is empty"),
        (year(5).head(0), [], "no rows"),
        (year(5), ["--min-psi", "-1"], "from 0 up"),
    ],
)
def test_a_mistake_is_named(command, rows, flags, message):
    assert message in refusal(*command(rows, *flags))


def test_a_single_row_gives_a_page_and_no_nan(command, tmp_path):
    assert cli(*command(year(1, months=1), "--by", "month")).returncode == 0
    for name in ("monitor.json", "monitor.html"):
        assert not re.search(r"\b(nan|inf|infinity)\b", (tmp_path / "out" / name).read_text(), re.I)


@needs_chromium
def test_the_page_fits_a_phone_and_keeps_users_text_as_text(tmp_path):
    name = "<img src=x onerror=alert(1)>" + "Llanfair" * 6

    def renamed(rows):
        return rows.with_columns(pl.col("sex").replace("male", name)).rename({"income": name})

    run = evenhand.train(federation({name: renamed(people(600))}))
    rows = changed(year(100, months=24), "income", pl.col("income") * 2)
    rows = renamed(rows).with_columns(month=pl.format("<script>{}", "month"))
    evenhand.monitor(run, rows, tmp_path, by="month", against=run)
    for screen in screens(tmp_path / "monitor.html", (1200, 390), charts="svg.chart"):
        assert (screen["overflow"], screen["fetched"], screen["injected"]) == (0, 0, 0)
        assert screen["firstCardTop"] < 450 and min(screen["charts"]) > 200
