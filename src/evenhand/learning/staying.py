"""In a retraining, how far each site moves from its earlier model toward the fresh one.

    weights = earlier + step · (fresh − earlier)

Near the fresh model the loss is quadratic, so half of the step has three quarters of the gain, and
changes half of the decisions. A site always goes far enough to be as good as the fresh model. It
goes further while that changes few decisions.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from evenhand.constraints import operating_point
from evenhand.fairness import aim
from evenhand.learning.learner import Learner
from evenhand.models.carrying import Carrier
from evenhand.models.fitted import FittedModel
from evenhand.models.losses import LogLoss
from evenhand.models.parameters import pack

_STEPS = np.linspace(1, 0, 21)
_FEW_DECISIONS = 0.0075
# As good: its expected log loss is higher by at most this for each row, or by at most this in all,
# which no test on the site's rows could tell from nothing.
_LOSS_FOR_A_ROW = 0.0005
_LOSS_IN_ALL = 1.0
_ERRORS_OF_A_GAP = aim.ERRORS_INSIDE / 2  # so at least half of the site's margin is kept


def near_earlier(
    learner: Learner,
    fresh: np.ndarray,
    unconstrained: np.ndarray | None,
    earlier: Mapping[str, FittedModel],
) -> np.ndarray:
    """Every site's weights. `earlier` is by site, and the sites that it lacks keep `fresh`."""
    weights = np.array(fresh)
    carrier = Carrier(next(iter(earlier.values())).model, learner.model)
    for position, site in enumerate(learner.sites.sites):
        if site.name in earlier:
            start = pack(carrier.carried(earlier[site.name]).parameters)
            risk = None if unconstrained is None else unconstrained[position]
            step = _Path(learner, position, start, fresh[position], risk).step()
            weights[position] = learner.model.project(start + step * (fresh[position] - start))
    return weights


class _Path:
    """From one site's earlier weights to its fresh ones, judged on its training rows."""

    def __init__(
        self,
        learner: Learner,
        position: int,
        start: np.ndarray,
        end: np.ndarray,
        risk: np.ndarray | None,
    ) -> None:
        self._model, self._site = learner.model, learner.sites.sites[position]
        self._design = self._model.design(learner.sites.site_design(position))
        self._constraints = learner.problem.constraints[position]
        self._start, self._end = start, end
        self._first, self._last = self._logits(start), self._logits(end)
        self._risk = None if risk is None or self._constraints is None else self._logits(risk)

    def step(self) -> float:
        """The longest that changes few decisions and is as good, or else the least that is."""
        before, best = self._decisions(self._first), (np.inf, 1.0)
        for step in _STEPS.tolist():
            logits = self._logits_at(step)
            decisions = self._decisions(logits)
            if self._loses_little(logits, self._last) or self._is_as_fair(logits, decisions):
                best = min(best, (float(np.mean(decisions != before)), step))
                if best[0] <= _FEW_DECISIONS:
                    break
        return best[1]

    def _loses_little(self, logits: np.ndarray, truth: np.ndarray) -> bool:
        """Against the fresh model, were the labels drawn from the logits `truth`."""
        chance, loss = expit(truth), LogLoss()
        lost = (loss.value(logits, chance) - loss.value(self._last, chance)).sum()
        return bool(lost <= max(_LOSS_FOR_A_ROW * len(logits), _LOSS_IN_ALL))

    def _is_as_fair(self, logits: np.ndarray, decisions: np.ndarray) -> bool:
        """A constraint can often be met in quite different ways, at the same cost.

        So a model far from the fresh one will do, if it loses little by the fresh risks, and its
        gaps are near the fresh model's. The repair then holds it to its bounds, as it would that.
        """
        if self._risk is None or not self._loses_little(logits, self._risk):
            return False
        fresh, errors = self._past_bounds(self._decisions(self._last))
        allowed = fresh + _ERRORS_OF_A_GAP * errors
        return bool((self._past_bounds(decisions)[0] <= allowed).all())

    def _past_bounds(self, decisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By family of rates, and negative inside a bound. With the least standard errors."""
        constraints = self._constraints
        assert constraints is not None
        positives, first = constraints.positives(decisions), constraints.first_rate
        rates, rows = constraints.rates(positives), constraints.denominator.at(positives)
        variances = aim.rate_variance(rates, np.maximum(rows, 1))
        largest, smallest = np.maximum.reduceat(rates, first), np.minimum.reduceat(rates, first)
        errors = np.sqrt(2 * np.minimum.reduceat(variances, first))
        return constraints.scale * largest - smallest - constraints.slack, errors

    def _logits_at(self, step: float) -> np.ndarray:
        if self._model.is_additive:
            logits: np.ndarray = self._first + step * (self._last - self._first)
            return logits
        return self._logits(self._start + step * (self._end - self._start))

    def _logits(self, weights: np.ndarray) -> np.ndarray:
        return self._model.apply(self._model.unpack(weights), self._design)

    def _decisions(self, logits: np.ndarray) -> np.ndarray:
        decisions: np.ndarray = logits > operating_point.threshold(self._site, logits)
        return decisions
