"""Fixed-point numbers wide enough for any sum that a method takes.

A number is an integer modulo 2**256 with 96 bits after the point, held as eight 32-bit limbs, the
lowest first. Sums of these are exact, so masks cancel to the last bit.
"""

from collections.abc import Iterable

import numpy as np

LIMBS = 8
_FRACTION_LIMBS = 3
_LIMB_BITS = 32
_BASE = 1 << _LIMB_BITS
# Of the 160 bits before the point, this leaves room for the sum of 2**18 sites below the sign bit.
_RANGE_BITS = 140
LARGEST = 2.0**_RANGE_BITS
PRECISION = 2.0 ** (-_LIMB_BITS * _FRACTION_LIMBS)


class OutOfRange(ValueError):
    """A value that fixed point cannot hold. It is never clipped."""


def to_fixed(values: np.ndarray) -> np.ndarray:
    """uint32[size, LIMBS] of an int64 or float64 array, flattened."""
    values = values.ravel()
    limbs = np.zeros((values.size, LIMBS), np.int64)
    if values.dtype == np.int64:
        limbs[:, _FRACTION_LIMBS] = values & (_BASE - 1)
        limbs[:, _FRACTION_LIMBS + 1] = values >> _LIMB_BITS
        return _carry(limbs)
    if not (np.abs(values) < LARGEST).all():
        raise OutOfRange(f"a value is not finite, or is beyond {LARGEST:.0e}")
    rest = np.rint(np.abs(values) / PRECISION)
    for limb in range(LIMBS):
        rest, limbs[:, limb] = np.divmod(rest, float(_BASE))
    return _carry(np.where(values[:, None] < 0, -limbs, limbs))


def from_fixed(limbs: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The int64 or float64 values of fixed-point numbers."""
    if dtype == np.int64:
        whole = np.ascontiguousarray(limbs[:, _FRACTION_LIMBS : _FRACTION_LIMBS + 2])
        values = whole.view("<i8")[:, 0]
        if not np.array_equal(to_fixed(values), limbs):
            raise OutOfRange("a sum of integers does not fit 64 bits")
        return values
    negative = limbs[:, -1] >= _BASE // 2  # two's complement
    magnitude = np.where(negative[:, None], _carry(-limbs.astype(np.int64)), limbs)
    values = np.zeros(len(limbs))
    for limb in reversed(range(LIMBS)):
        values = values * _BASE + magnitude[:, limb]
    return np.where(negative, -values, values) * PRECISION


def add(
    first: np.ndarray, plus: Iterable[np.ndarray] = (), minus: Iterable[np.ndarray] = ()
) -> np.ndarray:
    """`first` plus some numbers and minus others, modulo 2**256."""
    total = first.astype(np.int64)
    for numbers in plus:
        total += numbers
    for numbers in minus:
        total -= numbers
    return _carry(total)


def _carry(limbs: np.ndarray) -> np.ndarray:
    """Moves what overflows each int64 limb into the next. What overflows the last is dropped."""
    for limb in range(LIMBS - 1):
        limbs[:, limb + 1] += limbs[:, limb] >> _LIMB_BITS
    return limbs.astype("<u4")
