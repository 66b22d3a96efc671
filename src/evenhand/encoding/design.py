"""Encoded rows."""

from typing import NamedTuple

import numpy as np


class Design(NamedTuple):
    """A sparse matrix with the same few entries in every row, however many categories exist."""

    # int32 (rows, entries): the slot of the encoding that each entry fills.
    index: np.ndarray  # type: ignore[assignment]
    value: np.ndarray  # float32 (rows, entries)

    def take(self, rows: np.ndarray | slice) -> "Design":
        if isinstance(rows, slice) or rows.dtype == bool:
            return Design(self.index[rows], self.value[rows])
        # Several times as quick as indexing, on rows this short.
        return Design(self.index.take(rows, axis=0), self.value.take(rows, axis=0))
