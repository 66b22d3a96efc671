"""The coarse bins in which training rows and new rows are compared.

A column's bins are its ranges of numbers or its categories, then one for cells that the encoding
cannot place, and last one for blanks.
"""

from itertools import pairwise

import numpy as np

from evenhand.encoding.features import CategoryFeature, Feature
from evenhand.encoding.profile import FeatureCells

# Tenths, with the tails apart. A number on a cut belongs to the side nearer the median, so that a
# value which most rows share, such as 0, has a range to itself.
_LOWER_SHARES = (0.02, 0.1, 0.2, 0.3, 0.4, 0.5)
_UPPER_SHARES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.98)
CUTS = len(_LOWER_SHARES) + len(_UPPER_SHARES)
RANGES = CUTS + 1
# In steps of rounding. It keeps 0.3 from being rounded down to 0.29.
_ROUNDING_SLACK = 1e-4
_LARGEST = float(np.finfo(np.float32).max)


def bin_count(feature: Feature) -> int:
    return feature.slots if isinstance(feature, CategoryFeature) else RANGES + 2


def cuts_by_site(numbers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[site, cut], for sites whose numbers lie end to end. A site with none has cuts of 0."""
    ends = np.cumsum(sizes)
    starts = ends - sizes
    in_order = np.append(_single_precision(numbers), np.float32(0))
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        in_order[start:end].sort()  # NaN goes last.
    known_before = np.append(0, np.cumsum(~np.isnan(numbers)))
    known = (known_before[ends] - known_before[starts])[:, None]
    places = np.rint((known - 1) * np.array(_LOWER_SHARES + _UPPER_SHARES)).astype(np.intp)
    quantiles = in_order[np.where(known > 0, starts[:, None] + places, -1)]
    return _single_precision(_rounded_outward(quantiles.astype(np.float64)))


def ranges_of(numbers: np.ndarray, cuts: np.ndarray, sizes: np.ndarray | None = None) -> np.ndarray:
    """Each number's range. With `sizes`, the cuts are [site, cut], as `cuts_by_site` gives them."""
    numbers = _single_precision(numbers)
    ranges = np.zeros(len(numbers), np.int32)
    for position, cut in enumerate(cuts.T):
        by_row = cut if sizes is None else np.repeat(cut, sizes)
        ranges += numbers >= by_row if position < len(_LOWER_SHARES) else numbers > by_row
    return ranges


def number_bins(cells: FeatureCells, ranges: np.ndarray) -> np.ndarray:
    return np.where(cells.blank, RANGES + 1, np.where(cells.stranger, RANGES, ranges))


def range_names(cuts: np.ndarray, pattern: str) -> list[str]:
    edges = _written(cuts, pattern)
    names = [f"under {edges[0]}"]
    for position, (low, high) in enumerate(pairwise(edges), 1):
        if position < len(_LOWER_SHARES):
            names.append(f"{low} to under {high}")
        elif position > len(_LOWER_SHARES):
            names.append(f"over {low} to {high}")
        else:
            names.append(low if low == high else f"{low} to {high}")
    return [*names, f"over {edges[-1]}"]


def tails(cuts: np.ndarray, pattern: str) -> dict[str, slice]:
    """By name, the ranges that lie beyond each cut."""
    edges, lower = list(enumerate(_written(cuts, pattern), 1)), len(_LOWER_SHARES)
    below = {f"under {edge}": slice(end) for end, edge in edges[:lower]}
    return below | {f"over {edge}": slice(start, RANGES) for start, edge in edges[lower:]}


def _written(cuts: np.ndarray, pattern: str) -> list[str]:
    return [pattern.format(cut + 0.0) for cut in cuts.tolist()]  # Adding 0 turns -0 into 0.


def _single_precision(numbers: np.ndarray) -> np.ndarray:
    """So that a number lands in one range whether a file kept 7 of its digits or 16."""
    with np.errstate(under="ignore"):
        return np.asarray(numbers.clip(-_LARGEST, _LARGEST), np.float32)


def _rounded_outward(quantiles: np.ndarray) -> np.ndarray:
    """To two digits of the value, or of the span where that is less: no exact measurement."""
    span = quantiles[:, -1:] - quantiles[:, :1]
    scale = np.where(span > 0, np.minimum(np.abs(quantiles), span), np.abs(quantiles))
    step = 10.0 ** (np.floor(np.log10(np.where(scale > 0, scale, 1))) - 1)
    outward = np.where(np.arange(CUTS) < len(_LOWER_SHARES), -1, 1)
    rounded: np.ndarray = outward * np.ceil(outward * quantiles / step - _ROUNDING_SLACK) * step
    return rounded
