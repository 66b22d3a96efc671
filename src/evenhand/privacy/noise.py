"""Noise for differential privacy."""

import numpy as np


def two_sided_geometric(
    random: np.random.Generator, epsilon: float, shape: tuple[int, ...]
) -> np.ndarray:
    """The discrete Laplace distribution, P(k) ∝ exp(−ε · |k|), as a difference of two draws."""
    first, second = random.geometric(-np.expm1(-epsilon), (2, *shape))
    noise: np.ndarray = first - second
    return noise
