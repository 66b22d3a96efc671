"""Choosing one site's held-out rows. A unit's rows always stay on one side."""

import hashlib

import numpy as np

from evenhand.config.names import name_key


def site_generator(seed: int, name: str) -> np.random.Generator:
    """Randomness that depends on nothing but the seed and the site's name."""
    digest = hashlib.sha256(f"split {seed} {name_key(name)}".encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16]))


def random_rows(
    share: float, strata: np.ndarray, unit: np.ndarray | None, generator: np.random.Generator
) -> np.ndarray:
    """Marks a share of the rows: whole units, or else rows spread evenly over the strata."""
    size = len(strata)
    if unit is not None:
        return _highest(share, generator.permutation(unit.max() + 1)[unit])
    chosen = np.zeros(size, bool)
    if size > 1:
        count = min(max(round(share * size), 1), size - 1)
        order = np.lexsort((generator.random(size), strata))
        chosen[order[((np.arange(count) + generator.random()) * size / count).astype(int)]] = True
    return chosen


def reserved_rows(size: int, unit: np.ndarray | None, generator: np.random.Generator) -> np.ndarray:
    """Marks the half of the training rows that a guarantee sets aside, whatever their labels."""
    return random_rows(0.5, np.zeros(size), unit, generator)


def latest_rows(share: float, time: np.ndarray, unit: np.ndarray | None) -> np.ndarray:
    """Marks the latest rows. A unit goes by its last row, so no training row is after the cut."""
    if unit is not None:
        last = np.full(unit.max() + 1, -np.inf)
        np.maximum.at(last, unit, time)
        time = last[unit]
    return _highest(share, time)


def unit_codes(codes: np.ndarray) -> np.ndarray:
    """Numbers units by their first row. A row with no unit, coded -1, is a unit of its own."""
    alone = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
    _, first, inverse = np.unique(alone, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def _highest(share: float, rank: np.ndarray) -> np.ndarray:
    """The rows of highest rank, as near the share as ties allow. None if all rows tie."""
    levels, counts = np.unique(rank, return_counts=True)
    if len(levels) < 2:
        return np.zeros(len(rank), bool)
    above = len(rank) - np.cumsum(counts)[:-1]
    return rank > levels[np.abs(above - share * len(rank)).argmin()]
