"""A row's group as ONNX nodes, for the models that need it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config import SiteSettings
from evenhand.dataset.groups import GroupFinder
from evenhand.serving.onnx.cells import INDEX
from evenhand.serving.onnx.columns import InputColumn
from evenhand.serving.onnx.graph import Graph
from evenhand.serving.site_model import SiteModel
from evenhand.tables import cells


class _Levels(NamedTuple):
    """The bands or values of one sensitive column."""

    names: list[str | None]
    of_row: str  # each row's position among them, or -1


def group_number(graph: Graph, model: SiteModel) -> str:
    """Each row's group, counted from 1. It is 0 for a row in none that the model knows."""
    fits_by_column = []
    for column, values in model.group_values.items():
        levels = _levels(graph, model.settings, column, values)
        # (level, group): whether the group has that level. Position -1 takes the last row.
        fits = [[False, *(level == value for value in values)] for level in (*levels.names, None)]
        fits_by_column.append(graph.rows_of(np.array(fits, np.float64), levels.of_row))
    fits_every_column = graph.apply("Min", *fits_by_column)
    return graph.apply("ArgMax", fits_every_column, axis=1)


def _levels(graph: Graph, settings: SiteSettings, column: str, values: tuple[str, ...]) -> _Levels:
    """One example of each level is named by `GroupFinder`, so that its rules are not repeated."""
    rule, mapped = settings.group_rule(column), InputColumn(graph, settings, column)
    examples: list[float] | list[str]
    if isinstance(rule, tuple):
        edges = [float(edge) for edge in rule]
        examples = [float(np.nextafter(edges[0], -np.inf)), *edges]
        number = mapped.number()
        reached = graph.apply("Cast", graph.apply("GreaterOrEqual", number, edges), to=INDEX)
        level = graph.apply("ReduceSum", reached, [1])
        is_missing = graph.apply("IsNaN", number)
    else:
        merged = cells.value_keys(value for members in rule.values() for value in members)
        examples = sorted({*values, *merged})
        level, is_missing = mapped.position(examples), mapped.is_missing()
    only_this_column = settings.model_copy(update={"sensitive": (column,)})
    grouping, _ = GroupFinder(pl.DataFrame({column: examples})).groupings(only_this_column)
    names = [(*grouping.groups, None)[code] for code in grouping.codes]
    return _Levels(names, graph.apply("Where", is_missing, -1, level))
