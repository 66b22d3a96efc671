"""A workbook keeps its digits, and a stray cell cannot exhaust the memory."""

import re
import struct
import zipfile

import pytest
import xlsxwriter

from evenhand.config import Reading
from evenhand.tables import cells
from evenhand.tables.reader import read_table
from tests.support import people
from tests.tables.helpers import refused, workbook

LEVELS = [2.6e-9, 1.234e-12, 0.1234567890123, 1.234, 7]


def open_document(path, rows):
    """`rows` holds each row's XML."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<d><table:table table:name="S">{rows}</table:table></d>')
    return path


def open_row(value, gap=""):
    kind = "string" if isinstance(value, str) else "float"
    stored = f'office:{"string-value" if kind == "string" else "value"}="{value}"'
    cell = f'<table:table-cell office:value-type="{kind}" {stored}/>'
    return f"<table:table-row>{gap}{cell}</table:table-row>"


def with_stray(folder, sheets, stray_on, cell="IV1048576", value="x"):
    with xlsxwriter.Workbook(path := folder / "t.xlsx") as book:
        for name, frame in sheets.items():
            frame.write_excel(book, sheet := book.add_worksheet(name))
            if name == stray_on:
                sheet.write(cell, value, book.add_format({"bold": True}))
    return path


def rewritten(path, pattern, replacement):
    copy = path.with_name("copy.xlsx")
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy, "w") as new:
        for name in old.namelist():
            text = old.read(name).decode()
            new.writestr(name, re.sub(pattern, replacement, text) if "sheet1" in name else text)
    return copy


@pytest.mark.parametrize("decimal", [None, ","])
def test_text_in_a_column_costs_its_numbers_no_digit(tmp_path, decimal):
    column = ["level", *LEVELS, "n.d.", "007"]
    for path in (
        workbook(tmp_path, {"S": [[value] for value in column]}),
        open_document(tmp_path / "t.ods", "".join(map(open_row, column))),
    ):
        found = read_table(path, Reading(decimal=decimal))["level"]
        assert cells.numbers(found)[:5].tolist() == LEVELS
        assert found[5:].to_list() == ["n.d.", "007"]


def test_a_note_below_a_column_leaves_it_numbers(tmp_path):
    path = workbook(tmp_path, {"S": [["a", "b"], *([x, 1] for x in LEVELS), ["Source: a lab"]]})
    assert read_table(path, on_warning=lambda _: None)["a"].to_list() == LEVELS


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ("^", ""),
        ("<dimension [^>]*>", ""),
        ("<dimension [^>]*>", '<dimension ref="A1:F6"/>'),
        (r'<c (r="\w+") (s="\d+")', r"<c \2 \1"),
        (r"<(/?)(c|v|row)\b", r"<\1x:\2"),
        (r'<c r="IV1048576"', "<c/>" * 255 + "<c"),
    ],
)
def test_a_far_cell_is_refused_whatever_the_sheet_declares(tmp_path, pattern, replacement):
    path = with_stray(tmp_path, {"S": people(5)}, "S")
    with refused("row 1,048,576 and column 256"):
        read_table(rewritten(path, pattern, replacement))


@pytest.mark.parametrize("damage", [("</sheetData>", ""), ('r="A2"', 'r="A"')])
def test_a_damaged_sheet_is_refused(tmp_path, damage):
    with refused("cannot be read as a workbook"):
        read_table(rewritten(with_stray(tmp_path, {"S": people(5)}, None), *damage))


def test_a_far_cell_that_is_only_formatted_is_harmless(tmp_path):
    assert read_table(with_stray(tmp_path, {"S": people(5)}, "S", value=None)).shape == (5, 6)


def test_a_far_cell_matters_only_on_a_sheet_that_could_hold_the_table(tmp_path):
    sheets = {"Notes": people(5).select("race"), "Data": people(7)}
    path = with_stray(tmp_path, sheets, "Notes")
    assert read_table(path, expect=["y"], on_warning=pytest.fail).height == 7
    with refused("sheet 'Data'", "row 1,048,576"):
        read_table(with_stray(tmp_path, sheets, "Data"), expect=["y"])
    path = with_stray(tmp_path, {"Old": people(5), "New": people(7)}, "New")
    with refused("'Old', 'New'", "`sheet`"):
        read_table(path, expect=["y"])
    assert read_table(path, Reading(sheet="Old")).height == 5


def test_a_far_cell_in_an_open_document_is_refused(tmp_path):
    gap = '<table:table-cell table:number-columns-repeated="79"/>'
    empty = f'<table:table-row table:number-rows-repeated="999997">{gap}</table:table-row>'
    table = open_row("a") + open_row(1) + empty
    assert read_table(open_document(tmp_path / "t.ods", table)).shape == (1, 1)
    with refused("row 1,000,000 and column 80"):
        read_table(open_document(tmp_path / "t.ods", table + open_row("x", gap)))


def test_a_far_cell_in_a_binary_workbook_is_refused(tmp_path):
    def number_at(row, column):
        return struct.pack("<BBI", 0, 4, row) + struct.pack("<BBIId", 5, 16, column, 0, 1.0)

    long_record = b"\x91\x01\x80\x01" + bytes(128)
    with zipfile.ZipFile(path := tmp_path / "t.xlsb", "w") as archive:
        sheet = long_record + number_at(0, 0) + number_at(999_999, 299)
        archive.writestr("xl/worksheets/sheet1.bin", sheet)
    with refused("row 1,000,000 and column 300"):
        read_table(path)
