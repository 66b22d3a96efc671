"""Ways to deal one data set out to simulated sites. Each adds the column `site`.

A site's test rows follow the same distribution as its training rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.errors import EvenhandError

SITE = "site"


class Split(NamedTuple):
    """Two Polars frames.

    Attributes:
        train: The training rows.
        test: The held-out rows.
    """

    train: pl.DataFrame
    test: pl.DataFrame


class _Coded(NamedTuple):
    """Each row's value in one column, as its rank among the distinct values."""

    values: int  # how many are distinct
    train: np.ndarray
    test: np.ndarray


def hold_out(frame: pl.DataFrame, share: float, *, seed: int = 0) -> Split:
    """Splits a frame at random.

    Args:
        frame: All the rows.
        share: The share to hold out.
        seed: The random seed.
    """
    _require(0 < share < 1, f"share must be between 0 and 1, not {share}.")
    order = np.random.default_rng(seed).permutation(frame.height)
    held_out = round(share * frame.height)
    return Split(frame[order[held_out:]], frame[order[:held_out]])


def site_names(count: int) -> list[str]:
    """site-1, site-2 and so on, padded to sort in order.

    Args:
        count: The number of sites.
    """
    _require(count >= 1, f"A partition needs at least one site, not {count}.")
    digits = len(str(count))
    return [f"site-{number:0{digits}}" for number in range(1, count + 1)]


def by_attribute(
    split: Split, attribute: str | pl.Expr, *, sites_per_value: int = 1, seed: int = 0
) -> Split:
    """Gives each value its own sites, numbered in the values' sorted order.

    Args:
        split: The rows.
        attribute: A column or a Polars expression.
        sites_per_value: How many sites share a value's rows evenly.
        seed: The random seed.
    """
    coded = _coded(split, attribute)
    names = site_names(coded.values * sites_per_value)
    shares = np.repeat(np.eye(coded.values), sites_per_value, axis=0)
    return _deal(split, coded, shares, names, np.random.default_rng(seed))


def dirichlet(split: Split, column: str, *, sites: int, alpha: float, seed: int = 0) -> Split:
    """Skews each site's mix of values by a draw from Dir(αp), where p is the overall mix.

    This is FairFed's partition. Each value's rows are shared out in proportion to the sites' draws,
    so every row goes to exactly one site.

    Args:
        split: The rows.
        column: Whose values to skew.
        sites: The number of sites.
        alpha: A small α gives nearly pure sites.
        seed: The random seed.
    """
    names = site_names(sites)
    _require(alpha > 0, f"alpha must be above 0, not {alpha}.")
    rng = np.random.default_rng(seed)
    coded = _coded(split, column)
    mix = np.bincount(coded.train, minlength=coded.values) / split.train.height
    # At a small α every site's share of a value can underflow to 0; its rows still need a home.
    shares = np.maximum(rng.dirichlet(alpha * mix, size=sites), np.finfo(float).tiny)
    return _deal(split, coded, shares, names, rng)


def beta(
    split: Split,
    label: str,
    *,
    sites: int,
    rho: float,
    rows: tuple[int, int] = (100, 4_000),
    seed: int = 0,
) -> Split:
    """Skews each site's mix of labels by a draw from Beta(ρ, ρ). Sites can share rows.

    A site's test size keeps the split's ratio to its training size.

    Args:
        split: The rows.
        label: A column of two values.
        sites: The number of sites.
        rho: A small ρ gives nearly pure sites.
        rows: A site's training size is uniform between these two.
        seed: The random seed.
    """
    names = site_names(sites)
    _require(rho > 0, f"rho must be above 0, not {rho}.")
    rng = np.random.default_rng(seed)
    coded = _coded(split, label)
    _require(
        coded.values == len(np.unique(coded.train)) == len(np.unique(coded.test)) == 2,
        f"Column {label!r} must hold the same two values in the training and the test rows.",
    )
    shares_of_first = rng.beta(rho, rho, size=sites)
    train_sizes, test_sizes = _site_sizes(split, sites, rows, rng)

    def sampled(frame: pl.DataFrame, codes: np.ndarray, sizes: np.ndarray) -> pl.DataFrame:
        first, second = np.flatnonzero(codes == 0), np.flatnonzero(codes == 1)
        counts_of_first = np.rint(shares_of_first * sizes).astype(int)
        rows_by_site = [
            np.append(_draw(first, count, rng), _draw(second, size - count, rng))
            for size, count in zip(sizes, counts_of_first, strict=True)
        ]
        return _with_sites(frame, rows_by_site, names)

    return Split(
        sampled(split.train, coded.train, train_sizes), sampled(split.test, coded.test, test_sizes)
    )


