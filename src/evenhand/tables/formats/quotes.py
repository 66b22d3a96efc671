"""Telling a quoted field with line breaks from rows that two stray quotation marks enclose."""

from collections.abc import Sequence

from evenhand.tables.layout.ordinary_rows import Sample, filled_cells, is_number


def swallows_rows(fields: Sequence[str], separator: str, sample: Sample) -> bool:
    """Whether a record's lines, with its quotation marks taken as text, are rows of the table."""
    broken = [field for field in fields if "\n" in field]
    if sum(field.count(separator) for field in broken) < sample.width - 1:
        return False
    lines = [line for line in _lines(fields, separator) if len(line) > 1 or sample.width == 1]
    rows = [line for line in lines if len(line) >= sample.width and not any(line[sample.width :])]
    if len(rows) < 2 or len(rows) <= sum(field.count("\n") for field in broken) / 4:
        return False
    # An address can have as many commas as a row, but its parts do not suit the columns.
    usual = unusual = 0
    for row in rows:
        for at, cell in filled_cells(row).items():
            column = sample[at]
            usual += column.fits(cell) or (column.holds_codes and not column.is_remark(cell))
            unusual += column.clashes(cell) or bool(is_number(cell) and not column.number_share)
    first, last = broken[0].partition("\n")[0], broken[-1].rpartition("\n")[2]
    ditto_marks = not (first.split(separator)[0] + last.split(separator)[-1]).strip()
    # Free text suits no column in particular, so there the shape of the lines must decide.
    regular = len(rows) == len(lines) > 2 or sample.width == 1
    return usual > unusual or ditto_marks or (regular and not unusual)


def _lines(fields: Sequence[str], separator: str) -> list[list[str]]:
    """The cells of each line. Those outside the doubtful fields prove nothing, and are blank."""
    text = separator.join(field if "\n" in field else "" for field in fields)
    return [[cell.strip() for cell in line.split(separator)] for line in text.split("\n")]
