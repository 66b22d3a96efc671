"""Noise for differential privacy, and what it is worth. This is the only code that knows OpenDP.

OpenDP samples whole numbers exactly, from the operating system's randomness. It takes no seed.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from evenhand.errors import EvenhandError

# Sums are whole numbers, in steps so fine that one person can move a sum by this many, in length.
PERSON = 2**16


@cache
def opendp() -> Any:
    try:
        import opendp.prelude as dp
    except ImportError:
        raise EvenhandError(
            "Noise for privacy needs Evenhand's `privacy` extra. In its source folder, run: "
            'pip install ".[privacy]"'
        ) from None
    dp.enable_features("contrib")
    return dp


def with_gaussian(values: np.ndarray, deviation: float) -> np.ndarray:
    """Adds discrete Gaussian noise (Canonne, Kamath and Steinke, 2020) to an int64 vector."""
    return np.array(_gaussian(deviation)(np.array(values, np.int64)), np.int64)


def with_laplace(counts: np.ndarray, epsilon: float) -> np.ndarray:
    """Adds discrete Laplace noise, P(k) ∝ exp(−ε · |k|)."""
    dp = opendp()
    mechanism = dp.m.make_laplace(_vectors(), dp.l1_distance(T="i64"), scale=1 / epsilon)
    return np.array(mechanism(counts.astype(np.int64).ravel()), np.int64).reshape(counts.shape)


@lru_cache(maxsize=64)
def epsilon_of(deviations: tuple[float, ...], delta: float) -> float:
    """Of sums with this much Gaussian noise each, composed under zero-concentrated DP."""
    dp, mechanisms = opendp(), [*map(_gaussian, deviations)]
    if not mechanisms:
        return 0.0
    together = dp.c.make_zCDP_to_approxDP(dp.c.make_composition(mechanisms))
    return float(together.map(float(PERSON)).epsilon(delta))


@cache
def deviation_for(epsilon: float, delta: float) -> float:
    """The noise of a single sum that spends the whole budget, with a hair to spare for rounding."""
    least = opendp().binary_search(
        lambda deviation: epsilon_of((deviation,), delta) <= epsilon,
        bounds=(PERSON / 100, PERSON * 1e6),
    )
    return float(least) * (1 + 1e-9)


def _gaussian(deviation: float) -> Any:
    dp = opendp()
    return dp.m.make_gaussian(_vectors(), dp.l2_distance(T="f64"), scale=float(deviation))


def _vectors() -> Any:
    dp = opendp()
    return dp.vector_domain(dp.atom_domain(T="i64"))
