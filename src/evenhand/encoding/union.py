"""Collects the names that any site holds, from sums alone. `name_table` has the scheme."""

import os
from collections.abc import Callable

import numpy as np

from evenhand.encoding import name_table
from evenhand.errors import EvenhandError


def union(summed_table: Callable[[int], np.ndarray], cells: int, what: str) -> set[str]:
    """`summed_table` asks the sites for a table of so many cells. `cells` is the first to try."""
    while (names := name_table.names_in(summed := summed_table(cells))) is None:
        if cells == name_table.MOST_CELLS:
            raise EvenhandError(
                f"The sites' {what} are too many or too long to collect. List columns under `drop`."
            )
        cells = name_table.larger_size(summed)
    return names


def blinding(*, is_secret: bool) -> name_table.RandomBytes:
    """On one machine nothing is hidden, and a run's messages are then the same every time."""
    return os.urandom if is_secret else np.random.default_rng(0).bytes
