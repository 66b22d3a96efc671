"""Past a limit, the answer is a refusal that names it."""

import polars as pl
import pytest

from evenhand import limits
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.encoding import agreement
from evenhand.tables.formats import delimited
from evenhand.tables.reader import read_batches, read_table
from tests.support import people
from tests.tables.helpers import encoded, feature, prepared, read_text, refused


def test_too_many_columns(tmp_path):
    names = [f"c{i}" for i in range(limits.MAX_COLUMNS + 1)]
    with refused("10,001 columns", "limit of 10,000"):
        read_text(tmp_path, ",".join(names) + "\n")


def test_too_long_a_line(tmp_path):
    with refused("line past the limit"):
        read_text(tmp_path, "a," * (limits.MAX_LINE_CHARACTERS + 1))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_too_many_rows_are_refused_unread_but_can_be_streamed(tmp_path, monkeypatch, suffix):
    getattr(people(101), f"write_{suffix}")(path := tmp_path / f"t.{suffix}")
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    monkeypatch.setattr(delimited, "MAX_ROWS", 100)
    assert sum(batch.cells.height for batch in read_batches(path)) == 101
    monkeypatch.delattr(delimited.DelimitedFile, "_split")
    with refused("101 rows", "limit of 100"):
        read_table(path)


def test_the_limit_on_cells_covers_all_files_together(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 1000)
    with refused("1,200 cells"):
        prepared({"a": people(100), "b": people(100)})


def test_too_many_groups():
    with refused("groups of 'skill'", "limit of 500", "`groups`"):
        prepared(people(1000), sensitive="skill")


def test_too_many_sites():
    count = limits.MAX_SITES + 1
    table = people(count).with_columns(state=pl.int_range(count))
    with refused("50,001 sites", "`site_column`"):
        prepare(load_federation({"label": "y", "data": table, "site_column": "state"}), 0)
    with refused("50,001 sites"):
        load_federation({"label": "y", "sites": dict.fromkeys(map(str, range(count)))})


def test_past_the_limit_on_categories_the_commonest_are_kept(monkeypatch):
    monkeypatch.setattr(agreement, "MAX_CATEGORIES", 2)
    encoding = encoded(people(600))
    assert feature(encoding, "race").categories == ("a", "b")
    assert "'race' has 3 categories" in encoding.warnings[-1]


def test_too_many_weights(monkeypatch):
    monkeypatch.setattr(agreement, "MAX_WIDTH", 20)
    with refused("weights", "`drop`"):
        encoded(people(600))
