"""The repair of a model with classes, which has the same two tries as that of any other.

The first changes the class of a few chosen rows. The second gives each class a turn: with the
others' weights held, a row is given that class or else its best other one. That is a yes or no
decision, so the line searches of `repair_search` serve as they are.

A class that nobody is given has no gap. So where both fail, they are tried with fewer classes, and
at last with one, as far as the budget allows.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenhand.constraints.excess import Constraints
from evenhand.constraints.repair_class_choice import choose_classes
from evenhand.constraints.repair_class_rows import LEAD, smallest_change
from evenhand.constraints.repair_line import SearchPoint, budget_of
from evenhand.constraints.repair_search import search
from evenhand.encoding.design import Design

# These bound the time spent on constraints that cannot be met.
_SEARCHES = 3
_MOST_TURNS = 24  # in a search
_MOVES_OF_A_TURN = 1600  # over the number of families, each of which makes a move slower
_OUT_OF_REACH = 0.5  # A search that leaves this much of the excess is not tried again.
_OUT_OF_THE_RUNNING = 3.0  # in logits: how far behind a class is put, if nobody is to be given it


class _Point(NamedTuple):
    change: np.ndarray  # (slots and then the bias, classes)
    logits: np.ndarray
    excess: float
    spent: float  # in errors


class ClassRepair:
    def __init__(
        self,
        design: Design,
        slots: int,
        logits: np.ndarray,
        errors: np.ndarray,
        constraints: Constraints,
    ) -> None:
        """`errors` (rows, classes) is the cost of giving each row each class."""
        self._design, self._slots, self._logits = design, slots, logits
        self._errors, self._constraints = errors, constraints
        self._errors_at_start = _of_each_row(errors, logits.argmax(axis=1)).sum()
        lead = errors.sum(axis=0).min() - self._errors_at_start
        self._budget = budget_of(lead, errors.max(axis=1).sum())

        any_turn = self._turn(logits, 0)
        index, value, self._mobility = any_turn.index, any_turn.value, any_turn.mobility
        starts = np.arange(len(index) + 1) * index.shape[1]
        self._matrix = sparse.csr_array(
            (value.ravel(), index.ravel(), starts), (len(index), slots + 1)
        )
        # How far a change of unit size can move each row.
        self._leverage = np.einsum("ij,ij->i", self._mobility.take(index), value**2)
        fingerprint = self._matrix @ np.random.default_rng(0).random(slots + 1)
        _, first, alike = np.unique(fingerprint, return_index=True, return_inverse=True)
        self._leader = first[alike]

    def change(self, random: np.random.Generator) -> np.ndarray:
        """To the closest useful model that is found."""
        commonest_first = self._errors.sum(axis=0).argsort(kind="stable")
        kept = len(commonest_first)
        found = self._tries(commonest_first, random, _SEARCHES)
        while kept > 1 and all(each.excess for each in found):
            kept = 2 * kept // 3
            # A class is too much to give up for a gap that is still past its bound.
            tries = self._tries(commonest_first[:kept], random, searches=1)
            found += [each for each in tries if not each.excess and each.spent <= self._budget]
        return min(found, key=lambda each: (each.excess, each.spent)).change

    def _tries(self, kept: np.ndarray, random: np.random.Generator, searches: int) -> list[_Point]:
        """Models that give only these classes."""
        start, found = self._giving_only(kept), list[_Point]()
        if start.spent > self._budget:
            return found
        for attempt in range(searches + 1):
            point = self._searched(start, kept, random, attempt > 1) if attempt else start
            found.append(point)
            if not point.excess:
                break
            if chosen := self._with_chosen_rows(point, kept):
                found.append(chosen)
                if not chosen.excess and self._is_gentle(point, chosen):
                    break
            if attempt and point.excess > _OUT_OF_REACH * start.excess:
                break
        return found

    def _giving_only(self, kept: np.ndarray) -> _Point:
        change = np.zeros((self._slots + 1, self._constraints.classes))
        lead = self._logits - self._logits[:, kept].max(axis=1, keepdims=True)
        change[-1] = -lead.max(axis=0) - _OUT_OF_THE_RUNNING
        change[-1, kept] = 0
        return self._at(change)

    def _at(self, change: np.ndarray) -> _Point:
        logits = self._logits + self._matrix @ change
        decided = logits.argmax(axis=1)
        excess = self._constraints.excess(self._constraints.positives(decided)).sum()
        spent = _of_each_row(self._errors, decided).sum() - self._errors_at_start
        return _Point(change, logits, float(excess), float(spent))

    def _with_chosen_rows(self, point: _Point, kept: np.ndarray) -> _Point | None:
        behind = point.logits.max(axis=1, keepdims=True) - point.logits
        effort = np.full(behind.shape, np.inf)
        effort[:, kept] = (behind[:, kept] + LEAD) ** 2 / self._leverage[:, None]
        decided, spare = point.logits.argmax(axis=1), self._budget - point.spent
        chosen = choose_classes(
            self._constraints, decided, effort, self._leader, self._errors, spare
        )
        if chosen is None:
            return None
        step = smallest_change(self._matrix, self._mobility, point.logits, chosen)
        return None if step is None else self._at(point.change + step)

    @staticmethod
    def _is_gentle(before: _Point, after: _Point) -> bool:
        """With few weights, picking out single rows takes a wilder change than shifting groups."""
        fetched = _of_each_row(before.logits, after.logits.argmax(axis=1))
        furthest = (before.logits.max(axis=1) - fetched).max()
        return bool(np.abs(after.logits - before.logits).mean() <= furthest + LEAD)

    def _searched(
        self, point: _Point, kept: np.ndarray, random: np.random.Generator, is_restart: bool
    ) -> _Point:
        idle, moves = 0, 1 + _MOVES_OF_A_TURN // len(self._constraints.slack)
        for given in np.resize(random.permutation(kept), _MOST_TURNS).tolist():
            turn, change = self._turn(point.logits, given), point.change.copy()
            turn.budget = self._budget - point.spent
            change[:, given] += search(turn, random, moves, is_restart=is_restart).change
            before, point = point, self._at(change)
            idle = 0 if point.excess < before.excess else idle + 1
            if not point.excess or idle == len(kept):
                break
        return point

    def _turn(self, logits: np.ndarray, given: int) -> SearchPoint:
        others = np.where(np.arange(logits.shape[1]) == given, -np.inf, logits)
        otherwise = others.argmax(axis=1)
        return SearchPoint(
            design=self._design,
            slots=self._slots,
            margin=logits[:, given] - others.max(axis=1),
            cost=self._errors[:, given] - _of_each_row(self._errors, otherwise),
            constraints=self._constraints.between(given, otherwise),
            share=None,
        )


def _of_each_row(by_class: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return np.take_along_axis(by_class, classes[:, None], axis=1)[:, 0]
