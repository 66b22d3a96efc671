"""Every row is read, counted as left out, or refused with its line."""

import csv
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import evenhand
from evenhand.config import Reading, load_federation
from evenhand.dataset.prepare import prepare
from evenhand.tables.formats import delimited
from evenhand.tables.reader import read_batches, read_table
from tests.support import people, write_federation
from tests.tables.helpers import read_text, refused, workbook

NAMES = ["weight", "fee", "ward", "case_no", "name"]
WARDS = ["east", "west", "day care"]
GIVEN = ["Ada", "Bo", "Cem", "Dara", "Eli", "Fay"]
FAMILY = ["Lund", "Okoro", "Park", "Quist", "Rao"]


def table(first="weight"):
    """A header and 30 rows, which start with any kind of column."""
    rng = np.random.default_rng(0)
    rows = [
        [
            int(rng.integers(50, 99)),
            round(rng.uniform(10, 90), 2),
            WARDS[i % 3],
            f"K{700 + i}",
            f"{GIVEN[i % 6]} {FAMILY[i % 5]}",
        ]
        for i in range(30)
    ]
    at = NAMES.index(first)
    return [[*row[at:], *row[:at]] for row in [NAMES, *rows]]


def padded(*cells):
    return [*cells, *[""] * (len(NAMES) - len(cells))]


