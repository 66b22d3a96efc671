"""What a run keeps of a site's rows, to compare new ones with: counts in bins, and a few sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evenhand.encoding.features import CategoryFeature, Encoding
from evenhand.monitoring.bins import RANGES, bin_count

_PREFIX = "reference_"
CALIBRATION_SUMS = 9  # for each scored outcome


class Counts(NamedTuple):
    """Each field has an entry for each bin, on its last axis. A row counts by its weight."""

    rows: np.ndarray
    # The sum, over a bin's rows, of how many rows their unit has. With no units it is `rows`.
    unit_rows: np.ndarray

    @property
    def design_effect(self) -> np.ndarray:
        """Kish's: how many rows are worth one independent row, if a unit's rows are all alike."""
        rows = np.maximum(self.rows.sum(axis=-1), 1)
        return np.asarray(np.maximum(self.unit_rows.sum(axis=-1) / rows, 1))


def unit_products(unit: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """What each row adds to `Counts.unit_rows`: its weight times that of its whole unit."""
    of_unit: np.ndarray = np.bincount(unit, weight)[unit]
    return of_unit if weight is None else weight * of_unit


class ScoreReference(NamedTuple):
    """What is kept of one scored outcome."""

    counts: Counts
    cuts: np.ndarray
    intercept_sums: np.ndarray
    slope_sums: np.ndarray
    slope_centre: float


@dataclass(frozen=True)
class Reference:
    """One site's. Columns are counted on its training rows, and scores on its held-out rows."""

    encoding: Encoding  # the federation's
    # The bins of each feature, end to end, and then the ranges of each score's log-odds.
    rows: np.ndarray
    more_unit_rows: np.ndarray | None  # `unit_rows` less `rows`, where the two differ
    cuts: np.ndarray  # [each numeric feature and then each score, cut]
    # By sensitive column and the group's key, `Counts`. The key "" holds the rows in no group.
    groups: dict[str, dict[str, list[float]]]
    # For each score, end to end: the sums of `residual_terms` for the intercept and for the slope,
    # and the slope's centre.
    calibration: np.ndarray

    def column(self, name: str) -> tuple[Counts, np.ndarray | None]:
        """A feature's counts, and its cuts if it is a number."""
        position = self.encoding.names.index(name)
        before, feature = self.encoding.features[:position], self.encoding.features[position]
        first = sum(map(bin_count, before))
        counts = self._counts(slice(first, first + bin_count(feature)))
        if isinstance(feature, CategoryFeature):
            return counts, None
        return counts, self.cuts[sum(not isinstance(one, CategoryFeature) for one in before)]

    @property
    def scores(self) -> list[ScoreReference]:
        """In the order of `scored_codes`."""
        sums = self.calibration.reshape(-1, CALIBRATION_SUMS)
        starts = range(len(self.rows) - RANGES * len(sums), len(self.rows), RANGES)
        return [
            ScoreReference(
                self._counts(slice(start, start + RANGES)), cuts, own[:4], own[4:8], float(own[8])
            )
            for start, cuts, own in zip(starts, self.cuts[-len(sums) :], sums, strict=True)
        ]

    def _counts(self, bins: slice) -> Counts:
        rows = self.rows[bins].astype(np.float64)
        more = 0 if self.more_unit_rows is None else self.more_unit_rows[bins]
        return Counts(rows, rows + more)


def stored_form(
    references: Mapping[str, Reference], sites: Sequence[str]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Entries for a header, and arrays."""
    kept = {site: references[site] for site in sites if site in references}
    if not kept:
        return {}, {}
    rows = np.stack([reference.rows for reference in kept.values()])
    are_whole = bool((rows % 1 == 0).all())
    arrays = {
        "rows": rows.astype(np.min_scalar_type(int(rows.max())) if are_whole else np.float32),
        "cuts": np.stack([reference.cuts for reference in kept.values()]),
        "calibration": np.stack([reference.calibration for reference in kept.values()]),
    }
    more = [reference.more_unit_rows for reference in kept.values()]
    if any(one is not None for one in more):
        none = np.zeros(rows.shape[1], np.float32)
        arrays["more_unit_rows"] = np.stack([none if one is None else one for one in more])
    header = {f"{_PREFIX}groups": {site: reference.groups for site, reference in kept.items()}}
    return header, {_PREFIX + name: array for name, array in arrays.items()}


def from_stored_form(
    encoding: Encoding, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> dict[str, Reference]:
    more = arrays.get(f"{_PREFIX}more_unit_rows")
    return {
        site: Reference(
            encoding,
            rows=arrays[f"{_PREFIX}rows"][position],
            more_unit_rows=None if more is None else more[position],
            cuts=arrays[f"{_PREFIX}cuts"][position],
            groups=groups,
            calibration=arrays[f"{_PREFIX}calibration"][position],
        )
        for position, (site, groups) in enumerate(header.get(f"{_PREFIX}groups", {}).items())
    }
