"""Mini-batches for many sites at once, whose rows lie end to end.

Each site cycles through its own rows, which are already shuffled. A step takes the next batch of
every site, as one flat array of places.
"""

from typing import NamedTuple

import jax
import numpy as np

from evenhand.runtime.compiling import on_device, pick, shared_length

# By default a batch grows with its site, so that a round of 24 steps is two passes at any site.
_BATCHES_PER_PASS = 12
_SMALLEST_BATCH = 16  # A smaller one would be mostly noise.


def batch_sizes(rows: np.ndarray, chosen: int | None) -> np.ndarray:
    """For sites with these numbers of rows."""
    default = np.maximum(np.ceil(rows / _BATCHES_PER_PASS).astype(int), _SMALLEST_BATCH)
    sizes: np.ndarray = np.minimum(chosen or default, rows)
    return sizes


class Batches(NamedTuple):
    """Each field has one value for each place in a step."""

    site: jax.Array
    rank: jax.Array  # of the place within its site's batch
    first_row: jax.Array  # of the site
    site_rows: jax.Array
    batch_size: jax.Array
    scale: jax.Array  # how many rows the place stands for; 0 for padding

    @classmethod
    def of(cls, rows: np.ndarray, batch_size: np.ndarray) -> "Batches":
        """Both are by site."""
        site = np.repeat(np.arange(len(rows)), batch_size)
        rank = np.arange(len(site)) - (np.cumsum(batch_size) - batch_size)[site]
        padding = (0, shared_length(len(site)) - len(site))
        scale = np.pad((rows / batch_size)[site], padding).astype(np.float32)
        site, rank = np.pad(site, padding), np.pad(rank, padding)
        first_row = np.cumsum(rows) - rows
        counts = (site, rank, first_row[site], rows[site], batch_size[site])
        return on_device(cls._make([*(array.astype(np.int32) for array in counts), scale]))

    def first_cursor(self, offsets: jax.Array) -> jax.Array:
        """A cursor holds each place's row within its site. `offsets` say where each site begins."""
        return jax.lax.rem(pick(offsets, self.site) + self.rank, self.site_rows)

    def next_cursor(self, cursor: jax.Array) -> jax.Array:
        return jax.lax.rem(cursor + self.batch_size, self.site_rows)

    def rows_at(self, cursor: jax.Array) -> jax.Array:
        return self.first_row + cursor
