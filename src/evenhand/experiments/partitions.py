"""Ways to deal one data set out to simulated sites.

Each takes training and test rows, and returns them with a `site` column, ready for
`site_column = "site"`. A site's test rows follow the same distribution as its training rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.errors import EvenhandError

SITE = "site"


class Split(NamedTuple):
    train: pl.DataFrame
    test: pl.DataFrame


def hold_out(frame: pl.DataFrame, share: float, *, seed: int = 0) -> Split:
    """Holds out a random `share` of the rows."""
    _require(0 < share < 1, f"share must be between 0 and 1, not {share}.")
    order = np.random.default_rng(seed).permutation(frame.height)
    held = round(share * frame.height)
    return Split(frame[order[held:]], frame[order[:held]])


def site_names(count: int) -> list[str]:
    """site-1, site-2 and so on, padded so that they sort in that order."""
    _require(count >= 1, f"A partition needs at least one site, not {count}.")
    return [f"site-{number:0{len(str(count))}}" for number in range(1, count + 1)]


def by_attribute(
    split: Split, attribute: str | pl.Expr, *, sites_per_value: int = 1, seed: int = 0
) -> Split:
    """Gives each value of a column or expression its own sites, which share its rows evenly.

    Sites are numbered in the sorted order of the values.
    """
    values, codes = _codes(split, attribute)
    names = site_names(values * sites_per_value)
    shares = np.repeat(np.eye(values), sites_per_value, axis=0)
    return _deal(split, codes, shares, names, np.random.default_rng(seed))


def dirichlet(split: Split, column: str, *, sites: int, alpha: float, seed: int = 0) -> Split:
    """Skews each site's mix of a column's values by a draw from Dir(αp), as FairFed does.

    p is the mix in all the training rows. Each value's rows are shared out in proportion to the
    sites' draws, so every row goes to exactly one site. A small α gives nearly pure sites.
    """
    names = site_names(sites)
    _require(alpha > 0, f"alpha must be above 0, not {alpha}.")
    rng = np.random.default_rng(seed)
    values, codes = _codes(split, column)
    mix = np.bincount(codes[0], minlength=values) / split.train.height
    # At a small α every site's share of a value can underflow to 0; its rows still need a home.
    shares = np.maximum(rng.dirichlet(alpha * mix, size=sites), np.finfo(float).tiny)
    return _deal(split, codes, shares, names, rng)


def beta(
    split: Split,
    label: str,
    *,
    sites: int,
    rho: float,
    rows: tuple[int, int] = (100, 4_000),
    seed: int = 0,
) -> Split:
    """Skews each site's share of a two-valued label by a draw from Beta(ρ, ρ).

    A site's training size is uniform within `rows`, and its test size keeps the split's ratio.
    Sites draw independently, so they can share rows.
    """
    names = site_names(sites)
    _require(rho > 0, f"rho must be above 0, not {rho}.")
    rng = np.random.default_rng(seed)
    values, codes = _codes(split, label)
    _require(
        values == 2 and all(len(np.unique(side)) == 2 for side in codes),
        f"Column {label!r} must hold the same two values in the training and the test rows.",
    )
    first_shares = rng.beta(rho, rho, size=sites)
    sides = []
    for frame, side, sizes in zip(split, codes, _sizes(split, sites, rows, rng), strict=True):
        pools = [np.flatnonzero(side == value) for value in (0, 1)]
        picks = [
            np.append(_draw(pools[0], first, rng), _draw(pools[1], size - first, rng))
            for size, first in zip(sizes, np.rint(first_shares * sizes).astype(int), strict=True)
        ]
        sides.append(_gather(frame, picks, names))
    return Split(*sides)


def resample(split: Split, *, sites: int, rows: tuple[int, int], seed: int = 0) -> Split:
    """Gives each site a sample with replacement, sized as in `beta`. Sites differ only by luck."""
    names = site_names(sites)
    rng = np.random.default_rng(seed)
    return Split(
        *(
            _gather(frame, [rng.integers(frame.height, size=(n,)) for n in sizes], names)
            for frame, sizes in zip(split, _sizes(split, sites, rows, rng), strict=True)
        )
    )


def _codes(split: Split, attribute: str | pl.Expr) -> tuple[int, list[np.ndarray]]:
    """The number of distinct values, and each row's value as its rank among them."""
    try:
        column = pl.concat([frame.select(attribute).to_series() for frame in split])
    except pl.exceptions.ColumnNotFoundError:
        raise EvenhandError(
            f"Cannot partition by {attribute}: the columns are {', '.join(split.train.columns)}."
        ) from None
    _require(not column.has_nulls(), f"Column {column.name!r} has missing values. Fill them first.")
    values, codes = np.unique(column.to_numpy(), return_inverse=True)
    return len(values), np.split(codes, [split.train.height])


def _deal(
    split: Split,
    codes: Sequence[np.ndarray],
    shares: np.ndarray,
    names: Sequence[str],
    rng: np.random.Generator,
) -> Split:
    """Shares out each value's rows in proportion to its column of `shares` (sites by values)."""
    sides = []
    for frame, side in zip(split, codes, strict=True):
        pieces = []
        for value, weights in enumerate(shares.T):
            pool = rng.permutation(np.flatnonzero(side == value))
            ends = np.rint(np.cumsum(weights / weights.sum()) * len(pool)).astype(int)
            pieces.append(np.split(pool, ends[:-1]))
        picks = [np.sort(np.concatenate(site)) for site in zip(*pieces, strict=True)]
        sides.append(_gather(frame, picks, names))
    return Split(*sides)


def _sizes(
    split: Split, sites: int, rows: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    _require(1 <= rows[0] <= rows[1], f"rows must be (fewest, most) and above 0, not {rows}.")
    train = rng.integers(rows[0], rows[1], size=sites, endpoint=True)
    return train, np.ceil(train * split.test.height / split.train.height).astype(int)


def _draw(pool: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(pool, count, replace=count > len(pool))


def _gather(frame: pl.DataFrame, picks: Sequence[np.ndarray], names: Sequence[str]) -> pl.DataFrame:
    _require(SITE not in frame.columns, f"The rows already have a {SITE!r} column. Rename it.")
    site = pl.Series(SITE, names).gather(np.repeat(np.arange(len(names)), [len(p) for p in picks]))
    return frame[np.concatenate(picks)].with_columns(site)


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise EvenhandError(message)
