"""Quotation marks in a text file that a strict CSV reader would misread or refuse."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from evenhand.tables.layout.sample import Sample, is_number, values_in

# Of a record's line breaks. Long text has the odd line with a row's number of separators.
_ROW_LIKE_SHARE = 0.25


class _Suitability(NamedTuple):
    """How many cells suit their column, and how many plainly do not."""

    usual: int
    unusual: int


def without_padding(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Drops the spaces after a closing quotation mark, which a strict reader would refuse."""
    padded_field = re.compile(rf'((?:^|[{separator}]) *+"(?:[^"]++|"")*+") *')
    in_quotes = False
    for line in lines:
        began_in_quotes = in_quotes
        if line.count('"') % 2:
            in_quotes = not in_quotes
        # A field that spans lines is left as it is.
        if began_in_quotes or in_quotes or '" ' not in line:
            yield line
        else:
            yield padded_field.sub(r"\1", line)


def swallows_rows(fields: Sequence[str], separator: str, sample: Sample) -> bool:
    """Whether a record that spans lines is really several rows between two stray marks.

    It is, if its lines look like rows of the table once the quotation marks are taken as text.
    """
    multiline = [field for field in fields if "\n" in field]
    if sum(field.count(separator) for field in multiline) < sample.width - 1:
        return False
    lines = [line for line in _split_lines(fields, separator) if len(line) > 1 or sample.width == 1]
    rows = [line for line in lines if len(line) >= sample.width and not any(line[sample.width :])]
    line_breaks = sum(field.count("\n") for field in multiline)
    if len(rows) < 2 or len(rows) <= _ROW_LIKE_SHARE * line_breaks:
        return False
    if _are_ditto_marks(multiline, separator):
        return True
    # An address can have as many commas as a row, but its parts do not suit the columns.
    cells = _suitability(rows, sample)
    if cells.usual > cells.unusual:
        return True
    # Free text suits no column in particular, so there the shape of the lines must decide.
    all_row_shaped = (len(rows) == len(lines) and len(rows) > 2) or sample.width == 1
    return all_row_shaped and not cells.unusual


def _split_lines(fields: Sequence[str], separator: str) -> list[list[str]]:
    """The cells of each line. Those outside the doubtful fields prove nothing, and are blank."""
    text = separator.join(field if "\n" in field else "" for field in fields)
    return [[cell.strip() for cell in line.split(separator)] for line in text.split("\n")]


def _are_ditto_marks(multiline: Sequence[str], separator: str) -> bool:
    """Whether the opening and the closing mark each stand alone in their cell."""
    after_opening = multiline[0].partition("\n")[0].split(separator)[0]
    before_closing = multiline[-1].rpartition("\n")[2].split(separator)[-1]
    return not (after_opening + before_closing).strip()


def _suitability(rows: list[list[str]], sample: Sample) -> _Suitability:
    usual = unusual = 0
    for row in rows:
        for position, cell in values_in(row).items():
            column = sample[position]
            is_new_identifier = column.holds_identifiers and not column.has_wrong_shape(cell)
            if column.is_usual(cell) or is_new_identifier:
                usual += 1
            is_number_among_words = is_number(cell) and not column.number_share
            if column.is_word_among_numbers(cell) or is_number_among_words:
                unusual += 1
    return _Suitability(usual, unusual)
