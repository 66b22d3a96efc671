"""The graph in which terms export themselves: it reads each feature's raw column for them, once."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from evenhand.config import SiteSettings
from evenhand.encoding.features import CategoryFeature, Encoding, NumericFeature
from evenhand.serving.onnx.columns import InputColumn
from evenhand.serving.onnx.graph import Graph
from evenhand.serving.onnx.row_warnings import RowWarnings


class FeatureGraph:
    """A `GraphBuilder`."""

    def __init__(
        self, graph: Graph, encoding: Encoding, settings: SiteSettings, warnings: RowWarnings | None
    ) -> None:
        self._graph, self._settings, self._warnings = graph, settings, warnings
        self._positions = {name: at for at, name in enumerate(encoding.names)}
        self.number = cache(self._number)
        self.category_slot = cache(self._category_slot)

    def apply(self, operator: str, *operands: ArrayLike, **attributes: int | str) -> str:
        return self._graph.apply(operator, *operands, **attributes)

    def rows_of(self, table: np.ndarray, index: str) -> str:
        return self._graph.rows_of(table, index)

    def _number(self, feature: NumericFeature) -> str:
        name = feature.name
        number = InputColumn(self._graph, self._settings, name).number(feature.numbers)
        if self._warnings:
            self._warnings.number(self._positions[name], name, number)
        return number

    def _category_slot(self, feature: CategoryFeature) -> str:
        graph, name = self._graph, feature.name
        column = InputColumn(graph, self._settings, name)
        category, is_missing = column.position(feature.categories), column.is_missing()
        is_unknown = graph.apply("Less", category, 0)
        if self._warnings:
            self._warnings.category(self._positions[name], name, is_unknown, is_missing)
        other_slot, missing_slot = len(feature.categories), len(feature.categories) + 1
        if_filled = graph.apply("Where", is_unknown, other_slot, category)
        return graph.apply("Where", is_missing, missing_slot, if_filled)
