"""A finished model, in NumPy. Training, evidence and prediction all take decisions from here."""

from dataclasses import dataclass, field, replace

import numpy as np

from evenhand.encoding.design import Design
from evenhand.models.model import Model
from evenhand.models.parameters import DIRECT_UNIT, Parameters
from evenhand.models.terms.base import Shape


@dataclass(frozen=True)
class FittedModel:
    """A row is decided positive when its logit is above `threshold`.

    With classes it is given the class of its highest logit, and `threshold` is not read.
    """

    model: Model
    parameters: Parameters
    threshold: float
    # A model needs a row's group only if it has groups here. Each adds its offsets to the units.
    groups: tuple[str, ...] = ()
    group_offsets: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def logits(self, encoded: Design, group: np.ndarray | None = None) -> np.ndarray:
        """`group` indexes `groups`. A missing or unseen group is -1, and gets no offset."""
        offsets = None if group is None else self._offsets_of(group)
        return self.model.apply(self.parameters, encoded, offsets)

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """As `Rows.label` is: whether each row is positive, or else its class."""
        return self.model.loss.decide(logits, self.threshold)

    def scores(self, logits: np.ndarray) -> np.ndarray:
        """From 0 to 1. With classes, a row's add up to 1."""
        return self.model.loss.score(logits)

    def of_class(self, place: int) -> "FittedModel":
        """One class's logit as a model, for its terms' shapes and its export."""
        return FittedModel(self.model.of_one_class, self.parameters.of_class(place), threshold=0)

    def with_logit_offsets(self, groups: tuple[str, ...], offsets: np.ndarray) -> "FittedModel":
        """The same model, with one number added to each group's logits."""
        group_offsets = np.zeros((len(groups), len(self.parameters.bias)), np.float32)
        group_offsets[:, DIRECT_UNIT] = offsets
        return replace(self, groups=groups, group_offsets=group_offsets)

    def group_effects(self, group: np.ndarray) -> np.ndarray:
        """What each row's group adds straight to its logit."""
        offsets = self._offsets_of(group)
        return np.zeros(len(group)) if offsets is None else offsets[:, DIRECT_UNIT]

    def mean_effects(self, encoded: Design) -> np.ndarray:
        """The mean over rows of `Model.explain`, without a table of all the rows."""
        index, value = self.model.design(encoded)
        filled = np.bincount(index.ravel(), value.ravel(), self.model.slots)
        by_slot = filled * self.parameters.direct / max(len(index), 1)
        return np.add.reduceat(by_slot, [slots.start for slots in self.model.term_slots], axis=-1)

    def shapes(self, encoded: Design, most: int, most_pairs: int) -> dict[str, Shape]:
        """By name, the features' terms that move these rows' logits most, and then the pairs."""
        model, weights = self.model, self.parameters.direct
        design = model.design(encoded)
        effects = model.explain(self.parameters, design, dtype=weights.dtype.type)
        means = effects.mean(axis=0)
        strength = np.abs(effects - means).mean(axis=0)
        rows_by_slot = np.bincount(design.index.ravel(), minlength=model.slots)
        strongest = np.argsort(-strength, kind="stable")
        strongest = strongest[model.has_entries(design)[strongest]]
        is_pair = strongest >= len(model.encoding.features)
        shapes = {}
        for position in (*strongest[~is_pair][:most], *strongest[is_pair][:most_pairs]):
            term, slots = model.terms[position], model.term_slots[position]
            shapes[term.name] = term.shape(weights[slots], means[position], rows_by_slot[slots])
        return shapes

    def _offsets_of(self, group: np.ndarray) -> np.ndarray | None:
        if not self.groups:
            return None
        with_no_group = np.vstack([self.group_offsets, np.zeros_like(self.parameters.bias)])
        offsets: np.ndarray = with_no_group[group]
        return offsets
