"""The runs of periods over which evidence is gathered.

Evidence starts afresh in every period, so that good months cannot drown a late change. Each start
has a share of the allowed error. The shares add up to 1 over an endless series, so nothing that is
said of a period depends on those after it.
"""

from collections.abc import Iterator

import numpy as np

from evenhand.monitoring.reference import Counts, unit_products

# The first start has half of the error. This many more share half of the rest.
_EARLY_STARTS = 12
# Every length up to a year of months, and then fewer and fewer.
_LENGTHS = (*range(1, 13), 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)


class Windows:
    """Rows must be in the order of their periods. A window's `first` and `last` are both in it.

    With weights, its counts and sums are weighted, on a scale where its rows weigh 1 on average.
    """

    def __init__(
        self, period: np.ndarray, unit: np.ndarray | None, weight: np.ndarray | None = None
    ) -> None:
        self.periods = int(period[-1]) + 1
        self._period, self._unit, self._weight = period, unit, weight
        self._first_row = period.searchsorted(np.arange(self.periods + 1))
        pairs = [
            (first, last)
            for last in range(self.periods)
            for first in [0, *(last + 1 - size for size in _LENGTHS[::-1] if size <= last)]
        ]
        self.first, self.last = np.array(pairs).T
        later = self.first + _EARLY_STARTS
        self.share = np.where(self.first == 0, 1, _EARLY_STARTS / (later * (later - 1))) / 2
        # By period, the position of a window.
        self.alone: np.ndarray = np.flatnonzero(self.first == self.last)
        self.to_date: np.ndarray = np.flatnonzero(self.first == 0)
        self._scale = np.ones(len(self))
        if weight is not None:
            self._scale = self._over_periods(np.bincount(period)) / self._totals(weight)

    def __len__(self) -> int:
        return len(self.first)

    def __iter__(self) -> Iterator[slice]:
        return map(self.rows, range(len(self)))

    def rows(self, window: int) -> slice:
        return slice(self._first_row[self.first[window]], self._first_row[self.last[window] + 1])

    def ending_at(self, period: int) -> range:
        return range(self.to_date[period], self.alone[period] + 1)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """From [row, ...] to [window, ...]."""
        if self._weight is None:
            return self._totals(values)
        return np.asarray((self._totals((values.T * self._weight).T).T * self._scale).T)

    def counts(self, bins: np.ndarray, size: int) -> Counts:
        """[window, bin]. A row in bin -1 is not counted."""
        places = self._period.astype(np.intp) * (size + 1) + bins + 1
        weight, scale = self._weight, self._scale[:, None]

        def by_window(amounts: np.ndarray | None) -> np.ndarray:
            by_period = np.bincount(places, amounts, self.periods * (size + 1))
            return self._over_periods(by_period.reshape(self.periods, -1)[:, 1:].astype(np.float64))

        rows = by_window(weight) * scale
        if self._unit is None:
            return Counts(rows, rows if weight is None else by_window(weight**2) * scale**2)
        unit_rows = np.zeros_like(rows)
        for position, window in enumerate(self):
            is_counted = bins[window] >= 0
            own = None if weight is None else weight[window][is_counted]
            with_unit = unit_products(self._unit[window][is_counted], own)
            unit_rows[position] = np.bincount(bins[window][is_counted], with_unit, size)
        return Counts(rows, unit_rows * scale**2)

    def in_last_period(self, by_window: np.ndarray) -> np.ndarray:
        """What holds of each window's last period alone.

        An alarm asks for this, or a change that has ended would show for many periods more.
        """
        return np.asarray(by_window[self.alone][self.last])

    def alarms(
        self, log_evidence: np.ndarray, error: float, matters: np.ndarray | bool = True
    ) -> np.ndarray:
        """By period, the window that best shows a change, or -1 if the evidence falls short.

        Only windows in which the change is large enough to matter give evidence.
        """
        logs = np.where(matters, log_evidence, -np.inf)
        with np.errstate(under="ignore"):
            totals = np.logaddexp.reduceat(logs + np.log(self.share), self.to_date)
        strongest = np.full(self.periods, -1)
        for period in np.flatnonzero(totals >= -np.log(error)).tolist():
            strongest[period] = max(self.ending_at(period), key=logs.__getitem__)
        return strongest

    def _totals(self, values: np.ndarray) -> np.ndarray:
        return self._over_periods(np.add.reduceat(values, self._first_row[:-1], dtype=np.float64))

    def _over_periods(self, by_period: np.ndarray) -> np.ndarray:
        running = np.concatenate([np.zeros_like(by_period[:1]), np.cumsum(by_period, axis=0)])
        return np.asarray(running[self.last + 1] - running[self.first])
