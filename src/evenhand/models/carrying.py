"""One model's weights in another's terms, where the two share features by name."""

from dataclasses import replace

import numpy as np

from evenhand.config.names import name_key
from evenhand.encoding.features import slots_in
from evenhand.models.fitted import FittedModel
from evenhand.models.model import Model
from evenhand.models.terms.base import Term
from evenhand.models.terms.pair import Pair


class Carrier:
    """`target` may lack some terms of `source`, and may have more terms, categories or knots."""

    def __init__(self, source: Model, target: Model) -> None:
        self._target = target
        places = {_names(term): place for place, term in enumerate(source.terms)}
        self.terms = np.array([places.get(_names(term), -1) for term in target.terms])
        self._slots = np.full(target.slots, -1)  # in `source`, and -1 for one that is new
        for term, slots, place in zip(target.terms, target.term_slots, self.terms, strict=True):
            if place >= 0 and (own := _slots_of_term(source.terms[place], term)) is not None:
                self._slots[slots] = source.term_slots[place].start + own

    def carried(self, fitted: FittedModel) -> FittedModel:
        """It gives the same logits, but for the terms that `target` lacks."""
        table = fitted.parameters.table[self._slots] * (self._slots >= 0)[:, None]
        return replace(
            fitted, model=self._target, parameters=fitted.parameters._replace(table=table)
        )


def _names(term: Term) -> tuple[str, ...]:
    return tuple(name_key(feature.name) for feature in term.features)


def _slots_of_term(source: Term, target: Term) -> np.ndarray | None:
    if isinstance(source, Pair) and isinstance(target, Pair):
        return np.arange(target.slots) if source.table_shape == target.table_shape else None
    return slots_in(source.features[0], target.features[0])
