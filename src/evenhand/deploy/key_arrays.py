"""Keys and shares as arrays of bytes, since a message has no field for `bytes`.

The readers raise ValueError on an array of the wrong type or shape.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from evenhand.privacy.secure_sum import KEY_BYTES


def as_array(content: bytes) -> np.ndarray:
    return np.frombuffer(content, np.uint8)


def as_rows(rows: Iterable[bytes]) -> np.ndarray:
    return np.stack([as_array(row) for row in rows])


def read_key(array: np.ndarray) -> bytes:
    _check_shape(array, (KEY_BYTES,))
    return array.tobytes()


def read_rows(sites: Sequence[str], rows: np.ndarray, width: int) -> dict[str, bytes]:
    """One row of `width` bytes for each site."""
    _check_shape(rows, (len(sites), width))
    return {site: row.tobytes() for site, row in zip(sites, rows, strict=True)}


def _check_shape(array: np.ndarray, shape: tuple[int, ...]) -> None:
    if array.dtype != np.uint8 or array.shape != shape:
        raise ValueError("wrong shape")
