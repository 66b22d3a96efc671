"""What a site's training rows looked like, so that serving can tell when its input differs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.encoding.design import Design
from evenhand.encoding.features import CategoryFeature, Encoding, Feature

TAIL = 0.01
SIZE_TAIL = 0.1


class Profile(NamedTuple):
    """Each field is [site, feature]. What is not known, or does not apply, is NaN."""

    rows: np.ndarray
    most_blanks: np.ndarray  # in any one row
    blanks: np.ndarray
    # Cells that the encoding cannot place: text among numbers, or a category with no weight.
    strangers: np.ndarray
    strangers_anywhere: np.ndarray  # over all the sites that trained together
    # The rest is of numbers, and is rounded outward, so that a run holds no exact measurement.
    numbers: np.ndarray
    lowest: np.ndarray
    low: np.ndarray  # TAIL of the numbers lie below it, and as many above `high`
    high: np.ndarray
    highest: np.ndarray
    # Sizes are absolute values, without the zeros, which are the same in every unit.
    sizes: np.ndarray
    small: np.ndarray  # SIZE_TAIL of the sizes lie below it, and as many above `large`
    median_size: np.ndarray
    large: np.ndarray

    @classmethod
    def of_sites(cls, profiles: Sequence[np.ndarray]) -> "Profile":
        """From each site's [field, feature] array, which is how a run stores it."""
        return cls(*np.stack(profiles, axis=1))


class FeatureCells(NamedTuple):
    """One feature's cells, as the model takes them."""

    blank: np.ndarray
    stranger: np.ndarray
    numbers: np.ndarray | None  # NaN where there is none


def read_feature(feature: Feature, column: pl.Series, slots: np.ndarray) -> FeatureCells:
    """`slots` is the first of the feature's columns in the design."""
    missing = slots == feature.start + feature.slots - 1
    if isinstance(feature, CategoryFeature):
        return FeatureCells(missing, slots == feature.start + len(feature.categories), None)
    text = np.zeros(len(column), bool)
    text[missing] = feature.unreadable(column.filter(missing))
    return FeatureCells(missing & ~text, text, feature.numbers(column))


def site_profiles(
    encoding: Encoding, table: pl.DataFrame, design: Design, rows_by_site: Sequence[np.ndarray]
) -> np.ndarray:
    """[site, field, feature], from each site's training rows in the table."""
    sizes = [len(rows) for rows in rows_by_site]
    rows, site = np.concatenate(rows_by_site), np.repeat(np.arange(len(sizes)), sizes)
    profile = Profile(*np.full((len(Profile._fields), len(sizes), len(encoding.features)), np.nan))
    blanks_in_row = np.zeros(len(rows), np.int32)
    columns = zip(encoding.features, encoding.spans, encoding.columns(table), strict=True)
    for at, (feature, span, column) in enumerate(columns):
        read = read_feature(feature, column.gather(rows), design.index[rows, span.start])
        blanks_in_row += read.blank
        profile.blanks[:, at] = np.bincount(site, read.blank, len(sizes))
        profile.strangers[:, at] = np.bincount(site, read.stranger, len(sizes))
        if read.numbers is not None:
            for field, values in _spread(read.numbers, site).items():
                getattr(profile, field)[:, at] = values
    profile.rows[:] = np.array(sizes)[:, None]
    profile.most_blanks[:] = np.maximum.reduceat(blanks_in_row, np.cumsum(sizes) - sizes)[:, None]
    profile.strangers_anywhere[:] = profile.strangers.sum(axis=0)
    return np.stack(profile, axis=1)


def _spread(numbers: np.ndarray, site: np.ndarray) -> dict[str, np.ndarray]:
    number, size = pl.col("number"), pl.col("size")
    by_site = (
        pl.DataFrame({"site": site, "number": numbers}, nan_to_null=True)
        .with_columns(size=pl.when(number != 0).then(number.abs()))
        .group_by("site", maintain_order=True)
        .agg(
            numbers=number.count(),
            lowest=number.min(),
            low=number.quantile(TAIL, "lower"),
            high=number.quantile(1 - TAIL, "higher"),
            highest=number.max(),
            sizes=size.count(),
            small=size.quantile(SIZE_TAIL, "lower"),
            median_size=size.median(),
            large=size.quantile(1 - SIZE_TAIL, "higher"),
        )
    )
    found = {one.name: one.cast(pl.Float64).to_numpy() for one in by_site.drop("site")}
    span = found["high"] - found["low"]
    for field in ("lowest", "low", "small", "median_size"):
        found[field] = _rounded_down(found[field], span)
    for field in ("high", "highest", "large"):
        found[field] = -_rounded_down(-found[field], span)
    return found


def _rounded_down(values: np.ndarray, span: np.ndarray) -> np.ndarray:
    """To two digits of the value, or of the span where that is less, as it is with years."""
    scale = np.where(span > 0, np.minimum(np.abs(values), span), np.abs(values))
    with np.errstate(all="ignore"):
        step = 10.0 ** (np.floor(np.log10(scale)) - 1)
        # The last term undoes any rounding error that would cross the value itself.
        return np.fmin(np.floor(values / step) * step, values)
