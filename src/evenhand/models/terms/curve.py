"""A piecewise-linear function of a number, with one weight at each knot (a linear spline)."""

import numpy as np

from evenhand.encoding.features import CurveFeature
from evenhand.models.isotonic import rising_lines
from evenhand.models.terms.base import CurveShape, GraphBuilder, Term, TermPenalties, centred

# The smoothing already holds a curve, so its ridge need only fix its level.
_RIDGE = 0.1
# More knots make each step smaller. Scaling by their number keeps a given rise at one price.
_SMOOTHING_PER_KNOT = 0.3
_STEP_PROXIMAL_PER_KNOT = 0.04  # lets a site bend the federation's curve, but not crumple it
# A finer curve shares out the proximal strength of this many knots, or it could not move at all.
_FULLY_HELD_KNOTS = 10


class Curve(Term):
    def __init__(self, feature: CurveFeature) -> None:
        super().__init__(feature)
        self._feature = feature

    def penalties(self) -> TermPenalties:
        """The last slot, for a missing value, is no part of the curve."""
        knots = len(self._feature.knots)
        penalties = TermPenalties.ridge_only(self.slots)
        penalties.ridge[:knots] = _RIDGE
        penalties.proximal[:knots] = min(1, _FULLY_HELD_KNOTS / knots)
        penalties.smoothing[: knots - 1] = _SMOOTHING_PER_KNOT * np.float32(knots)
        penalties.step_proximal[: knots - 1] = _STEP_PROXIMAL_PER_KNOT * np.float32(knots)
        return penalties

    def project(self, weights: np.ndarray, importance: np.ndarray) -> np.ndarray:
        sign, projected = self._feature.monotone, weights.copy()
        projected[..., :-1] = sign * rising_lines(sign * weights[..., :-1], importance[..., :-1])
        return projected

    @property
    def points(self) -> list[float]:
        return list(self._feature.knots)

    def shape(self, weights: np.ndarray, mean: float, rows_by_slot: np.ndarray) -> CurveShape:
        *at_knots, if_missing = centred(weights, mean)
        return CurveShape(at_knots, if_missing if rows_by_slot[-1] else None)

    def export(self, graph: GraphBuilder, weights: np.ndarray) -> str:
        """From the first knot, each segment adds the part of its rise that is below the number."""
        knots, number = np.array(self._feature.knots), graph.number(self._feature)
        at_knots, if_missing = weights[:-1], weights[-1]
        past_knot = graph.apply("Sub", number, knots[:-1])
        covered = graph.apply("Clip", graph.apply("Div", past_knot, np.diff(knots)), 0.0, 1.0)
        rise = graph.apply("MatMul", covered, np.diff(at_knots, axis=0))
        on_curve = graph.apply("Add", rise, at_knots[0])
        return graph.apply("Where", graph.apply("IsNaN", number), if_missing, on_curve)
