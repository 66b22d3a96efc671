"""Dual ascent on Lagrange multipliers, after the reductions of Agarwal et al. (2018).

    min over weights, max over λ ≥ 0:    cost of errors + Σ λ · violation

Each ordered pair of groups has a multiplier λ, which rises while the pair's **hard** decisions
break their bound. The multipliers put a price on deciding each row positive. With that price added
to the cost of error, the inner problem is cost-sensitive classification: new targets, with sample
weights. It stays convex for additive models. The repair then closes what gap is left.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.constraints.pairwise import PairwiseConstraints
from evenhand.constraints.repair import RepairProblem, repair
from evenhand.constraints.strata import SIZEABLE, constraints_of
from evenhand.mitigations.base import Mitigation, Repaired
from evenhand.mitigations.problem import Decisions, Samples
from evenhand.models.fitted import FittedModel

# How far apart one pair may price its two groups. Past this the model would only be fitting noise.
_HIGHEST_PRICE = 6.0
_LONGEST_STEP = 0.3  # in the same units, so that one round cannot swing a gap far past zero
# How much a price moves a gap differs from site to site, so each multiplier adapts its step as in
# Rprop (Riedmiller and Braun, 1993): longer while its violation keeps its sign, else shorter.
_LONGER, _SHORTER = 1.25, 0.6
_LEAST_GAIN, _MOST_GAIN = 0.05, 8.0

_SELECTION_MARGIN = 0.25  # in standard errors of the gap
_SOFTNESS = 0.25  # the gap in error rates that a tiny site allows for each unit of price
_SMALL_SITE = 450  # the rows at which that is halved

_REPAIR_STREAM = 2**32  # keeps the repair's random numbers apart from the site's others


class State(NamedTuple):
    multipliers: np.ndarray  # by pair, like the next two
    gain: np.ndarray
    violation: np.ndarray  # at the last step
    threshold: np.ndarray  # by site, at the last step


class Lagrangian(Mitigation[State]):
    meets_tolerance = True
    sets_prices = True
    # No shared model may meet every site's bound, and multipliers that judged it would soar.
    judges_shared_model = False

    @property
    def _constraints(self) -> PairwiseConstraints:
        return self.problem.pairwise

    @cached_property
    def _unit(self) -> np.ndarray:
        """A multiplier of this size moves the prices of the pair's two groups apart by 1."""
        rates, pairs = self._constraints.rates, self._constraints.pairs
        per_multiplier = rates.site_rows / rates.rows
        unit: np.ndarray = 1 / (per_multiplier[pairs.higher] + per_multiplier[pairs.lower])
        return unit

    def start(self) -> State:
        zeros = np.zeros(len(self._unit))
        return State(zeros, np.ones_like(zeros), zeros, self.problem.fixed_thresholds)

    def samples(self, state: State) -> Samples:
        """A row's target is the cheaper decision, and its weight how much cheaper that is."""
        sites = self.problem.sites
        # A false positive costs the threshold as a probability, and a false negative the rest.
        by_site = 1 / (1 + np.exp(-np.clip(state.threshold, -6, 6)))
        cut = by_site.astype(np.float32)[sites.site]
        # So scaled, a price shifts a logit alike at every operating point.
        price = self._constraints.prices(state.multipliers) * 2 * cut * (1 - cut)
        cost_of_positive = cut - sites.label + price
        target = cost_of_positive < 0
        weight = np.abs(cost_of_positive) / np.where(target, 1 - cut, cut)
        return Samples(target, sites.weighed(weight))

    def update(self, state: State, decisions: Decisions, rate: float) -> State:
        """Projected ascent: λ ← clip(λ + step · violation)."""
        violation = self._violation_of_aim(decisions, state.multipliers)
        is_active = (state.multipliers > 0) | (violation > 0)
        violation = np.where(is_active, violation, 0)

        agreement = violation * state.violation
        change = np.select([agreement > 0, agreement < 0], [_LONGER, _SHORTER], 1)
        gain = np.clip(state.gain * change, _LEAST_GAIN, _MOST_GAIN)

        step = np.clip(rate * gain * violation, -_LONGEST_STEP, _LONGEST_STEP)
        # With many groups, many pairs push on each one at once.
        per_step = self._unit / np.sqrt(self._constraints.pairs.other_groups)
        multipliers = np.clip(state.multipliers + per_step * step, 0, _HIGHEST_PRICE * self._unit)
        return State(multipliers, gain, violation, decisions.threshold)

    def repair(self, position: int, fitted: FittedModel, *, may_move_weights: bool) -> Repaired:
        steered = self.problem.steered
        if not may_move_weights or (aimed := steered.to_repair(position)) is None:
            return Repaired(fitted)
        sites = self.problem.sites
        random = np.random.default_rng([sites.random_keys[position], _REPAIR_STREAM])
        closest = repair(fitted, aimed, random)
        judged = steered.as_judged(position, aimed)
        if judged.holds(closest):
            return Repaired(closest)

        # A near miss can cost much and meets nothing, so meet a slightly easier problem instead.
        if eased := self._without_tiny_groups(position, aimed):
            repaired = repair(fitted, eased, random)
            if eased.holds(repaired):
                how = f"this one meets them only among the rates of {SIZEABLE} rows or more"
                return Repaired.falling_short(repaired, how)
        if within_a_row := judged.constraints.give_or_take_a_row():
            eased = judged.under(within_a_row)
            repaired = repair(fitted, eased, random)
            if eased.holds(repaired) and judged.cost(repaired) < judged.cost(closest):
                return Repaired.falling_short(repaired, "this one misses them by one row at most")
        return Repaired.falling_short(closest)

    def _violation_of_aim(self, decisions: Decisions, multipliers: np.ndarray) -> np.ndarray:
        """How far each pair is from where its multiplier aims, which is not quite its bound."""
        rates = self._constraints.rates_of(decisions.positive)
        shift = np.where(
            self._constraints.pairs.is_error_rate,
            -self._allowance(multipliers),
            self._margin(rates),
        )
        by_pair: np.ndarray = self._constraints.violations(rates) + shift
        return by_pair

    def _margin(self, rates: np.ndarray) -> np.ndarray:
        """A gap in selection is closed partly by overfitting, so aim inside its bound."""
        pairs, rows = self._constraints.pairs, self._constraints.rates.rows
        smoothed = (rates * rows + 1) / (rows + 2)  # Laplace's rule, so that no variance is 0
        variance = smoothed * (1 - smoothed) / rows
        standard_error = np.sqrt(variance[pairs.higher] + variance[pairs.lower])
        room = pairs.slack + (1 - pairs.scale) * rates[pairs.higher]
        margin: np.ndarray = np.minimum(_SELECTION_MARGIN * standard_error, room)
        return margin

    def _allowance(self, multipliers: np.ndarray) -> np.ndarray:
        """A small site's gap in error rates is mostly luck, which a high price would build in.

        So its bound is soft, as under a quadratic penalty, and the repair is left to meet it.
        """
        firmness = 1 + (self.problem.sites.effective_sizes / _SMALL_SITE) ** 4
        allowance: np.ndarray = (
            multipliers / self._unit * _SOFTNESS / firmness[self._constraints.pairs.site]
        )
        return allowance

    def _without_tiny_groups(self, position: int, problem: RepairProblem) -> RepairProblem | None:
        """None if the site has no tiny group, or nothing else to compare."""
        sites = self.problem.steered.sites
        sizeable = constraints_of(sites.sites[position], sites.rows[position], least_rows=SIZEABLE)
        if sizeable is None or len(sizeable.family) == len(problem.constraints.family):
            return None
        return problem.under(sizeable)


MITIGATION = Lagrangian
