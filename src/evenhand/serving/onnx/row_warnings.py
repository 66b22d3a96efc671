"""The optional output `warning`: what `predict` would point out in a table of that one row."""

from functools import reduce

import numpy as np
from onnx import TensorProto

from evenhand.encoding.profile import Profile
from evenhand.serving import unusual_rows
from evenhand.serving.onnx.graph import Graph


class RowWarnings:
    """Collects the marks that the model's own nodes give, and words them."""

    def __init__(self, graph: Graph, profile: np.ndarray) -> None:
        self._graph, self._seen = graph, Profile.of_sites([profile])
        self._found: list[tuple[str, str]] = []
        self._blanks: list[str] = []
        one = np.ones_like(self._seen.rows)
        (self._rare_blanks,) = unusual_rows.many_blanks(one, one, self._seen)
        (self._rare_strangers,) = unusual_rows.many_strangers(one, one, self._seen)
        self._fences = unusual_rows.Fences.of(self._seen)

    def note(self, marked: str, words: str) -> None:
        self._found.append((marked, words))

    def number(self, at: int, name: str, number: str) -> None:
        apply = self._graph.apply
        below, above = self._fences.far_below[0, at], self._fences.far_above[0, at]
        far = apply("Or", apply("Less", number, below), apply("Greater", number, above))
        is_zero = apply("Equal", number, 0.0)
        self.note(apply("And", far, apply("Not", is_zero)), f"{name}: far outside training's range")
        self._blank(at, name, apply("IsNaN", number))

    def category(self, at: int, name: str, unknown: str, blank: str) -> None:
        if self._rare_strangers[at]:
            filled = self._graph.apply("Not", blank)
            self.note(self._graph.apply("And", unknown, filled), f"{name}: unknown category")
        self._blank(at, name, blank)

    def _blank(self, at: int, name: str, blank: str) -> None:
        self._blanks.append(self._graph.apply("Cast", blank, to=TensorProto.DOUBLE))
        if self._rare_blanks[at]:
            self.note(blank, f"{name}: blank")

    def text(self) -> str:
        """Empty for a row like training's."""
        apply = self._graph.apply
        (least,) = unusual_rows.least_blanks_of_an_empty_row(self._seen)
        empty = apply("GreaterOrEqual", apply("Sum", *self._blanks), least)
        found = [*self._found, (empty, "far more blanks than any training row")]
        sentences = [apply("Where", marked, [f"{words}. "], [""]) for marked, words in found]
        return reduce(lambda first, second: apply("StringConcat", first, second), sentences)
