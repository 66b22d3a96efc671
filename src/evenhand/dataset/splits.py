"""Choosing one site's held-out rows. A unit's rows always stay on one side."""

import hashlib

import numpy as np

from evenhand.config.names import name_key

# Of a site's training rows. Reserving more tightens the guarantee, and leaves less to train on.
RESERVED_SHARE = 0.5


def site_generator(seed: int, name: str) -> np.random.Generator:
    """Randomness that depends on nothing but the seed and the site's name."""
    digest = hashlib.sha256(f"split {seed} {name_key(name)}".encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16]))


def random_rows(
    share: float, classes: np.ndarray, unit: np.ndarray | None, generator: np.random.Generator
) -> np.ndarray:
    """Marks a share of the rows: whole units, or else that share of each of the rows' classes."""
    if unit is not None:
        unit_ranks = generator.permutation(unit.max() + 1)
        return _highest(share, unit_ranks[unit])
    size = len(classes)
    chosen = np.zeros(size, bool)
    if size < 2:
        return chosen
    count = min(max(round(share * size), 1), size - 1)  # Neither side is left empty.
    # Systematic sampling: shuffle within each class, then take even steps from a random start.
    order = np.lexsort((generator.random(size), classes))
    steps = (np.arange(count) + generator.random()) * size / count
    chosen[order[steps.astype(int)]] = True
    return chosen


def tossed_rows(
    share: float, size: int, unit: np.ndarray | None, generator: np.random.Generator
) -> np.ndarray:
    """Marks each row, or unit, by a toss of its own, so that none has a say in another's side."""
    tosses = generator.random(size if unit is None else unit.max(initial=0) + 1) < share
    return tosses if unit is None else tosses[unit]


def reserved_rows(size: int, unit: np.ndarray | None, generator: np.random.Generator) -> np.ndarray:
    """Marks the half of the training rows that a guarantee sets aside, whatever their labels."""
    return random_rows(RESERVED_SHARE, np.zeros(size), unit, generator)


def latest_rows(share: float, time: np.ndarray, unit: np.ndarray | None) -> np.ndarray:
    """Marks the latest rows. A unit goes by its last row, so no training row is after the cut."""
    if unit is not None:
        last_time = np.full(unit.max() + 1, -np.inf)
        np.maximum.at(last_time, unit, time)
        time = last_time[unit]
    return _highest(share, time)


def unit_codes(codes: np.ndarray) -> np.ndarray:
    """Numbers units by their first row. A row with no unit, coded -1, is a unit of its own."""
    distinct_codes = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
    _, first_rows, unit = np.unique(distinct_codes, return_index=True, return_inverse=True)
    rank_by_first_row = np.argsort(np.argsort(first_rows))
    return rank_by_first_row[unit]


def _highest(share: float, rank: np.ndarray) -> np.ndarray:
    """Marks the rows of highest rank, as near the share as ties allow, and no row if all tie."""
    levels, counts = np.unique(rank, return_counts=True)
    if len(levels) < 2:
        return np.zeros(len(rank), bool)
    rows_above_level = len(rank) - np.cumsum(counts)[:-1]
    cut = levels[np.abs(rows_above_level - share * len(rank)).argmin()]
    is_above: np.ndarray = rank > cut
    return is_above
