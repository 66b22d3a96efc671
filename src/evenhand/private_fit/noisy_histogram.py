"""A numeric column's histogram under noise: which bins to cut up, and which to believe."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from evenhand.encoding.histogram import Histogram

_POWERS = 2.0 ** np.arange(-24, 45)
# A bin holds its left edge, so zero has one to itself. The end bins take what lies beyond.
_MAGNITUDES = np.concatenate([-_POWERS[::-1], [0.0], _POWERS])
_FALSE_BINS = 0.03  # expected in a column: empty ones that noise has filled
# In deviations of the noise.
_LIKELY = 1.5  # for a bin beside one that is surely filled
_IN_A_PART = 2.0
_MOST_PARTS = 32


class Grid(NamedTuple):
    edges: np.ndarray
    is_gap: np.ndarray  # by bin: it is many that seemed empty, so its numbers could lie anywhere

    @classmethod
    def first(cls, agreed_range: list[float] | None) -> "Grid":
        edges = _MAGNITUDES
        if agreed_range is not None:
            low, high = agreed_range
            inside = edges[(low < edges) & (edges <= high)]
            edges = np.array([low, *inside, high + max(high - low, 1) / 2**20])
        return cls(edges, np.zeros(len(edges) - 1, bool))


class NoisyHistogram(NamedTuple):
    grid: Grid
    counts: np.ndarray
    deviation: float

    @property
    def believed(self) -> np.ndarray:
        """The counts that stand out of the noise, alone or with their neighbours, and else 0."""
        errors = self.counts / self.deviation
        least = -ndtri(_FALSE_BINS / len(errors))
        with_neighbours = np.convolve(errors, np.ones(3))[1:-1] / np.sqrt(3)
        is_sure = (errors > least) | ((with_neighbours > least) & (errors > 1))
        is_beside = np.convolve(is_sure, np.ones(3))[1:-1] > 0
        return np.where(is_sure | (is_beside & (errors > _LIKELY)), self.counts, 0)

    def finer(self, next_deviation: float) -> Grid:
        """Halves each filled bin while its parts would stand out, and merges runs of empty ones."""
        (edges, is_gap), counts = self.grid, self.believed
        left_edges = [np.zeros(0)]
        filled = np.flatnonzero(counts * ~is_gap)
        for place in filled:
            low, high = edges[place : place + 2]
            room = counts[place] / (_IN_A_PART * next_deviation)
            is_zero_alone = low == 0 and high <= _POWERS[0]
            parts = 1 if is_zero_alone else 2 ** int(np.log2(np.clip(room, 1, _MOST_PARTS)))
            left_edges.append(np.linspace(low, high, parts, endpoint=False))
        in_filled = np.concatenate(left_edges)
        finer = np.unique([*edges[[0, -1]], *in_filled, *edges[filled + 1]])
        return Grid(finer, ~np.isin(finer[:-1], in_filled))

    def cleaned(self) -> Histogram:
        """The people in a gap count in the filled bin that is nearest to it."""
        counts, (edges, is_gap) = np.rint(self.believed).astype(np.int64), self.grid
        cleaned = counts * ~is_gap
        if (filled := np.flatnonzero(cleaned)).size:
            for gap in np.flatnonzero(is_gap):
                cleaned[filled[np.abs(filled - gap).argmin()]] += counts[gap]
        return Histogram(edges, cleaned, False)
