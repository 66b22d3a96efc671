"""The repair's exact line search.

Along a direction in the weights, each row's logit moves at a constant speed, so its decision flips
at one known step length. The search lists the flips in order, and stops after the first at which
every constraint holds, or else where they come closest.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from evenhand.constraints.excess import Constraints
from evenhand.constraints.operating_point import share_excess
from evenhand.constraints.repair_monotone import MonotoneMoves
from evenhand.encoding.design import Design

# A constant meets most constraints. To stay useful, a model may lose only this share of its lead
# over the best constant, or this share of its rows if that is more.
_SPARE_LEAD = 2 / 3
_SPARE_ROWS = 0.03
CLEARANCE = 2e-5  # Logits stay this far from the threshold, so rounding flips no decision.
# Flipping 1% of the rows must cut the excess by this much of 1%, or the search would wreck the
# model for a sliver of gap.
_LEAST_GAIN = 0.02
_PRIOR_ROWS = 5  # Every slot counts as filled by this many more rows, so no weight is free to fly.
# A direction moves logits by about 1. Bent toward a much further point, it would lose its aim.
_LONGEST_BENT_STEP = 4.0


class _Flips(NamedTuple):
    rows: np.ndarray  # in the order in which they flip
    lengths: np.ndarray  # the step length at each flip, and then at the next or past the last

    def within(self, longest: float) -> "_Flips":
        count = int(np.searchsorted(self.lengths[:-1], longest))
        return _Flips(self.rows[:count], np.minimum(self.lengths[: count + 1], longest))


class SearchPoint:
    """Where a search stands. A direction, like `change`, is by slot with the bias last."""

    def __init__(
        self,
        design: Design,
        slots: int,
        margin: np.ndarray,
        cost: np.ndarray,
        constraints: Constraints,
        share: float | None,
        monotone: MonotoneMoves | None = None,
    ) -> None:
        """`margin` is each row's logit less the threshold, and `cost` that of flagging it."""
        shape = len(margin), design.index.shape[1] + 1
        self.index, self.value = np.full(shape, slots), np.ones(shape)
        self.index[:, :-1], self.value[:, :-1] = design
        # A change is measured on the logits, so a rare category's weight may move further.
        usage = np.bincount(self.index.ravel(), self.value.ravel() ** 2, slots + 1)
        self.mobility = 1 / (usage + _PRIOR_ROWS)

        self.constraints, self.share, self._cost = constraints, share, cost
        self.monotone, self.margin = monotone, margin
        self.positives = constraints.positives(margin > 0)
        self.flagged_at_start = self.positives.sum()
        self.change = np.zeros(slots + 1)
        self.excess = float(constraints.excess(self.positives).sum())

        lead = min(0, cost.sum()) - cost @ (margin > 0)
        self.budget = budget_of(lead, np.abs(cost).sum())
        self.spent = 0.0

    def fork(self) -> "SearchPoint":
        """A point that moves on its own from here. Moves replace arrays, so these are shared."""
        return copy(self)

    def speed(self, direction: np.ndarray) -> np.ndarray:
        """How far each row's logit moves in a step of length 1."""
        by_row: np.ndarray = np.einsum("ij,ij->i", direction.take(self.index), self.value)
        return by_row

    def jump(self, change: np.ndarray, shift: np.ndarray) -> None:
        """Makes a change whose `speed` is `shift`, unless it overspends or misses the share."""
        margin = self.margin + shift
        spent = self.spent + self._cost @ (margin > 0) - self._cost @ (self.margin > 0)
        positives = self.constraints.positives(margin > 0)
        extra_flagged = positives.sum() - self.flagged_at_start
        misses_share = self.share and share_excess(extra_flagged, self.share, len(margin))
        if spent <= self.budget and not misses_share:
            self.margin, self.change, self.positives = margin, self.change + change, positives
            self.spent, self.excess = float(spent), float(self.constraints.excess(positives).sum())

    def move_along(self, direction: np.ndarray, most_flips: int) -> bool:
        """Moves to the best point of the line. False if none is better than this one."""
        speed = self.speed(direction)
        flips = self._flips(speed, most_flips)
        if self.monotone and len(flips.rows):
            longest = min(2 * flips.lengths[-1] + CLEARANCE, _LONGEST_BENT_STEP)
            direction = self.monotone.bent(self.change, direction, longest)
            speed = self.speed(direction)
            flips = self._flips(speed, most_flips).within(longest)
        if not len(flips.rows):
            return False
        strata, signs = self.constraints.stratum[flips.rows], np.sign(speed[flips.rows])
        changes = self.constraints.weighed(signs, flips.rows)

        excess = self._excess_after_each(strata, changes)
        spent = self.spent + (signs * self._cost[flips.rows]).cumsum()
        excess[_is_too_close_to_next(flips, speed) | (spent > self.budget)] = np.inf
        last = self._best_stop(excess)
        if excess[last] >= self.excess - 1e-9:
            return False

        length = (flips.lengths[last] + flips.lengths[last + 1]) / 2
        taken = slice(last + 1)
        self.margin = self.margin + length * speed
        self.change = self.change + length * direction
        flipped = np.bincount(strata[taken], changes[taken], len(self.positives))
        self.positives = self.positives + flipped
        self.spent, self.excess = float(spent[last]), float(excess[last])
        return True

    def _flips(self, speed: np.ndarray, most: int) -> _Flips:
        approaching = np.flatnonzero((speed * self.margin <= 0) & (np.abs(speed) > 1e-6))
        lengths = -self.margin[approaching] / speed[approaching]
        first = smallest(lengths, most + 1)
        first = first[np.argsort(lengths[first], kind="stable")]
        rows, lengths = approaching[first], lengths[first]
        if len(rows) <= most:
            # Nothing flips after the last, so any point a little past it will do.
            lengths = np.append(lengths, 1.1 * lengths[-1:] + 1e-3)
        return _Flips(rows[:most], lengths)

    def _excess_after_each(self, strata: np.ndarray, signs: np.ndarray) -> np.ndarray:
        excess: np.ndarray = self.constraints.excess_along(self.positives, strata, signs).sum(-1)
        if not self.share:
            return excess
        extra_flagged = self.positives.sum() + signs.cumsum() - self.flagged_at_start
        with_share: np.ndarray = excess + share_excess(extra_flagged, self.share, len(self.margin))
        return with_share

    def _best_stop(self, excess: np.ndarray) -> int:
        holds = excess == 0
        if holds.any():
            return int(holds.argmax())
        for_flipping = np.arange(len(excess)) * _LEAST_GAIN / len(self.margin)
        return int((excess + for_flipping).argmin())


def budget_of(lead: float, all_wrong: float) -> float:
    """What a repair may add to the cost of errors. `lead` is the model's over the best constant."""
    return max(_SPARE_LEAD * lead, _SPARE_ROWS * all_wrong)


def smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` smallest values, in no order."""
    if count >= len(values):
        return np.arange(len(values))
    return np.argpartition(values, count)[:count]


def _is_too_close_to_next(flips: _Flips, speed: np.ndarray) -> np.ndarray:
    """Whether stopping between each flip and the next would leave a row at the threshold."""
    own_speed = np.abs(speed[flips.rows])
    next_speed = np.append(own_speed[1:], np.inf)
    room = np.diff(flips.lengths) * np.minimum(own_speed, next_speed)
    is_too_close: np.ndarray = room < 2 * CLEARANCE
    return is_too_close
