"""In a retraining, how far each site moves from its earlier model toward the fresh one.

    weights = earlier + step · (fresh − earlier)

Near the fresh model the loss is quadratic, so half of the step has three quarters of the gain, and
changes half of the decisions. A site always goes far enough to be as good as the fresh model. It
goes further while that changes few decisions.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from evenhand.constraints import operating_point
from evenhand.fairness import aim
from evenhand.learning.learner import Learner
from evenhand.models.carrying import Carrier
from evenhand.models.fitted import FittedModel
from evenhand.models.losses import LogLoss
from evenhand.models.parameters import Parameters, pack

_STEPS = np.linspace(1, 0, 21)
_FEW_DECISIONS = 0.0075
# As good: its expected log loss is higher by at most this for each row, or by at most this in all,
# which no test on the site's rows could tell from nothing.
_LOSS_FOR_A_ROW = 0.0005
_LOSS_IN_ALL = 1.0
_ERRORS_OF_A_GAP = aim.ERRORS_INSIDE / 2  # so at least half of the site's margin is kept
_ROUNDING = 1e-9


class Staying:
    """`earlier` is by site. A site that it lacks keeps its fresh model."""

    def __init__(
        self, learner: Learner, earlier: Mapping[str, FittedModel], risks: np.ndarray | None
    ) -> None:
        """`risks` are the sites' fresh weights with no constraint, if the method makes them."""
        self._learner, self._risks = learner, risks
        carrier = Carrier(next(iter(earlier.values())).model, learner.model)
        self._earlier = {
            position: carrier.carried(earlier[site.name])
            for position, site in enumerate(learner.sites.sites)
            if site.name in earlier
        }

    def before_repair(self, fresh: np.ndarray) -> np.ndarray:
        """Every site's weights."""
        weights = np.array(fresh)
        for position, earlier in self._earlier.items():
            if not self._repairs_by_group(position):
                start = FittedModel(earlier.model, earlier.parameters, earlier.threshold)
                end = self._learner.as_trained(position, fresh[position], shifted=False)
                chosen = self._path(position, start, end).choose(is_final=False)
                weights[position] = pack(chosen.parameters)
        return self._learner.model.project(weights)

    def after_repair(self, position: int, fresh: FittedModel) -> FittedModel:
        """A threshold for each group is chosen afresh in the repair, so such a site moves last."""
        earlier = self._earlier.get(position)
        if (
            earlier is None
            or earlier.groups != fresh.groups
            or not self._repairs_by_group(position)
        ):
            return fresh
        return self._path(position, earlier, fresh).choose(is_final=True)

    def _repairs_by_group(self, position: int) -> bool:
        learner = self._learner
        has_constraint = learner.problem.steered.constraints[position] is not None
        reads_group = learner.mitigation_at(position).reads_group
        return has_constraint and reads_group and not learner.shifts_features(position)

    def _path(self, position: int, start: FittedModel, end: FittedModel) -> "_Path":
        risk = None if self._risks is None else self._risks[position]
        return _Path(self._learner, position, start, end, risk)


class _Path:
    """From one site's earlier model to its fresh one, judged on its training rows."""

    def __init__(
        self,
        learner: Learner,
        position: int,
        start: FittedModel,
        end: FittedModel,
        risk: np.ndarray | None,
    ) -> None:
        model, sites = learner.model, learner.problem.steered.sites
        self._site, self._rows = sites.sites[position], sites.rows[position]
        self._groups, self._weight = self._rows.joint.codes, self._rows.weight
        self._worth = sites.effective_sizes[position]
        self._design = model.design(sites.site_design(position))
        self._constraints = learner.problem.steered.constraints[position]
        self._start, self._end = start, end
        self._first, self._last = (each.logits(self._design, self._groups) for each in (start, end))
        self._risk = None
        if risk is not None and self._constraints is not None:
            self._risk = model.apply(model.unpack(risk), self._design)

    def choose(self, *, is_final: bool) -> FittedModel:
        """The longest step that is as good and changes few decisions, or else changes fewest.

        No repair follows a final model, so it must meet the constraints as it is.
        """
        before, best = self._decisions(self._first), (np.inf, 1.0)
        for step in _STEPS.tolist():
            logits = self._logits_at(step)
            decisions = self._decisions(logits)
            if is_final and not (self._past_bounds(decisions) < -_ROUNDING).all():
                continue
            if self._loses_little(logits, self._last) or self._is_as_fair(logits, decisions):
                best = min(best, (float(np.mean(decisions != before)), step))
                if best[0] <= _FEW_DECISIONS:
                    break
        return self._end if best[1] == 1 else self._model_at(best[1])

    def _loses_little(self, logits: np.ndarray, truth: np.ndarray) -> bool:
        """Against the fresh model, were the labels drawn from the logits `truth`."""
        chance, loss = expit(truth), LogLoss()
        by_row = loss.value(logits, chance) - loss.value(self._last, chance)
        lost = np.average(by_row, weights=self._weight)
        return bool(lost <= max(_LOSS_FOR_A_ROW, _LOSS_IN_ALL / self._worth))

    def _is_as_fair(self, logits: np.ndarray, decisions: np.ndarray) -> bool:
        """A constraint can often be met in quite different ways, at the same cost.

        So a model far from the fresh one will do, if it loses little by the fresh risks, and its
        gaps are near the fresh model's. The repair then holds it to its bounds, as it would that.
        """
        if self._risk is None or not self._loses_little(logits, self._risk):
            return False
        return bool((self._past_bounds(decisions) <= self._allowed_past_bounds).all())

    def _past_bounds(self, decisions: np.ndarray) -> np.ndarray:
        constraints = self._constraints
        assert constraints is not None
        return constraints.past_bounds(constraints.rates(constraints.positives(decisions)))

    @cached_property
    def _allowed_past_bounds(self) -> np.ndarray:
        """By family of rates: the fresh model's, and a part of its least standard error."""
        constraints = self._constraints
        assert constraints is not None
        positives = constraints.positives(self._decisions(self._last))
        rates, rows = constraints.rates(positives), constraints.denominator.at(positives)
        variances = aim.rate_variance(rates, np.maximum(rows, 1))
        errors = np.sqrt(2 * np.minimum.reduceat(variances, constraints.first_rate))
        allowed: np.ndarray = constraints.past_bounds(rates) + _ERRORS_OF_A_GAP * errors
        return allowed

    def _model_at(self, step: float) -> FittedModel:
        between = self._between(step)
        logits = between.logits(self._design, self._groups)
        return replace(between, threshold=self._threshold(logits))

    def _between(self, step: float) -> FittedModel:
        def blend(first: np.ndarray, last: np.ndarray) -> np.ndarray:
            blended: np.ndarray = (1 - step) * first + step * last
            return blended

        start, end = self._start, self._end
        parameters = Parameters(*map(blend, start.parameters, end.parameters))
        offsets = blend(start.group_offsets, end.group_offsets)
        return replace(end, parameters=parameters, group_offsets=offsets)

    def _logits_at(self, step: float) -> np.ndarray:
        if not self._end.model.is_additive:
            return self._between(step).logits(self._design, self._groups)
        logits: np.ndarray = self._first + step * (self._last - self._first)
        return logits

    def _decisions(self, logits: np.ndarray) -> np.ndarray:
        decisions: np.ndarray = logits > self._threshold(logits)
        return decisions

    def _threshold(self, logits: np.ndarray) -> float:
        return operating_point.threshold(self._site, self._rows, logits)