def plain_text(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture(params=["text", "batches", "workbook"])
def read(request, tmp_path, monkeypatch):
    """Reads rows from one kind of file, and returns the number of rows and the warnings."""

    def read_rows(rows, *, warn=True, **keys):
        if request.param == "workbook":
            path = workbook(tmp_path, {"S": rows})
        else:
            with (path := tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(rows)
        if request.param == "batches":
            monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", 400)
        warnings = []
        batches = read_batches(
            path, Reading(**keys), expect=NAMES, on_warning=warnings.append if warn else None
        )
        return sum(batch.cells.height for batch in batches), warnings

    return read_rows


@pytest.mark.parametrize("batch", [400, 4_000_000])
@pytest.mark.parametrize("column", range(len(NAMES)))
@pytest.mark.parametrize("marked", [(1, 2), (3, 28), (14, 30), (5, 6, 7, 8), (4, 9, 20)])
def test_ditto_marks_never_swallow_rows(tmp_path, monkeypatch, batch, column, marked):
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", batch)
    rows = table()
    for row in marked:
        rows[row][column] = '"'
    with refused(f"line {marked[0] + 1}:", f"closes on line {marked[1] + 1}"):
        read_text(tmp_path, plain_text(rows), NAMES)


@pytest.mark.parametrize("seed", range(60))
def test_stray_marks_anywhere_leave_every_row_or_a_refusal(tmp_path, seed):
    rng = np.random.default_rng(seed)
    kept = rng.permutation(len(NAMES))[: rng.integers(1, 6)]
    rows = [[row[at] for at in kept] for row in table()]
    opening, closing = sorted(rng.choice(range(1, 31), 2, replace=False))
    for row, forms in ((opening, ['"', '"{}']), (closing, ['"', '{}"'])):
        column = rng.integers(len(kept))
        rows[row][column] = rng.choice(forms).format(rows[row][column])
    with refused(f"line {opening + 1}:"):
        read_text(tmp_path, plain_text(rows), rows[0])


def test_inch_marks_inside_values_are_text(tmp_path):
    text = 'screen,y\n13" matte,1\n15",0\n17",1\n'
    assert read_text(tmp_path, text)["screen"].to_list() == ['13" matte', '15"', '17"']


@pytest.mark.parametrize("width", [2, 3, 5])
@pytest.mark.parametrize(
    "note",
    [
        "Flat 2, Mill Lane\nLeeds, UK",
        "called\nleft a message, no reply, will retry",
        "asked for tea, milk, soup, bread, rice\nthen for jam, figs, oats, cake, nuts",
        "one\n\ntwo\nthree",
    ],
)
def test_a_true_field_with_line_breaks_is_one_value(tmp_path, width, note):
    for column in range(1, width):
        rows = [row[:width] for row in table()]
        for row in rows[1:]:
            row[column] = "seen"
        rows[4][column] = rows[9][column] = note
        csv.writer(text := io.StringIO()).writerows(rows)
        found = read_text(tmp_path, text.getvalue(), rows[0])
        assert (found.height, found[3, column]) == (30, note)


@pytest.mark.parametrize("first", ["weight", "ward", "case_no", "name"])
@pytest.mark.parametrize(
    "note",
    [
        ["Source: ward records"],
        ["* provisional"],
        ["Rows:", 30],
        ["Figures may change after the yearly review"],
        ["Printed by", "the front desk"],
        ["# checked"],
    ],
)
def test_a_note_is_left_out_and_counted(read, first, note):
    rows = table(first)
    height, warnings = read([*rows[:20], padded(*note), *rows[20:], padded(), padded(*note)])
    assert height == 30
    assert len(warnings) == 1
    assert "s 21, 34)" in warnings[0]


@pytest.mark.parametrize("stray", [["", 42], ["", "", "", "", "x"]])
def test_a_lone_value_apart_from_the_table_is_no_row(read, stray):
    height, (warning,) = read([*table(), padded(), padded(*stray)])
    assert height == 30
    assert " 33)" in warning


def test_a_note_is_refused_where_nobody_would_hear_of_it(read):
    with refused(" 32:", "a note"):
        read([*table(), padded("Draft")], warn=False)


@pytest.mark.parametrize("place", [1, 15, 31])
@pytest.mark.parametrize(
    ("first", "person"),
    [
        ("weight", ["", "", "west"]),
        ("weight", [71]),
        ("weight", ["unknown"]),
        ("weight", ["?"] * 5),
        ("weight", ["unknown", "not stated"]),
        ("weight", ["onbekend", "geweigerd", "west"]),
        ("weight", ["okänd", "okänd", "north", "K9", "Gus Tan"]),
        ("ward", ["day care"]),
        ("ward", ["north"]),
        ("ward", ["Average", "", "", 70, 20.5]),
        ("case_no", ["K999"]),
        ("name", ["Gus van Tan"]),
    ],
)
def test_a_person_of_whom_little_is_known_is_a_row(read, first, person, place):
    rows = table(first)
    rows.insert(place, padded(*person))
    if person[0] == "Average" and place == 31:
        rows.append(rows[1])  # As the last row, it would be taken for an average.
    assert read(rows) == (len(rows) - 1, [])


def test_dashes_below_the_header_are_counted(read):
    header, *rows = table()
    height, (warning,) = read([header, padded("-", "-"), *rows[:9], ["-"] * 5, *rows[9:]])
    assert height == 31
    assert " 2)" in warning


@pytest.mark.parametrize("rows", [1, 2, 4, 8])
def test_a_short_frame_may_hold_a_category_that_sounds_like_a_total(rows):
    kinds = ["Total", "Partial", "Good", "Average", "Poor", "Fair", "Other", "Mean"]
    assert read_table(pl.DataFrame({"kind": kinds, "age": range(60, 68)})[:rows]).height == rows


def test_the_users_marks_are_no_units(read):
    rows = table()
    rows.insert(1, padded("absent", "secret"))
    assert read(rows, missing=["Absent", "secret"]) == (31, [])


@pytest.mark.parametrize(
    "units", [["kg", "EUR"], ["kg", "$", "text", "code", "text"], ["", "%"], ["EUR", "EUR", "-"]]
)
def test_a_row_of_units_is_refused(read, units):
    header, *rows = table()
    with refused(" 2:", "row of units"):
        read([header, padded(*units), *rows])


@pytest.mark.parametrize("first", ["weight", "ward", "name"])
@pytest.mark.parametrize(
    "style", [str.upper, "\ufeff{}".format, '\ufeff"{}"'.format, lambda n: n.replace("_", " ")]
)
def test_a_repeated_header_is_no_row_nor_is_its_title(read, first, style):
    header, *rows = table(first)
    again = list(map(style, header))
    assert read([header, *rows[:16], again, *rows[16:]]) == (30, [])
    height, warnings = read([header, *rows[:16], padded("Spring"), padded(), again, *rows[16:]])
    assert height == 30
    assert " 18)" in warnings[0]


@pytest.mark.parametrize("first", ["weight", "name"])
def test_a_second_table_is_refused(read, first):
    rows = table(first)
    with refused(" 32:", "second header", "another order"):
        read([*rows, *(row[::-1] for row in rows)])
    with refused(" 33:", "second header"):
        read([*rows, padded(), padded("floor", "beds", "staff"), padded(1, 12, 4)])


@pytest.mark.parametrize("first", ["weight", "ward", "name"])
@pytest.mark.parametrize("label", ["Total", "Subtotal", "east Total", "Summe"])
def test_a_labelled_total_is_refused_wherever_it_stands(read, first, label):
    rows = table(first)
    total = [999 if name in ("weight", "fee") else "" for name in rows[0]]
    with refused(" 21:", "row of totals"):
        read([*rows[:20], [label, *total[1:]], *rows[20:]])


def test_sums_with_no_label_are_refused(read):
    rows = table()
    sums = [sum(row[at] for row in rows[1:]) for at in (0, 1)]
    with refused(" 32:", "row of totals"):
        read([*rows, padded(*sums), padded("Source: ward records")])
    assert read([*rows, [99, 9_000_000, *rows[1][2:]]]) == (31, [])


def test_rows_above_the_header_are_counted(read):
    header, *rows = table()
    height, (warning,) = read([*rows[:3], header, *rows[3:]])
    assert height == 27
    assert "3 rows above the header" in warning
    with refused(" 1:", "above the header"):
        read([*rows[:3], header, *rows[3:]], warn=False)
    assert read([padded("Year", 2024), [1, 2, 3, 4, 5], header, *rows]) == (30, [])


def test_a_file_with_no_header_keeps_a_nearly_empty_first_row(read):
    assert read([padded("", "", "west"), *table()[1:]], columns=NAMES) == (31, [])


def test_rows_with_no_value_are_counted_unless_they_only_trail(read):
    rows = table()
    assert read([*rows, *[padded()] * 200]) == (30, [])
    height, (warning,) = read([*rows[:20], *[padded()] * 200, *rows[20:]])
    assert height == 30
    assert "200 rows with no value at all" in warning


def test_a_file_of_one_column_loses_no_row_in_silence(tmp_path):
    (path := tmp_path / "t.csv").write_text("churn\nstay\n\nchurn\nstay\n\n")
    warnings = []
    assert read_table(path, on_warning=warnings.append).height == 3
    assert warnings == ["Left out 1 row with no value at all (line 3)."]


def test_a_row_that_starts_with_a_hash_is_no_comment(tmp_path):
    text = "order,fee,y\n#101,5,1\n# checked\n#102,6,0\n"
    assert read_text(tmp_path, text).height == 2
    with refused("line 5", "found 2 fields"):
        read_text(tmp_path, text + "#103,7\n")


def test_a_remark_beside_a_workbooks_table_is_no_row(tmp_path):
    path = workbook(tmp_path, {"S": [*table(), [], [*padded(), "", 12]]})
    warnings = []
    assert read_table(path, on_warning=warnings.append).height == 30
    assert "row 33" in warnings[0]


@pytest.mark.parametrize("extra", [padded("Source: ward records"), NAMES])
def test_a_frame_that_is_served_never_loses_a_row(extra):
    header, *rows = table()
    frame = pd.DataFrame([*rows, [None] * 5, [cell or None for cell in extra]], columns=header)
    warnings = []
    assert read_table(frame, on_warning=warnings.append).height == 31
    assert "row 32" in warnings[0]
    with refused("row 32"):
        list(read_batches(frame, on_warning=warnings.append))


def test_training_and_init_report_a_note_to_its_own_site(tmp_path):
    path = write_federation(tmp_path)
    clean = prepare(load_federation(path), 0)
    with (tmp_path / "north.csv").open("a") as file:
        file.write("Source: a survey,,,,,\n")
    noted = prepare(load_federation(path), 0)
    assert noted.features.equals(clean.features)
    assert [len(site.warnings) for site in noted.sites] == [0, 1, 0]
    draft = evenhand.init(tmp_path / "north.csv", label="y", sensitive="sex")
    assert any("line 602" in note for note in draft.notes)


@pytest.mark.parametrize("seed", range(20))
def test_ordinary_rows_with_many_blanks_are_all_kept_quietly(tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame = people(int(rng.choice([3, 8, 300])), seed)
    frame = frame.select(rng.permutation(frame.columns)[: rng.integers(2, 7)].tolist())
    frame = pl.DataFrame([c.set(pl.Series(rng.random(len(c)) < 0.5), None) for c in frame])
    frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    frame.write_csv(path := tmp_path / "t.csv")
    for source in (path, frame):
        found = read_table(source, expect=frame.columns, on_warning=pytest.fail)
        assert found.height == frame.height


def test_a_field_with_a_line_break_is_no_gap(tmp_path):
    assert read_text(tmp_path, 'p,q,r\n1,"a\nb",c\n,,c\n').height == 2


def test_one_word_in_a_mostly_blank_column_is_a_value(tmp_path):
    assert read_text(tmp_path, "test,ward\n" + "None,east\n" * 9 + "Normal,\n").height == 10
