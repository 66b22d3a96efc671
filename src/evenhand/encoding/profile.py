"""What a site's training rows looked like, so that serving can tell when its input differs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.encoding.design import Design
from evenhand.encoding.features import CategoryFeature, Encoding, Feature
from evenhand.encoding.lacking import with_every_feature

# The share of numbers beyond each end of the usual range. Above zero, so that an outlier in
# training does not widen it.
TAIL = 0.01
# The same for sizes, which show a change of units. That moves them all, so the bulk is enough.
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
    missing = slots == feature.start + feature.slots - 1  # A feature's last slot is for these.
    if isinstance(feature, CategoryFeature):
        other_slot = feature.start + len(feature.categories)
        return FeatureCells(blank=missing, stranger=slots == other_slot, numbers=None)
    text = np.zeros(len(column), bool)
    text[missing] = feature.unreadable(column.filter(missing))
    return FeatureCells(blank=missing & ~text, stranger=text, numbers=feature.numbers(column))


def site_profiles(
    encoding: Encoding, table: pl.DataFrame, design: Design, rows_by_site: Sequence[np.ndarray]
) -> np.ndarray:
    """[site, field, feature], from each site's training rows in the table."""
    row_counts = np.array([len(rows) for rows in rows_by_site])
    site_count = len(row_counts)
    rows = np.concatenate(rows_by_site)
    site = np.repeat(np.arange(site_count), row_counts)
    shape = (site_count, len(encoding.features))
    profile = Profile._make(np.full(shape, np.nan) for _ in Profile._fields)

    blanks_in_row = np.zeros(len(rows), np.int32)
    table = with_every_feature(table, encoding)
    columns = zip(encoding.features, encoding.spans, encoding.columns(table), strict=True)
    for position, (feature, span, column) in enumerate(columns):
        cells = read_feature(feature, column.gather(rows), design.index[rows, span.start])
        # A feature that the site lacks has entries of 0, and is no blank.
        blanks_in_row += cells.blank & (design.value[rows, span.start] != 0)
        profile.blanks[:, position] = np.bincount(site, cells.blank, site_count)
        profile.strangers[:, position] = np.bincount(site, cells.stranger, site_count)
        if cells.numbers is not None:
            for field, values in _number_fields(cells.numbers, site).items():
                getattr(profile, field)[:, position] = values

    site_starts = np.cumsum(row_counts) - row_counts
    profile.rows[:] = row_counts[:, None]
    profile.most_blanks[:] = np.maximum.reduceat(blanks_in_row, site_starts)[:, None]
    profile.strangers_anywhere[:] = profile.strangers.sum(axis=0)
    return np.stack(profile, axis=1)


def _number_fields(numbers: np.ndarray, site: np.ndarray) -> dict[str, np.ndarray]:
    """The fields of a profile from `numbers` on, for one feature, with an entry for each site."""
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
    fields = {column.name: column.cast(pl.Float64).to_numpy() for column in by_site.drop("site")}
    span = fields["high"] - fields["low"]
    for field in ("lowest", "low", "small", "median_size"):
        fields[field] = _rounded_down(fields[field], span)
    for field in ("high", "highest", "large"):
        fields[field] = -_rounded_down(-fields[field], span)
    return fields


def _rounded_down(values: np.ndarray, span: np.ndarray) -> np.ndarray:
    """To two digits of the value, or of the span where that is less, as it is with years."""
    scale = np.where(span > 0, np.minimum(np.abs(values), span), np.abs(values))
    with np.errstate(all="ignore"):
        step = 10.0 ** (np.floor(np.log10(scale)) - 1)
        # The minimum undoes any rounding error that would cross the value itself.
        rounded: np.ndarray = np.fmin(np.floor(values / step) * step, values)
    return rounded
