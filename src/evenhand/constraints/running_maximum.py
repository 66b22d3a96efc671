"""The largest of many counters after each step, where a step changes one of them.

A table of every counter at every step would cost their product. But each value that a counter
takes lasts for a span of steps, and there are only as many spans as counters and steps together.
The spans are laid into a sparse table, which is the usual structure for range maxima, in reverse.
"""

import numpy as np


class Counters:
    def __init__(self, counters: np.ndarray, changed: np.ndarray) -> None:
        """`changed` says which of the `counters` each step changes."""
        steps = len(changed)
        self._counters, self._steps = counters, steps

        # A span opens for each counter at the start, and for one at each step. They are sorted by
        # counter, and small integers sort in linear time.
        counter = np.concatenate([counters, changed]).astype(np.min_scalar_type(counters.max()))
        self._order = np.argsort(counter, kind="stable")
        counter = counter[self._order]
        self._first_span = np.searchsorted(counter, counter)  # of each span's counter

        # A span ends where its counter's next one begins.
        begin = np.concatenate([np.zeros_like(counters), np.arange(steps)])[self._order]
        is_last = np.append(counter[1:] != counter[:-1], True)
        end = np.where(is_last, steps, np.roll(begin, -1))
        self._is_seen = end > begin  # The first step replaces one starting value at once.
        begin, end = begin[self._is_seen], end[self._is_seen]

        # Two blocks of 2 ** level steps, one at each end, cover a span.
        level = np.log2(end - begin).astype(np.intp)
        self._blocks = level * steps + begin, level * steps + end - 2**level

    def values(self, start: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Each span's value. `start` is indexed by counter, and `changes` by step."""
        added = np.concatenate([start[self._counters], changes])[self._order]
        running_total = added.cumsum()
        of_earlier_counters = (running_total - added)[self._first_span]
        by_span: np.ndarray = (running_total - of_earlier_counters)[self._is_seen]
        return by_span

    def largest(self, values: np.ndarray) -> np.ndarray:
        """At each step, the largest of the spans' values. A NaN among them gives NaN."""
        # (level, step): the largest value that lasts for 2 ** level steps from that one.
        table = np.full((self._steps.bit_length(), self._steps), -np.inf)
        with np.errstate(invalid="ignore"):
            for places in self._blocks:
                np.maximum.at(table.ravel(), places, values)
        # Each block hands its value down to its two halves.
        for level in range(len(table) - 1, 0, -1):
            half, blocks, halves = 2 ** (level - 1), table[level], table[level - 1]
            np.maximum(halves, blocks, out=halves)
            np.maximum(halves[half:], blocks[:-half], out=halves[half:])
        by_step: np.ndarray = table[0]
        return by_step
