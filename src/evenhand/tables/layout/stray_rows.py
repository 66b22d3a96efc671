"""Keeps notes, totals and further headers from passing for people."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Literal, NoReturn

import numpy as np
import polars as pl

from evenhand.config import Reading
from evenhand.config.names import counted, name_key, quoted
from evenhand.errors import EvenhandError
from evenhand.tables.layout.header import UNNAMED, Header
from evenhand.tables.layout.ordinary_rows import (
    NOTE,
    Sample,
    few_cells,
    filled_cells,
    is_note,
    is_number,
)
from evenhand.tables.layout.total_rows import (
    MAYBE_TOTAL,
    ends_in_label,
    ends_in_sums,
    is_labelled_total,
)

Warn = Callable[[str], None]

# A row is judged by its first columns, so that a wide table costs no more than a narrow one.
_JUDGED_COLUMNS = 64
_SAMPLE_ROWS = 200
_PLACES_NAMED = 5
_TELLING = f"{NOTE}|{MAYBE_TOTAL}"
_FIGURES = r"^[$€£¥(+− .,-]*[0-9][0-9 .,:/%)eE$€£+-]*$"
_NO_LETTER = r"[\W_]+"


class Screen:
    """Says which rows of one table are data, batch by batch.

    A note is left out and reported to `warn`; without `warn`, it is refused. Empty rows and
    repeated headers belong to the layout of a file, so only a `frame` keeps or counts them.
    """

    def __init__(
        self,
        where: str,
        header: Header,
        reading: Reading,
        warn: Warn | None,
        place: Literal["line", "row"],
        *,
        frame: bool = False,
    ) -> None:
        self._where, self._warn, self._place, self._frame = where, warn, place, frame
        names = header.names
        # An unnamed first column holds row names, and any other holds remarks beside the table.
        self._named = [
            at
            for at, name in enumerate(names)
            if name and (at == 0 or frame or not UNNAMED.fullmatch(name_key(name)))
        ]
        judged = self._named[:_JUDGED_COLUMNS]
        self._written = [(header.written or names)[at] for at in judged]
        self._headers = [_bare_all(self._written), _bare_all([names[at] for at in judged])]
        self._names = set(_bare_all([*names, *header.written])) - {""}
        self._marks = [{str(m).lower() for m in reading.missing_in(names[at])} for at in judged]
        self._sample = Sample([], len(judged))
        self._recent: list[list[pl.Series]] = []
        self._rows = self._last_place = 0
        self._notes: list[int] = []
        self._gaps: list[int] = []
        self._open_gap: list[int] = []

    def report_above(self, places: Sequence[int]) -> None:
        """Accounts for rows of data that stand above the header."""
        if places and self._warn is None:
            self._refuse(places[0], "this looks like a row of data, but it is above the header")
        if places and self._warn:
            self._warn(
                f"Left out {counted(len(places), 'row')} above the header, though they look like "
                f"data ({self._listed(places)}). If they are, put the header above them."
            )

    def keep(self, columns: Sequence[pl.Series], places: np.ndarray) -> np.ndarray:
        """Which rows are data. `places` has each one's line or row, as its user would count."""
        named = [columns[at] for at in self._named]
        judged = [_comparable(column) for column in named[:_JUDGED_COLUMNS]]
        filled = _count_filled(named, len(places))
        kept = np.ones(len(places), bool) if self._frame else filled > 0
        empty = ~kept
        if empty.any():
            empty = _count_filled(columns, len(places)) == 0
        notes = ~kept & ~empty
        if len(suspects := self._suspects(judged, filled)):
            self._sample = self._sampled(judged, filled)
            self._sort_out(_rows(judged, suspects), suspects, filled, places, kept, notes)
        if len(named) > 2 and not self._frame:
            strays = _lone_values_below(filled)
            kept[strays], notes[strays] = False, True
        if notes.any() and self._warn is None:
            self._refuse(places[notes][0], "this looks like a note, not a row of the table")
        self._notes += places[notes].tolist()
        self._count_gaps(places, empty, kept)
        if kept.any():
            rows = judged if kept.all() else [column.filter(kept) for column in judged]
            self._recent = [*self._recent[-1:], rows]
            self._rows += int(kept.sum())
            self._last_place = int(places[kept][-1])
        return kept

    def finish(self) -> None:
        """Checks the table's last row, and reports what was left out."""
        recent = self._recent[0] if self._recent else []
        if len(self._recent) > 1:
            recent = [pl.concat(parts) for parts in zip(*self._recent, strict=True)]
        labelled = not self._frame and ends_in_label(recent)
        if labelled or ends_in_sums(recent, self._rows):
            self._refuse(self._last_place, "this looks like a row of totals")
        if self._warn and self._notes:
            count = counted(len(self._notes), self._place)
            self._warn(f"Left out {count} of notes, not data ({self._listed(self._notes)}).")
        if self._warn and self._gaps:
            count = counted(len(self._gaps), "row")
            self._warn(f"Left out {count} with no value at all ({self._listed(self._gaps)}).")

    def _suspects(self, columns: list[pl.Series], filled: np.ndarray) -> np.ndarray:
        """The positions of the few rows that a quick look at whole columns does not clear."""
        leads, rows = _leading_words(columns, self._written, filled > 0)
        if not len(rows):
            return rows
        suspect = leads.str.contains(_TELLING).to_numpy() | (
            filled[rows] <= few_cells(len(columns))
        )
        if not self._rows:
            # Units such as 0-1 resemble numbers, so the first row gets the closer test.
            at = (filled > 0).argmax()
            suspect |= (rows == at) & (not any(map(is_number, _rows(columns, np.array([at]))[0])))
        # A header or a row of units has no number in it.
        wordy = np.flatnonzero(~suspect)
        for column, name in zip(columns[1:], self._written[1:], strict=True):
            if len(wordy):
                wordy = wordy[~_holds_number(column, name)[rows[wordy]]]
        if len(wordy):
            sample = self._sampled(columns, filled)
            numeric = [
                c.gather(rows[wordy]) for at, c in enumerate(columns) if sample[at].is_numeric
            ]
            bare = leads.gather(wordy).str.to_lowercase().str.replace_all(_NO_LETTER, "")
            is_name = bare.is_in(list(self._names)).to_numpy()
            suspect[wordy] = is_name | (_count_filled(numeric, len(wordy)) > 0)
        return np.sort(rows[suspect])

    def _sort_out(
        self,
        rows: list[list[str]],
        suspects: np.ndarray,
        filled: np.ndarray,
        places: np.ndarray,
        kept: np.ndarray,
        notes: np.ndarray,
    ) -> None:
        """Takes headers and notes out of `kept`, and marks the notes."""
        first = -1 if self._rows else kept.argmax()
        titles: list[int] = []  # the rows just above this one, if they could be a header's titles
        for at, written in zip(suspects.tolist(), rows, strict=True):
            pairs = zip(written, self._marks, strict=True)
            row = ["" if cell.lower() in marks else cell for cell, marks in pairs]
            if not filled_cells(row):
                # Dashes right below the header are more likely a rule, or units, than a person.
                if at == first and not self._frame and set("".join(written)) == {"-"}:
                    kept[at], notes[at] = False, True
                continue
            if titles and filled[titles[-1] + 1 : at].any():
                titles = []
            if self._repeats_header(row, places[at]):
                kept[[*titles, at]] = False
                notes[titles], notes[at] = True, self._frame
                titles = []
            elif self._is_note(row, filled[at], places[at], first=at == first):
                kept[at], notes[at] = False, True
                titles.append(at)
            elif filled[at] <= few_cells(len(row)) and self._may_be_title(row):
                titles.append(at)

    def _repeats_header(self, row: list[str], place: int) -> bool:
        """Files that were joined end to end repeat their header, perhaps in another style."""
        sample = self._sample
        if any(is_number(cell) and cell not in self._written for cell in row):
            return False
        if all(map(is_number, filter(None, row))) or (len(row) == 1 and not sample[0].is_numeric):
            return False  # The same cells could be a row of data.
        bare = _bare_all(row)
        if bare in self._headers:
            return True
        usual = any(sample[at].values[cell.lower()] > 1 for at, cell in filled_cells(row).items())
        if sum(name in self._names for name in bare) > max(1, len(row) / 2) and not usual:
            raise EvenhandError(
                f"{self._where}, {self._place} {place}: this is a second header, with other "
                "columns or in another order. Give both parts the same columns in the same order, "
                "or save each as a file of its own."
            )
        return False

    def _is_note(self, row: list[str], filled: int, place: int, *, first: bool) -> bool:
        """Refuses totals and units, which a user should know that the file holds."""
        sample, cells = self._sample, filled_cells(row)
        at, lead = next(iter(cells.items()))
        if is_labelled_total(row, sample):
            self._refuse(place, f"{quoted(lead)} looks like the start of a row of totals")
        count = filled - sum(map(bool, row)) + len(cells)  # A mark such as NA is no value.
        sparse = count <= few_cells(len(row))
        fitting = sample.fitting(row)
        words = [cell for i, cell in cells.items() if sample[i].clashes(cell)]
        if is_note(lead) and not sample[at].holds_notes:
            short = count <= max(2, len(row) / 2)
            if sparse or len(row) == 1 or (words and (short or not fitting)):
                return True
        if words and not fitting and _is_heading(words, cells, len(row), first):
            self._refuse(
                place,
                f"{quoted(words[0])} stands in a column of numbers, and nothing beside it is a "
                "usual value, so this looks like a row of units or a second header",
            )
        if sample[at].is_numeric:
            return sparse and lead in words and all(sample[i].is_numeric for i in fitting)
        alone = sparse and count == 1 and at == 0
        return alone and sample.is_telling and sample[at].is_remark(lead)

    def _may_be_title(self, row: list[str]) -> bool:
        """Whether a nearly empty row is a title, should a header follow it."""
        at = next(iter(filled_cells(row)))
        column = self._sample[at]
        return not (column.is_numeric or column.holds_codes or column.fits(row[at]))

    def _sampled(self, columns: list[pl.Series], filled: np.ndarray) -> Sample:
        """Rows from all over this batch, and from the one before if this is short."""
        rows = np.flatnonzero(filled)
        spread = _rows(columns, rows[:: math.ceil(len(rows) / _SAMPLE_ROWS)])
        if self._recent and len(rows) < _SAMPLE_ROWS:
            before = self._recent[-1]
            spread += _rows(before, np.arange(min(len(before[0]), _SAMPLE_ROWS)))
        return Sample(spread, len(columns))

    def _count_gaps(self, places: np.ndarray, empty: np.ndarray, kept: np.ndarray) -> None:
        """Counts the empty rows that data follows, since each could have been a person."""
        others = np.flatnonzero(~empty)
        if not len(others):
            self._open_gap += places.tolist()
            return
        inside = np.flatnonzero(empty[: others[-1]])
        self._gaps += self._open_gap if kept[others[0]] else []
        self._gaps += places[inside[kept[others[np.searchsorted(others, inside)]]]].tolist()
        self._open_gap = places[others[-1] + 1 :].tolist()

    def _listed(self, places: Sequence[int]) -> str:
        shown = ", ".join(map(str, places[:_PLACES_NAMED]))
        more = " and more" if len(places) > _PLACES_NAMED else ""
        return f"{self._place}{'s' if len(places) > 1 else ''} {shown}{more}"

    def _refuse(self, place: int, why: str) -> NoReturn:
        raise EvenhandError(f"{self._where}, {self._place} {place}: {why}. Delete that row.")


