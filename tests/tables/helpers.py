"""The steps before training, on generated tables."""

import re

import pytest
import xlsxwriter

from evenhand import EvenhandError
from evenhand.config import Reading, load_federation
from evenhand.dataset.prepare import prepare
from evenhand.encoding.agreement import agree_encoding
from evenhand.encoding.summaries import Summariser
from evenhand.tables.reader import read_table
from tests.support import federation


def refused(*phrases):
    """Expects a user's mistake whose message has these phrases, in any order."""
    pattern = "".join(f"(?=.*{re.escape(phrase)})" for phrase in phrases)
    return pytest.raises(EvenhandError, match=f"(?s){pattern}")


def read_text(folder, text, expect=(), **keys):
    path = folder / "table.csv"
    path.write_bytes(text.encode(keys.get("encoding", "utf-8")))
    return read_table(path, Reading(**keys), expect=expect)


def workbook(folder, sheets, top=0, left=0):
    with xlsxwriter.Workbook(path := folder / "book.xlsx") as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(top + i, left, row)
    return path


def prepared(tables, seed=0, **keys):
    return prepare(load_federation(federation(_named(tables), **keys)), seed)


def only_site(table, seed=0, **keys):
    (site,) = prepared(table, seed, **keys).sites
    return site


def encoded(tables, **keys):
    settings = load_federation(federation(_named(tables), **keys))
    return agree_encoding(settings.plan(), Summariser(prepare(settings, 0)))


def feature(encoding, name):
    return encoding.features[encoding.names.index(name)]


def _named(tables):
    return tables if isinstance(tables, dict) else {"north": tables}
