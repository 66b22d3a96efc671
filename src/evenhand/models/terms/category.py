"""One weight for each category of a column."""

import numpy as np

from evenhand.encoding.features import CategoryFeature
from evenhand.models.terms.base import (
    MISSING_LABEL,
    OTHER_LABEL,
    CategoryShape,
    GraphBuilder,
    Term,
    centred,
)

_SHOWN_CATEGORIES = 8  # as many as a small chart can label


class Category(Term):
    def __init__(self, feature: CategoryFeature) -> None:
        super().__init__(feature)
        self._feature = feature

    def shape(self, weights: np.ndarray, mean: float, rows_by_slot: np.ndarray) -> CategoryShape:
        names = (*self._feature.categories, OTHER_LABEL, MISSING_LABEL)
        present = int(np.count_nonzero(rows_by_slot))
        commonest = np.argsort(-rows_by_slot, kind="stable")[: min(present, _SHOWN_CATEGORIES)]
        effects = centred(weights[commonest], mean)
        shown = [(names[slot], effect) for slot, effect in zip(commonest, effects, strict=True)]
        return CategoryShape(shown, more=present - len(shown))

    def export(self, graph: GraphBuilder, weights: np.ndarray) -> str:
        return graph.rows_of(weights, graph.category_slot(self._feature))
