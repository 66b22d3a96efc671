"""The weights of simulated samples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# Draws so many weights, with a mean of 1.
Spread = Callable[[np.random.Generator, int], np.ndarray]


def lognormal(sigma: float) -> Spread:
    return lambda rng, count: rng.lognormal(-(sigma**2) / 2, sigma, count)


def pareto(shape: float) -> Spread:
    return lambda rng, count: (1 + rng.pareto(shape, count)) * (shape - 1) / shape


def rarely(share: float, weight: float) -> Spread:
    mean = 1 - share + share * weight
    return lambda rng, count: np.where(rng.random(count) < share, weight, 1) / mean


@dataclass(frozen=True)
class Weights:
    """Each pair is for the units that are not selected, then for those that are."""

    spreads: tuple[Spread, Spread]
    means: tuple[float, float] = (1, 1)
    of_last_group: float = 1  # a factor, as where a survey draws more of a small group

    def draw(
        self, rng: np.random.Generator, selected: np.ndarray, in_last: np.ndarray
    ) -> np.ndarray:
        by_decision = np.array([spread(rng, len(selected)) for spread in self.spreads]).T
        weight = (by_decision * self.means)[np.arange(len(selected)), selected]
        return weight * np.where(in_last, self.of_last_group, 1)