def _is_heading(words: list[str], cells: dict[int, str], width: int, first: bool) -> bool:
    """Whether words in place of numbers name things, rather than say "not known" in each."""
    if len(set(words)) > 1:
        return True
    is_person = len(words) < len(cells) == width
    return first and not is_person and (len(words) > 1 or len(cells) <= width / 2)


def _lone_values_below(filled: np.ndarray) -> np.ndarray:
    """The last rows, if each has one value only and an empty row parts them from the table."""
    full = np.flatnonzero(filled > 1)
    if not len(full):
        return full
    rows = full[-1] + np.flatnonzero(filled[full[-1] :])
    return rows[1:][np.logical_or.accumulate(np.diff(rows) > 1)]


def _comparable(column: pl.Series) -> pl.Series:
    """Numbers and text, with nothing in place of what is neither, such as lists."""
    dtype = column.dtype
    if dtype.is_numeric() or dtype in (pl.String, pl.Boolean):
        return column
    if dtype in (pl.Categorical, pl.Enum, pl.Date, pl.Datetime):
        return column.cast(pl.String)
    return pl.Series(dtype=pl.Boolean).clear(len(column))


def _leading_words(
    columns: list[pl.Series], names: list[str], unseen: np.ndarray
) -> tuple[pl.Series, np.ndarray]:
    """The first value of each `unseen` row in which that is no number, and those rows."""
    leads, rows = [pl.Series(dtype=pl.String)], [np.zeros(0, np.int64)]
    for column, name in zip(columns, names, strict=True):
        if not unseen.any():
            break
        filled = column.is_not_null().to_numpy()
        if column.dtype == pl.String:
            values = column.filter(own := unseen & filled)
            worded = ~_holds_number(values, name)
            leads.append(values.filter(worded))
            rows.append(np.flatnonzero(own)[worded])
        unseen = unseen & ~filled
    return pl.concat(leads), np.concatenate(rows)


def _holds_number(column: pl.Series, name: str) -> np.ndarray:
    """A number that is the column's name does not count."""
    if column.dtype != pl.String:
        return column.is_not_null().to_numpy()
    return (column.str.contains(_FIGURES) & (column != name)).fill_null(False).to_numpy()


def _count_filled(columns: Sequence[pl.Series], height: int) -> np.ndarray:
    filled = np.full(height, len(columns), np.int32)
    for column in columns:
        if column.has_nulls():
            filled -= column.is_null().to_numpy()
    return filled


def _rows(columns: Sequence[pl.Series], rows: np.ndarray) -> list[list[str]]:
    taken = zip(*(column.gather(rows).to_list() for column in columns), strict=True)
    return [["" if cell is None else str(cell).strip() for cell in row] for row in taken]


def _bare_all(names: Sequence[str]) -> list[str]:
    """Only the letters and digits, since exports differ in quotes, marks and spacing."""
    keys = map(name_key, names)
    return ["" if UNNAMED.fullmatch(key) else re.sub(_NO_LETTER, "", key) for key in keys]
