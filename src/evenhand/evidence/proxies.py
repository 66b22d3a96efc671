"""How much each feature, taken alone, gives away of a row's group."""

import numpy as np

from evenhand.dataset.holdings import Grouping
from evenhand.encoding.design import Design
from evenhand.encoding.features import Encoding, LinearFeature
from evenhand.evidence.details import Proxy

# Enough bars for a small chart. More only make details.json larger, for every site.
_PROXIES_KEPT = 6
# A linear feature has no knots to band it by, so it is cut at these standard deviations.
_LINEAR_CUTS = np.array([-1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5])
_LINEAR_BINS = len(_LINEAR_CUTS) + 2  # the bands between and beyond the cuts, and "missing"
# Keeps a feature with one value from dividing by zero.
_TINY = 1e-6
# Cohen's medium effect for Cramér's V between two groups.
STRONG_PROXY = 0.3


def _with_single_columns(groupings: tuple[Grouping, ...]) -> list[Grouping]:
    """A strong proxy for one column looks weak against the many groups of an intersection."""
    return [each for whole in groupings for each in (*whole.by_column(), whole) if each.groups]


class ProxyFinder:
    """Measures all of an encoding's features at once, since there may be thousands of sites.

    Each feature's values are put into bins, and the bins of all features are numbered in one run.
    """

    def __init__(self, encoding: Encoding) -> None:
        features = encoding.features
        self._names = encoding.names
        self._first_entry = np.array([span.start for span in encoding.spans], np.intp)
        self._first_slot = np.array([feature.start for feature in features], np.intp)
        self._linear = np.flatnonzero([isinstance(feature, LinearFeature) for feature in features])
        bins = np.array([feature.slots for feature in features], np.intp)
        bins[self._linear] = _LINEAR_BINS
        self._first_bin = np.cumsum(bins) - bins
        self._all_bins = int(bins.sum())

    def proxies(self, encoded: Design, groupings: tuple[Grouping, ...]) -> dict[str, list[Proxy]]:
        """By grouping, the features that say most of it."""
        bins = self._binned(encoded)
        return {
            grouping.name: self._ranked(bins, grouping, _PROXIES_KEPT)
            for grouping in _with_single_columns(groupings)
        }

    def strengths(self, encoded: Design, groupings: tuple[Grouping, ...]) -> dict[str, float]:
        """By feature, from the strongest down, the most that it says of any of the groupings."""
        bins, strengths = self._binned(encoded), dict.fromkeys(self._names, 0.0)
        for grouping in _with_single_columns(groupings):
            for proxy in self._ranked(bins, grouping, len(self._names)):
                strengths[proxy.feature] = max(strengths[proxy.feature], proxy.strength)
        return dict(sorted(strengths.items(), key=lambda entry: -entry[1]))

    def _binned(self, encoded: Design) -> np.ndarray:
        """[row, feature]: a category, or the band that a number falls in."""
        bins = encoded.index[:, self._first_entry] - self._first_slot
        if len(self._linear):
            is_missing = bins[:, self._linear] == 1
            bands = _LINEAR_CUTS.searchsorted(encoded.value[:, self._first_entry[self._linear]])
            bins[:, self._linear] = np.where(is_missing, 0, bands + 1)
        numbered: np.ndarray = bins + self._first_bin
        return numbered

    def _ranked(self, bins: np.ndarray, grouping: Grouping, most: int) -> list[Proxy]:
        known, n_groups = grouping.codes >= 0, len(grouping.groups)
        sizes = np.bincount(grouping.codes[known], minlength=n_groups)
        groups_present = np.count_nonzero(sizes)
        if groups_present < 2 or sizes.sum() <= groups_present:
            return []
        places = bins[known] * n_groups + grouping.codes[known, None]
        table = np.bincount(places.ravel(), minlength=self._all_bins * n_groups)
        strength = self._cramers_v(table.reshape(self._all_bins, n_groups), sizes)
        return [
            Proxy(self._names[position], round(min(float(strength[position]), 1.0), 3))
            for position in np.argsort(-strength, kind="stable")[:most].tolist()
        ]

    def _cramers_v(self, table: np.ndarray, group_sizes: np.ndarray) -> np.ndarray:
        """Each feature's Cramér's V, less what chance gives (Bergsma 2013), from [bin, group] rows.

        With n rows, in b bins and g groups, and k = min(b, g) − 1:

        φ² = Σ n_ij² / (n_i n_j) − 1
        V² = max(φ² − (b − 1)(g − 1) / (n − 1), 0) / (k − k² / (n − 1))
        """
        n, g = group_sizes.sum(), np.count_nonzero(group_sizes)
        bin_sizes = table.sum(axis=1)
        b = np.add.reduceat(np.sign(bin_sizes), self._first_bin)
        k = np.minimum(b, g) - 1
        by_bin = table**2 @ (1 / np.maximum(group_sizes, 1)) / np.maximum(bin_sizes, 1)
        phi_squared = np.add.reduceat(by_bin, self._first_bin) - 1
        beyond_chance = np.maximum(phi_squared - (b - 1) * (g - 1) / (n - 1), 0)
        strength: np.ndarray = np.sqrt(beyond_chance / np.maximum(k - k**2 / (n - 1), _TINY))
        return strength
