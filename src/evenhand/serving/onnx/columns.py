"""One input of the graph, with the site's mappings applied as in tables/mappings.py."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl

from evenhand.config import Reading
from evenhand.config.names import name_key
from evenhand.serving.onnx.cells import NUMBER, TEXT, as_number, holds, number_position, position
from evenhand.serving.onnx.graph import Graph
from evenhand.tables import cells
from evenhand.tables.mappings import ColumnMapping


def has_text_codes(reading: Reading, name: str) -> bool:
    """Whether `recode` reads words in a column, so that it must come as text even if numeric."""
    keys = filter(None, ColumnMapping.of(reading, name).replacements)
    return bool(np.isnan(cells.numbers(pl.Series(list(keys), dtype=pl.String))).any())


class InputColumn:
    """`name` is the agreed one.

    What `recode` lists is mapped when the graph is built, by the reader's own rules, and the graph
    only looks the result up.
    """

    def __init__(self, graph: Graph, reading: Reading, name: str) -> None:
        own = reading.own_name(name)
        self._graph = graph
        self._input = next(each for each in graph.inputs if name_key(each) == name_key(own))
        self._mapping = ColumnMapping.of(reading, name)
        marks = cells.value_keys(reading.missing_in(own))
        self._marks = list(dict.fromkeys([*cells.MISSING, *marks]))
        self._codes = list(self._mapping.replacements)
        if self._codes and graph.inputs[self._input] == TEXT:
            # A feature of 0 and 1 reads these words as numbers.
            self._codes = list(dict.fromkeys(chain(self._codes, *cells.TRUTH_PAIRS)))

    def number(self, read: Callable[[pl.Series], np.ndarray] = cells.numbers) -> str:
        """NaN where there is none. `read` is how the model takes a column as numbers."""
        if not self._codes:
            return self._unlisted_number
        return self._unless_listed(self._unlisted_number, read(self._results))

    def position(self, keys: Sequence[str]) -> str:
        """Each cell's position among canonical values, or -1."""
        graph = self._graph
        found = position(graph, self._input, keys)
        if self._mapping.factor != 1:
            number = self._unlisted_number
            among_numbers = number_position(graph, number, keys)
            found = graph.apply("Where", graph.apply("IsNaN", number), found, among_numbers)
        if not self._codes:
            return found
        return self._unless_listed(
            found, cells.match(cells.respelled(self._results, keys), keys).astype(np.int64)
        )

    def is_missing(self) -> str:
        """As a category."""
        is_scaled = self._mapping.factor != 1
        marks = list(dict.fromkeys([*self._marks, *(cells.MISSING_NUMBER if is_scaled else ())]))
        is_marked = holds(self._graph, self._input, marks)
        if not self._codes:
            return is_marked
        as_digit = self._graph.apply("Cast", is_marked, to=NUMBER)  # "Where" takes no truth values.
        becomes_blank = (cells.categories(self._results).codes < 0).astype(np.float64)
        return self._graph.apply("Greater", self._unless_listed(as_digit, becomes_blank), 0.0)

    @cached_property
    def _unlisted_number(self) -> str:
        graph, mapping = self._graph, self._mapping
        number = as_number(graph, self._input, self._marks)
        if mapping.factor == 1:
            return number
        operator, by = ("Div", mapping.divisor) if mapping.divisor else ("Mul", mapping.factor)
        scaled = graph.apply(operator, number, by)
        return graph.apply("Where", graph.apply("IsInf", scaled), np.nan, scaled)

    @cached_property
    def _results(self) -> pl.Series:
        """What each of the codes is mapped to."""
        return self._mapping.apply(pl.Series(self._codes, dtype=pl.String))

    @cached_property
    def _code_of_row(self) -> str:
        """A position among the codes, or -1. A cell that `missing` blanks has only the code ""."""
        graph = self._graph
        is_blank = holds(graph, self._input, self._marks)
        if graph.inputs[self._input] == NUMBER:
            is_blank = graph.apply("Or", is_blank, graph.apply("IsNaN", self._input))
        code = position(graph, self._input, self._codes, with_synonyms=False)
        return graph.apply(
            "Where", is_blank, self._codes.index("") if "" in self._codes else -1, code
        )

    def _unless_listed(self, otherwise: str, by_code: np.ndarray) -> str:
        graph, code = self._graph, self._code_of_row
        looked_up = graph.apply("Gather", by_code, code)
        return graph.apply("Where", graph.apply("Less", code, 0), otherwise, looked_up)
