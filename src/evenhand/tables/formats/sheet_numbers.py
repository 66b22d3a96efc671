"""A sheet's numbers with all their digits.

fastexcel loads a whole column as one type, and rounds a number that it loads as text. So the
columns that hold numbers are loaded again.
"""

from dataclasses import dataclass

import fastexcel
import numpy as np
import polars as pl

from evenhand.tables.formats.column_types import whole_numbers

_THREE_DECIMALS = r"^(-?[1-9]\d{0,2}\.\d{3})$"


@dataclass(frozen=True)
class SheetRows:
    """Where a table's rows of data are in a workbook."""

    book: fastexcel.ExcelReader
    sheet: str
    first_row: int
    is_data: np.ndarray  # for each row from `first_row` on

    def load(self, columns: list[str], dtype: fastexcel.DType | None) -> list[pl.Series]:
        """These columns as one type or, with None, each as the type that its cells share."""
        if not columns:
            return []
        wanted = set(columns)
        sheet = self.book.load_sheet(
            self.sheet,
            header_row=None,
            skip_rows=self.first_row,
            schema_sample_rows=None,
            use_columns=lambda column: column.name in wanted,
            dtypes=dtype,
        )
        return sheet.to_polars().filter(self.is_data).get_columns()


def with_exact_numbers(text: pl.DataFrame, rows: SheetRows) -> pl.DataFrame:
    """`text` holds the same rows, loaded as text."""
    filled = [column.name for column in text if column.null_count() < text.height]
    numeric = [column for column in rows.load(filled, None) if column.dtype.is_numeric()]
    table = text.with_columns(map(whole_numbers, numeric))

    mixed = [
        column.name
        for column in table.select(pl.col(pl.String))
        if column.cast(pl.Float64, strict=False).is_not_null().any()
    ]
    # Text such as "007" loads as a float too, but only a true number loads as a boolean.
    loads = zip(rows.load(mixed, "float"), rows.load(mixed, "boolean"), strict=True)
    return table.with_columns(
        _restored(table[floats.name], floats, booleans.is_not_null()) for floats, booleans in loads
    )


def _restored(text: pl.Series, numbers: pl.Series, is_number: pl.Series) -> pl.Series:
    """A column in which only some cells are numbers, with all the digits of those."""
    rounded = text.cast(pl.Float64, strict=False)
    is_number &= rounded.is_not_null()
    if (is_number | text.is_null()).all():  # Its text was all in rows that are left out.
        return whole_numbers(numbers.set(~is_number, None))
    exact = text.zip_with(~is_number | (rounded == numbers), numbers.cast(pl.String))
    # A further zero keeps the number 1.234 from being taken for 1,234.
    return exact.zip_with(~is_number, exact.str.replace(_THREE_DECIMALS, "${1}0"))
