"""What each feature does in a site's model, and how much it gives away of the sensitive columns."""

import numpy as np

from evenhand.dataset.holdings import Grouping, Rows
from evenhand.encoding.design import Design
from evenhand.encoding.features import (
    Encoding,
    LinearFeature,
)
from evenhand.evidence.judging import Json
from evenhand.models.fitted import FittedModel
from evenhand.models.model import Model

_SAMPLE_CELLS = 400_000
_LEAST_SAMPLE_ROWS = 2_000
_EFFECTS_KEPT = 36
_PROXIES_KEPT = 6
_LINEAR_CUTS = np.array([-1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5])  # in standard deviations


def rounded(values: np.ndarray) -> list[float | None]:
    """For charts: four decimals, and null for NaN."""
    return [v if v == v else None for v in values.astype(np.float64).round(4).tolist()]


class FeatureLayout:
    """Works on all of an encoding's features at once, since there may be thousands of sites."""

    def __init__(self, encoding: Encoding) -> None:
        self._features = encoding.features
        self._encoding = encoding
        self._first_entry = np.array([span.start for span in encoding.spans], dtype=np.intp)
        self._start = np.array([feature.start for feature in self._features], dtype=np.intp)
        bins = np.array([feature.slots for feature in self._features], dtype=np.intp)
        self._linear = np.flatnonzero([isinstance(f, LinearFeature) for f in self._features])
        bins[self._linear] = len(_LINEAR_CUTS) + 2
        self._first_bin = np.cumsum(bins) - bins
        self._bins = int(bins.sum())

    def to_json(self) -> Json:
        """Where each number's curve is drawn. A straight line is drawn across two deviations."""
        terms = Model(self._encoding).terms
        points = {term.name: term.points for term in terms if term.points is not None}
        return {"features": len(self._features), "points": points}

    def describe(self, model: FittedModel, design: Design, rows: Rows) -> Json:
        if not self._features or not len(rows):
            return {"effects": [], "proxies": {}}
        most = max(_SAMPLE_CELLS // design.index.shape[1], _LEAST_SAMPLE_ROWS)
        if len(rows) > most:
            rows = rows.take(np.random.default_rng(0).choice(len(rows), most, replace=False))
        sample = design.take(rows.source)
        bins = self._binned(sample)
        # A strong stand-in for one column looks weak against the many groups of an intersection.
        groupings = [one for whole in rows.groupings for one in (*whole.by_column(), whole)]
        return {
            "effects": _effects(model, sample),
            "proxies": {g.name: self._proxies(bins, g) for g in groupings if g.groups},
        }

    def _binned(self, sample: Design) -> np.ndarray:
        """[row, feature]: a category, or the band that a number falls in."""
        bins = sample.index[:, self._first_entry] - self._start
        if len(self._linear):
            bands = _LINEAR_CUTS.searchsorted(sample.value[:, self._first_entry[self._linear]])
            bins[:, self._linear] = np.where(bins[:, self._linear] == 1, 0, bands + 1)
        return bins + self._first_bin

    def _proxies(self, bins: np.ndarray, grouping: Grouping) -> list[tuple[str, float]]:
        """Cramér's V of each feature with the groups, less what chance gives (Bergsma 2013)."""
        known = grouping.codes >= 0
        sizes = np.bincount(grouping.codes[known], minlength=len(grouping.groups))
        rows, groups = sizes.sum(), np.count_nonzero(sizes)
        if groups < 2 or rows <= groups:
            return []
        cell = bins[known] * len(sizes) + grouping.codes[known, None]
        table = np.bincount(cell.ravel(), minlength=self._bins * len(sizes)).reshape(self._bins, -1)
        in_bin = table.sum(axis=1)
        terms = table**2 @ (1 / np.maximum(sizes, 1)) / np.maximum(in_bin, 1)
        phi_squared = np.add.reduceat(terms, self._first_bin) - 1
        freedom = np.add.reduceat(np.sign(in_bin), self._first_bin) - 1
        beyond_chance = np.maximum(phi_squared - freedom * (groups - 1) / (rows - 1), 0)
        smaller = np.minimum(freedom, groups - 1)
        strength = np.sqrt(beyond_chance / np.maximum(smaller - smaller**2 / (rows - 1), 1e-6))
        return [
            (self._features[position].name, round(min(float(strength[position]), 1.0), 3))
            for position in np.argsort(-strength, kind="stable")[:_PROXIES_KEPT].tolist()
        ]


def _effects(fitted: FittedModel, sample: Design) -> list[Json]:
    if not fitted.model.is_additive:
        return []
    shapes = fitted.shapes(sample, _EFFECTS_KEPT)
    return [{"feature": name, **shape._asdict()} for name, shape in shapes.items()]
