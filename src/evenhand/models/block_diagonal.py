"""Quick products with a sparse matrix that has some large, full blocks on its diagonal."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

_LEAST_DENSE = 400  # numbers in a block, from which a dense product of its own is quicker


class BlockDiagonal:
    def __init__(self, matrix: sparse.sparray, blocks: Iterable[tuple[slice, slice]]) -> None:
        """`blocks` are the rows and columns of those that may be full."""
        self._rest = sparse.csr_array(matrix, copy=True)
        self._dense = []
        for rows, columns in blocks:
            first, last = self._rest.indptr[[rows.start, rows.stop]]
            size = (rows.stop - rows.start) * (columns.stop - columns.start)
            if last - first >= max(_LEAST_DENSE, size / 4):
                self._dense.append((rows, columns, self._rest[rows, columns].toarray()))
                self._rest.data[first:last] = 0
        self._rest.eliminate_zeros()

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        """`other` may have any number of axes after its first."""
        if other.ndim > 2:
            return (self @ other.reshape(len(other), -1)).reshape(-1, *other.shape[1:])
        product: np.ndarray = self._rest @ other
        for rows, columns, block in self._dense:
            np.matmul(block, other[columns], out=product[rows])
        return product
