"""The sum that takes most of pretraining's time: Xᵀ W X among the core slots."""

import numpy as np
from scipy import sparse

from evenhand.encoding.design import Design

_ROWS_AT_ONCE = 4096  # keeps the work in the processor's cache


def among_core(
    matrix: sparse.csr_array,
    core: np.ndarray,
    rows: np.ndarray,
    weight: np.ndarray,
    site: np.ndarray,
) -> np.ndarray:
    """Less what the sites' own intercepts, whose prior is N(0, 1), take of it.

    `matrix` is from `as_matrix`. `weight` and `site` are those of `rows`, which ascend.
    """
    design = Design(*(part.reshape(matrix.shape[0], -1) for part in (matrix.indices, matrix.data)))
    is_core = np.isin(np.arange(matrix.shape[1]), core)
    place = np.maximum(is_core.cumsum() - 1, 0)
    of_intercepts = np.bincount(site, weight).astype(float) + 1
    half, by_site = np.zeros((len(core), len(core))), np.zeros((len(of_intercepts), len(core)))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        index, value = design.take(rows[some])
        value *= is_core.take(index)
        used = value.any(axis=0)
        index, value = place.take(index.T[used]), np.ascontiguousarray(value.T[used])
        weighted = value * weight[some]
        _add(by_site, site[some], index, weighted)
        # An entry is multiplied only with those from it on, as the result is symmetric.
        for entry in range(len(index)):
            products = weighted[entry] * value[entry:]
            products[0] /= 2  # with itself, which both halves count
            _add(half, index[entry], index[entry:], products)
    taken = by_site / np.sqrt(of_intercepts)[:, None]
    whole: np.ndarray = half + half.T - taken.T @ taken
    return whole


def _add(table: np.ndarray, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
    """`np.add.at`, but quick where the rows are in a narrow band, as are those of one term."""
    first = rows.min()
    band = table[first : rows.max() + 1]
    places = (rows - first) * table.shape[1] + columns
    band += np.bincount(places.ravel(), values.ravel(), band.size).reshape(band.shape)
