"""Each site's model with no constraint: near the federation's weights, or from its rows alone."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from evenhand.learning import hidden_layer, site_fit
from evenhand.learning.site_rows import SiteRows
from evenhand.models.basis import NO_VARIANCE, moved

# Where learning starts: a weight is 0 ± 0.2 logits. A few steps take it to what the rows say.
FIRST_VARIANCE = 0.04
_CLOSING_STEPS = 12  # of the solver, for weights that are final
_FEWEST_ROWS_FOR_A_LAYER = 200  # A fifth of fewer could seldom vouch for one.
# More than a shared layer needs: each site tries its luck, and a lucky layer harms a small one.
_LEAST_GAIN_OF_A_LAYER = 5.0


class Fitted(NamedTuple):
    weights: np.ndarray
    logits: np.ndarray


def near(rows: SiteRows, anchor: np.ndarray, site_variances: np.ndarray) -> Fitted:
    """The likeliest weights, given the site's rows and how much sites differ from their anchors."""
    found = site_fit.fit(
        rows, site_fit.logistic(rows.sites), rows.logits(anchor), prior(rows, site_variances)
    )
    return Fitted(moved(anchor, rows.basis.by_slot(found.coordinates)), found.predictions)


def prior(rows: SiteRows, site_variances: np.ndarray) -> np.ndarray:
    by_coordinate: np.ndarray = site_variances @ rows.basis.site_spectra + NO_VARIANCE
    return by_coordinate


def final(
    rows: SiteRows, anchor: np.ndarray, variances: np.ndarray, start: np.ndarray | None = None
) -> np.ndarray:
    """Like `near`, but solved closely and held to `monotone`. `variances` are by coordinate."""
    basis, model, slopes = rows.basis, rows.model, site_fit.logistic(rows.sites)
    found = site_fit.fit(rows, slopes, rows.logits(anchor), variances, start, _CLOSING_STEPS)
    if not model.has_monotone:
        return moved(anchor, basis.by_slot(found.coordinates))

    # The monotone terms are put in order and held there, while the others make up for the change.
    others = np.where(basis.is_monotone, 0, found.coordinates)
    held = in_order(rows, moved(anchor, basis.by_slot(found.coordinates - others)))
    variances = np.where(basis.is_monotone, NO_VARIANCE, variances)
    found = site_fit.fit(rows, slopes, rows.logits(held), variances, others, _CLOSING_STEPS)
    return moved(held, basis.by_slot(np.where(basis.is_monotone, 0, found.coordinates)))


def in_order(rows: SiteRows, weights: np.ndarray) -> np.ndarray:
    """The nearest monotone weights, where a slot counts for the rows that the site has in it."""
    importance = np.ones((len(weights), rows.model.slots))
    importance[:, : rows.basis.slots - 1] += rows.masses(np.ones(len(rows.sites.label)))[:, :-1]
    return np.array([rows.model.project(*each) for each in zip(weights, importance, strict=True)])


class Alone(NamedTuple):
    """A model that each site learns from its own rows, with the variances of its own prior."""

    coordinates: np.ndarray
    variances: np.ndarray

    @classmethod
    def start(cls, rows: SiteRows) -> "Alone":
        sites, basis = rows.sites, rows.basis
        positives = sites.sum_by_site(sites.weighed(sites.target))
        coordinates = np.zeros((*positives.shape, basis.size))
        coordinates[..., -1] = logit((positives.T + 1) / (sites.effective_sizes + 2)).T
        return cls(coordinates, np.full((*positives.shape, len(basis.kinds)), FIRST_VARIANCE))

    def improved(self, rows: SiteRows) -> tuple["Alone", np.ndarray]:
        """One step of the coordinates and one of the variances, and the logits between them."""
        variances, no_offset = rows.basis.prior(self.variances), np.zeros(rows.sites.target.shape)
        found = site_fit.fit(
            rows, site_fit.logistic(rows.sites), no_offset, variances, self.coordinates
        )
        relearned = rows.basis.relearned(
            self.variances, found.coordinates, found.freedom(variances)
        )
        return Alone(found.coordinates, relearned), found.predictions

    def weights(self, rows: SiteRows) -> np.ndarray:
        anchor = np.zeros((len(rows.sites), *rows.model.weights_shape), np.float32)
        if rows.model.hidden:
            for at in np.flatnonzero(rows.sites.sizes >= _FEWEST_ROWS_FOR_A_LAYER).tolist():
                anchor[at] = hidden_layer.as_weights(rows.model, self._layer(rows, at))
        return final(rows, anchor, rows.basis.prior(self.variances), self.coordinates)

    def _layer(self, rows: SiteRows, position: int) -> np.ndarray | None:
        model, site = rows.model, replace(rows.sites, sites=(rows.sites.sites[position],))
        return hidden_layer.learn(
            hidden_layer.SplitRows(site, model).sums,
            rows.basis,
            self.coordinates[position],
            self.variances[position],
            model.hidden,
            _LEAST_GAIN_OF_A_LAYER,
        )
