"""The shared models' weights, carried into the slots of a site's own encoding."""

from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config.names import name_key
from evenhand.encoding.features import (
    CategoryFeature,
    CurveFeature,
    Encoding,
    Feature,
    LinearFeature,
)
from evenhand.private_fit.columns import SharedColumns


class Borrowed(NamedTuple):
    """By slot of the site's own features, with the bias last."""

    weights: np.ndarray  # (models, slots): the label's, and then each group's
    is_known: np.ndarray  # the shared models have a weight for just that slot


def borrowed(encoding: Encoding, shared: SharedColumns, weights: np.ndarray) -> Borrowed:
    """Each of the site's slots takes the value that a shared model gives a row in that slot."""
    theirs = {name_key(feature.name): feature for feature in shared.encoding.features}
    own = Borrowed(np.zeros((len(weights), encoding.width + 1)), np.zeros(encoding.width + 1, bool))
    own.weights[:, -1] = weights[:, -1]
    for feature in encoding.features:
        if (source := theirs.get(name_key(feature.name))) is None:
            continue
        entries = source.encode(shared.readable(_cells_of_slots(feature)))
        values = np.sum([weights[:, source.start + at] * share for at, share in entries], axis=0)
        if isinstance(feature, LinearFeature):
            own.weights[:, -1] += values[:, 0]
            values = values[:, 1:] - values[:, :1]
        slots = slice(feature.start, feature.start + feature.slots)
        own.weights[:, slots], own.is_known[slots] = values, source.kind == feature.kind
        if isinstance(source, CategoryFeature) and isinstance(feature, CategoryFeature):
            own.is_known[slots] = entries[0][0] != len(source.categories)
    return own


def _cells_of_slots(feature: Feature) -> pl.Series:
    """For a line: its centre, one step up, and a blank."""
    if isinstance(feature, CategoryFeature):
        return pl.Series(feature.name, [*feature.categories, "any other value", None])
    if isinstance(feature, CurveFeature):
        return pl.Series(feature.name, [*feature.knots, None], pl.Float64)
    return pl.Series(feature.name, [feature.centre, feature.centre + feature.scale, None])
