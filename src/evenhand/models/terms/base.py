"""What a model asks of each of its terms."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from evenhand.encoding.features import CategoryFeature, Feature, NumericFeature

# The precision of a Gaussian prior: before any row is seen, a weight is 0 ± 0.7 logits.
RIDGE = 2.0
SHOWN_DECIMALS = 3
NAME_SEPARATOR = " × "
OTHER_LABEL = "(any other)"
MISSING_LABEL = "(missing)"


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


class PairShape(NamedTuple):
    rows: list[int]  # the first column's levels that are common at the site
    columns: list[int]  # the second's
    cells: list[list[float]]  # the effect at each row and column


Shape = CurveShape | CategoryShape | PairShape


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
    """A table of weights over one feature, or over two.

    Every feature has a term of its own, whose kind is the feature's. The encoding lists the pairs.
    """

    def __init__(self, *features: Feature) -> None:
        self.features = features

    @property
    def name(self) -> str:
        return NAME_SEPARATOR.join(feature.name for feature in self.features)

    @property
    def slots(self) -> int:
        return self.features[0].slots

    @property
    def entries(self) -> int:
        """How many of its slots one row fills."""
        return self.features[0].entries

    @property
    def is_monotone(self) -> bool:
        return any(feature.monotone for feature in self.features)

    @property
    def ordered_slots(self) -> slice:
        """The slots between which a row moves as a number grows: all but the one for a blank."""
        return slice(-1)

    def project(self, weights: np.ndarray, importance: np.ndarray) -> np.ndarray:
        """The nearest weights (..., slots) that never move against a monotone feature.

        Distance is the sum of `importance`, which is positive, times each squared change.
        """
        return weights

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


def centred(weights: np.ndarray, mean: float) -> list[Any]:
    """As lists in the shape of `weights`."""
    effects: list[Any] = (weights - mean).astype(np.float64).round(SHOWN_DECIMALS).tolist()
    return effects