def resample(split: Split, *, sites: int, rows: tuple[int, int], seed: int = 0) -> Split:
    """Gives each site a sample with replacement, so that sites differ only by chance.

    Args:
        split: The rows.
        sites: The number of sites.
        rows: A site's training size is uniform between these two.
        seed: The random seed.
    """
    names = site_names(sites)
    rng = np.random.default_rng(seed)
    train_sizes, test_sizes = _site_sizes(split, sites, rows, rng)

    def sampled(frame: pl.DataFrame, sizes: np.ndarray) -> pl.DataFrame:
        rows_by_site = [rng.integers(frame.height, size=(size,)) for size in sizes]
        return _with_sites(frame, rows_by_site, names)

    return Split(sampled(split.train, train_sizes), sampled(split.test, test_sizes))


def _coded(split: Split, attribute: str | pl.Expr) -> _Coded:
    try:
        column = pl.concat([frame.select(attribute).to_series() for frame in split])
    except pl.exceptions.ColumnNotFoundError:
        raise EvenhandError(
            f"Cannot partition by {attribute}: the columns are {', '.join(split.train.columns)}."
        ) from None
    _require(not column.has_nulls(), f"Column {column.name!r} has missing values. Fill them first.")
    values, codes = np.unique(column.to_numpy(), return_inverse=True)
    return _Coded(len(values), codes[: split.train.height], codes[split.train.height :])


def _deal(
    split: Split, coded: _Coded, shares: np.ndarray, names: Sequence[str], rng: np.random.Generator
) -> Split:
    """Shares out each value's rows in proportion to `shares`, which is [site, value]."""

    def dealt(frame: pl.DataFrame, codes: np.ndarray) -> pl.DataFrame:
        pieces_by_site: list[list[np.ndarray]] = [[] for _ in names]
        for value, of_value in enumerate(shares.T):
            shuffled = rng.permutation(np.flatnonzero(codes == value))
            ends = np.rint(np.cumsum(of_value / of_value.sum()) * len(shuffled)).astype(int)
            for site, piece in enumerate(np.split(shuffled, ends[:-1])):
                pieces_by_site[site].append(piece)
        rows_by_site = [np.sort(np.concatenate(pieces)) for pieces in pieces_by_site]
        return _with_sites(frame, rows_by_site, names)

    return Split(dealt(split.train, coded.train), dealt(split.test, coded.test))


def _site_sizes(
    split: Split, sites: int, rows: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """How many training rows each site gets, and how many test rows."""
    fewest, most = rows
    _require(1 <= fewest <= most, f"rows must be (fewest, most) and above 0, not {rows}.")
    train = rng.integers(fewest, most, size=sites, endpoint=True)
    return train, np.ceil(train * split.test.height / split.train.height).astype(int)


def _draw(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Without replacement, unless there are too few."""
    return rng.choice(rows, count, replace=count > len(rows))


def _with_sites(
    frame: pl.DataFrame, rows_by_site: Sequence[np.ndarray], names: Sequence[str]
) -> pl.DataFrame:
    _require(SITE not in frame.columns, f"The rows already have a {SITE!r} column. Rename it.")
    site_of_row = np.repeat(np.arange(len(names)), [len(rows) for rows in rows_by_site])
    site = pl.Series(SITE, names).gather(site_of_row)
    return frame[np.concatenate(rows_by_site)].with_columns(site)


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise EvenhandError(message)
