"""A straight line in a standardised number."""

import numpy as np

from evenhand.encoding.features import LINEAR_LIMIT, LinearFeature
from evenhand.models.terms.base import CurveShape, GraphBuilder, Term, centred

_DRAWN_AT = np.array([-2, 2])  # standard deviations, between which most rows lie


class Linear(Term):
    def __init__(self, feature: LinearFeature) -> None:
        super().__init__(feature)
        self._feature = feature

    def project(self, weights: np.ndarray, importance: np.ndarray) -> np.ndarray:
        slope, projected = weights[..., 0], weights.copy()
        projected[..., 0] = np.where(slope * self._feature.monotone < 0, 0, slope)
        return projected

    @property
    def points(self) -> list[float]:
        return [self._feature.centre + int(at) * self._feature.scale for at in _DRAWN_AT]

    def shape(self, weights: np.ndarray, mean: float, rows_by_slot: np.ndarray) -> CurveShape:
        slope = weights[0]
        _, if_missing = centred(weights, mean)
        ends = centred(_DRAWN_AT * slope, mean)
        return CurveShape(ends, if_missing if rows_by_slot[-1] else None)

    def export(self, graph: GraphBuilder, weights: np.ndarray) -> str:
        feature, number = self._feature, graph.number(self._feature)
        slope, if_missing = weights
        from_centre = graph.apply("Sub", number, float(feature.centre))
        standardised = graph.apply("Div", from_centre, float(feature.scale))
        clipped = graph.apply("Clip", standardised, -LINEAR_LIMIT, LINEAR_LIMIT)
        on_line = graph.apply("Mul", clipped, slope)
        return graph.apply("Where", graph.apply("IsNaN", number), if_missing, on_line)
