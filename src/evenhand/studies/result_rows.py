"""A run's results as a table."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from evenhand.evidence.cautions import CONSTANT_OPENING
from evenhand.fairness.definitions import DEFINITIONS

_COLUMNS = {
    "site": pl.String,
    "constraint": pl.String,
    **dict.fromkeys(
        ("tolerance", "accuracy", "train_gap", "gap", "low", "high", "excess"), pl.Float64
    ),
    "verdict": pl.String,
    "constant": pl.Boolean,
}


def result_rows(results: Mapping[str, Any], **first: str | int) -> pl.DataFrame:
    """A row for each site and constraint, or one for a site with none, after the `first` columns.

    `excess` is how far the held-out gap is beyond its tolerance, and 0 when it is within.
    """
    rows = pl.DataFrame(list(_rows(results)), _COLUMNS)
    return rows.select(*(pl.lit(value).alias(name) for name, value in first.items()), pl.all())


def _rows(results: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for name, site in results["sites"].items():
        constant = any(warning.startswith(CONSTANT_OPENING) for warning in site["warnings"])
        for constraint, entry in (site["fairness"] or {None: {}}).items():
            gap, tolerance = entry.get("test"), entry.get("tolerance")
            excess = (
                None if gap is None else max(DEFINITIONS[constraint].excess(gap, tolerance), 0.0)
            )
            yield {
                "site": name,
                "accuracy": site["accuracy"],
                "constraint": constraint,
                "tolerance": tolerance,
                "train_gap": entry.get("train"),
                "gap": gap,
                "low": entry.get("low"),
                "high": entry.get("high"),
                "excess": excess,
                "verdict": entry.get("verdict"),
                "constant": constant,
            }
