"""The messages by which sites agree on an encoding. Columns go by their keys.

The first line of each docstring is shown to users, as what that message discloses.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.protocol.messages import Message, SumRequest


@dataclass(frozen=True)
class AskColumns(Message):
    """Asks which columns could be features."""


@dataclass(frozen=True)
class Columns(Message):
    """Column names, which hold numbers or text, which may be no feature, and the two labels."""

    spellings: dict[str, str]
    present: dict[str, list[str]]  # by site; of those with the same columns, only the first
    # Each of the next two maps a column to the first site of which it is true.
    all_numbers: dict[str, str]
    all_text: dict[str, str]
    categorical: list[str]
    withheld: list[str]
    needs_company: bool  # the host offers no column that it alone has
    unfound: list[str]  # named by the run's terms, and in none of its tables
    positive: str  # the label's values for the two classes
    negative: str


@dataclass(frozen=True)
class AskSizes(SumRequest):
    """Asks how large the numbers in these columns are."""

    columns: list[str]


@dataclass(frozen=True)
class SizeVotes(Message):
    """For each numeric column, the rough size of the site's numbers, and their spread."""

    votes: np.ndarray  # (columns, sizes): the sites at each
    deviations: np.ndarray


@dataclass(frozen=True)
class UsualSizes(Message):
    """Tells each site how large most sites' numbers are, so that it can check its own units."""

    sizes: list[list[Any]]  # each a `UsualSize`


@dataclass(frozen=True)
class AskCellCounts(SumRequest):
    """Asks what kinds of cell each column holds."""

    columns: list[str]


@dataclass(frozen=True)
class CellCounts(Message):
    """For each column, counts of rows by kind of cell and by order of magnitude."""

    rows: np.ndarray  # (1,)
    numbers: np.ndarray  # (columns,), like the next four
    fractions: np.ndarray
    texts: np.ndarray
    dates: np.ndarray
    identifying: np.ndarray  # filled cells at the sites where the column looks like an identifier
    magnitudes: np.ndarray  # (columns, bins of the first grid)


@dataclass(frozen=True)
class AskCategoryTable(SumRequest):
    """Asks for the common values of some columns, in a table of so many cells."""

    columns: list[str]
    cells: int


@dataclass(frozen=True)
class CategoryTable(Message):
    """The names of the categories that reach the site's floor. The sum shows none as the site's."""

    table: np.ndarray  # see `name_table`; each name follows its column's position and a space


@dataclass(frozen=True)
class AskHistograms(SumRequest):
    """Asks for counts on a grid that the coordinator sets, and of categories that it names."""

    columns: list[str]
    edges: np.ndarray  # every column's edges, end to end
    lengths: list[int]  # how many edges each column has
    categories: dict[str, list[str]]


@dataclass(frozen=True)
class Histograms(Message):
    """Counts of rows in each bin, and then in each category."""

    counts: np.ndarray


@dataclass(frozen=True)
class AskFinerHistograms(AskHistograms):
    """Asks again, on a grid that is finer where many rows fell."""
