"""What a model asks of each of its terms."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from math import prod
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from evenhand.encoding.design import Design
from evenhand.encoding.features import CategoryFeature, Encoding, Feature, NumericFeature

# The precision of a Gaussian prior: before any row is seen, a weight is 0 ± 0.7 logits.
RIDGE = 2.0
SHOWN_DECIMALS = 3
NAME_SEPARATOR = " × "


class TermPenalties(NamedTuple):
    """How strongly each of a term's slots is penalised. `models.penalties` has the equation."""

    ridge: np.ndarray
    smoothing: np.ndarray  # on the step from each slot to the next
    proximal: np.ndarray  # as a share of the site's proximal strength
    step_proximal: np.ndarray  # likewise, on the step from each slot to the next

    @classmethod
    def ridge_only(cls, slots: int) -> "TermPenalties":
        """For slots that have no order."""
        return cls(
            ridge=np.full(slots, RIDGE, np.float32),
            smoothing=np.zeros(slots, np.float32),
            proximal=np.ones(slots, np.float32),
            step_proximal=np.zeros(slots, np.float32),
        )


class CurveShape(NamedTuple):
    curve: list[float]  # the effect at each of the term's `points`
    missing: float | None  # the effect of a blank, if the site has any


class CategoryShape(NamedTuple):
    categories: list[tuple[str, float]]  # the site's commonest, with their effects
    more: int  # how many others the site has


Shape = CurveShape | CategoryShape


class GraphBuilder(Protocol):
    """What a term needs to write itself into an ONNX graph. Values in the graph go by name."""

    def apply(self, operator: str, *operands: ArrayLike, **attributes: int | str) -> str:
        """Adds an ONNX operator. An operand is the name of a value, or else a constant."""
        ...

    def number(self, feature: NumericFeature) -> str:
        """(rows, 1): each row's number, or NaN where it is missing."""
        ...

    def category_slot(self, feature: CategoryFeature) -> str:
        """(rows, 1): each row's slot among the feature's own."""
        ...

    def rows_of(self, table: np.ndarray, index: str) -> str:
        """(rows, columns of the table): for each row, the table's row at its index."""
        ...


class Term(ABC):
    """A table of weights over one feature, or over several.

    Every feature has a term of its own, whose kind is the feature's. A model has further terms
    only where a kind proposes them.
    """

    def __init__(self, *features: Feature) -> None:
        self.features = features

    @classmethod
    def propose(cls, encoding: Encoding) -> Iterable[tuple[str, ...]]:
        """For each further term of this kind that a new model should have, its features' names."""
        return ()

    @property
    def name(self) -> str:
        return NAME_SEPARATOR.join(feature.name for feature in self.features)

    @property
    def slots(self) -> int:
        """One weight for each combination of the features' slots."""
        return prod(feature.slots for feature in self.features)

    @property
    def entries(self) -> int:
        """How many of its slots one row fills."""
        return prod(feature.entries for feature in self.features)

    def design(self, *encoded: Design) -> Design:
        """The slots that each row fills: the tensor product of those that its features fill.

        Both the features' slots and the term's are counted from their own first.
        """
        index, value = encoded[0]
        for feature, other in zip(self.features[1:], encoded[1:], strict=True):
            shape = len(index), index.shape[1] * feature.entries
            index = (index[:, :, None] * feature.slots + other.index[:, None, :]).reshape(shape)
            value = (value[:, :, None] * other.value[:, None, :]).reshape(shape)
        return Design(index, value)

    def penalties(self) -> TermPenalties:
        return TermPenalties.ridge_only(self.slots)

    @property
    def points(self) -> list[float] | None:
        """Where its `CurveShape` is drawn, if it has one."""
        return None

    @abstractmethod
    def shape(self, weights: np.ndarray, mean: float, rows_by_slot: np.ndarray) -> Shape:
        """What a report draws: the term's effects on the logit, less their `mean` at the site."""

    @abstractmethod
    def export(self, graph: GraphBuilder, weights: np.ndarray) -> str:
        """Adds the term to the graph. `weights` is (slots, units), and the result (rows, units)."""


def centred(weights: np.ndarray, mean: float) -> list[float]:
    effects: list[float] = (weights - mean).astype(np.float64).round(SHOWN_DECIMALS).tolist()
    return effects
