"""The largest of many counters at each step, where a step changes one of them.

A table of every counter at every step would cost their product. Each value that a counter takes
lasts for a span of steps, and there are only as many spans as counters and steps together.
"""

import numpy as np


class Spans:
    def __init__(self, counters: np.ndarray, changed: np.ndarray) -> None:
        """`changed` says which of the `counters` each step changes."""
        steps = len(changed)
        self._counters, self._steps = counters, steps
        # Small integers sort in linear time.
        owner = np.concatenate([counters, changed]).astype(np.min_scalar_type(counters.max()))
        self._order = np.argsort(owner, kind="stable")
        owner = owner[self._order]
        self._first = np.searchsorted(owner, owner)  # the span that opens each span's counter
        begin = np.concatenate([np.zeros_like(counters), np.arange(steps)])[self._order]
        is_last = np.append(owner[1:] != owner[:-1], True)
        end = np.where(is_last, steps, np.roll(begin, -1))
        self._lasting = end > begin
        begin, end = begin[self._lasting], end[self._lasting]
        # Two blocks of 2 ** level steps, one at each end, cover a span.
        level = np.log2(end - begin).astype(np.intp)
        self._blocks = level * steps + begin, level * steps + end - 2**level

    def totals(self, start: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Each span's value. `start` is indexed by counter."""
        terms = np.concatenate([start[self._counters], changes])[self._order]
        running = terms.cumsum()
        return (running - (running - terms)[self._first])[self._lasting]

    def largest(self, values: np.ndarray) -> np.ndarray:
        """At each step, the largest of the spans' values. A NaN among them gives NaN."""
        blocks = np.full((self._steps.bit_length(), self._steps), -np.inf)
        with np.errstate(invalid="ignore"):
            for places in self._blocks:
                np.maximum.at(blocks.ravel(), places, values)
        for level in range(len(blocks) - 1, 0, -1):
            half, whole, halves = 2 ** (level - 1), blocks[level], blocks[level - 1]
            np.maximum(halves, whole, out=halves)
            np.maximum(halves[half:], whole[:-half], out=halves[half:])
        return blocks[0]
