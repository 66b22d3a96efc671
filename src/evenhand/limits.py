"""How large an input may be. Past these, Evenhand refuses before it allocates."""

from evenhand.errors import EvenhandError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 500_000_000
MAX_EMPTY_CELLS = 10_000_000  # around a workbook's table, which are loaded with it
MAX_SITES = 50_000
MAX_GROUPS = 500
MAX_CATEGORIES = 10_000
MAX_WIDTH = 500_000
MAX_LINE_CHARACTERS = 4_000_000

# By default, a category's name leaves a site only when this many of its rows, or units, hold it.
PRIVACY_FLOOR = 5


def check_limit(where: str, count: int, what: str, limit: int, fix: str) -> None:
    if count > limit:
        raise EvenhandError(f"{where}: {count:,} {what} is past the limit of {limit:,}. {fix}")


def check_size(where: str, rows: int, columns: int) -> None:
    check_limit(where, columns, "columns", MAX_COLUMNS, "Keep only the columns that you need.")
    check_limit(where, rows, "rows", MAX_ROWS, "Use a sample of the rows.")
    check_limit(where, rows * columns, "cells", MAX_CELLS, "Use fewer rows or columns.")
