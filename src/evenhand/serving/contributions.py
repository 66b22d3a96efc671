"""What each column adds to a row's logit, against the mean of the site's training rows.

A pair's table f(a, b) is shared between its two columns by their Shapley values:

    first = ½ (f(a, b) − mean f) + ½ (mean of f(a, ·) − mean of f(·, b))

The second column takes the rest, so the two always add up to the pair's own effect.
"""

from functools import cached_property

import numpy as np

from evenhand.encoding.design import Design
from evenhand.encoding.features import CurveFeature, Feature
from evenhand.models.terms.pair import Pair
from evenhand.monitoring.bins import RANGES, ranges_of
from evenhand.monitoring.reference import Reference
from evenhand.serving.site_model import SiteModel


class Contributions:
    """A part is a feature's own term, or one column's share of a pair."""

    def __init__(self, site: SiteModel) -> None:
        self._site, self._model = site, site.fitted.model
        self._own_terms = len(site.encoding.features)

    @property
    def columns(self) -> list[str]:
        """The column that each part belongs to."""
        return [feature.name for term in self._model.terms for feature in term.features]

    @cached_property
    def pair_tables(self) -> list[np.ndarray]:
        """For each pair, (slots, 2): the share of each of its columns."""
        model, weights = self._model, self._site.fitted.parameters.direct.astype(np.float64)
        return [
            self._shared(term, weights[slots] - mean)
            for term, slots, mean in zip(
                model.terms, model.term_slots, self._site.typical, strict=True
            )
            if isinstance(term, Pair)
        ]

    def of_rows(self, encoded: Design) -> np.ndarray:
        """(rows, parts). A row's sum is its logit, before any group's, less the mean logit."""
        model, own = self._model, self._own_terms
        design = model.design(encoded)
        by_term = model.explain(self._site.fitted.parameters, design) - self._site.typical
        cells = design.index[:, encoded.index.shape[1] :].T
        by_pair = zip(self.pair_tables, cells, model.term_slots[own:], strict=True)
        shares = [table[cell - slots.start] for table, cell, slots in by_pair]
        return np.hstack([by_term[:, :own], *shares])

    def _shared(self, pair: Pair, effects: np.ndarray) -> np.ndarray:
        table, lean = effects.reshape(pair.table_shape), 0.0
        # A run before format 4 has no counts, so each column takes half.
        if reference := self._site.reference:
            first, second = (
                np.bincount(levels, slot_shares(feature, reference))
                for feature, levels in zip(pair.features, pair.levels, strict=True)
            )
            lean = (table @ second)[:, None] - first @ table
        return np.column_stack([(table + lean).ravel() / 2, (table - lean).ravel() / 2])


def slot_shares(feature: Feature, reference: Reference) -> np.ndarray:
    """The share of the training rows in each category, or nearest to each knot.

    A run counts numbers only in ranges, so a range's rows are spread over the knots in it.
    """
    counts, cuts = reference.column(feature.name)
    shares = np.asarray(counts.rows / counts.rows.sum())
    if cuts is None:
        return shares
    assert isinstance(feature, CurveFeature)
    knots = np.array(feature.knots)
    spread = ranges_of(knots, cuts) == np.arange(RANGES)[:, None]
    edges = np.array([cuts[0], *cuts, cuts[-1]], np.float64)
    middles = (edges[:-1] + edges[1:]) / 2
    spread[np.arange(RANGES), np.abs(knots - middles[:, None]).argmin(axis=1)] |= ~spread.any(
        axis=1
    )
    at_knots = shares[:RANGES] / spread.sum(axis=1) @ spread
    return np.append(at_knots, shares[RANGES:].sum())
