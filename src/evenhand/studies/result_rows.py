"""A run's results as a table."""

import polars as pl

from evenhand.evidence.gaps import ConstraintResults
from evenhand.evidence.results import Results
from evenhand.fairness.definitions import DEFINITIONS

_COLUMNS = {
    "site": pl.String,
    "constraint": pl.String,
    "tolerance": pl.Float64,
    "accuracy": pl.Float64,
    "train_gap": pl.Float64,
    "gap": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
    "excess": pl.Float64,
    "verdict": pl.String,
    "constant": pl.Boolean,
}


def result_rows(results: Results, **first: str | int) -> pl.DataFrame:
    """A row for each site and constraint, or one for a site with none, after the `first` columns.

    `excess` is how far the held-out gap is beyond its tolerance, and 0 when it is within.
    """
    rows: list[dict[str, object]] = []
    for name, site in results.sites.items():
        of_site = {"site": name, "accuracy": site.accuracy, "constant": site.is_constant}
        for definition, constraint in site.fairness.items():
            rows.append(of_site | _of_constraint(definition, constraint))
        if not site.fairness:
            rows.append(dict.fromkeys(_COLUMNS) | of_site)
    leading = [pl.lit(value).alias(name) for name, value in first.items()]
    return pl.DataFrame(rows, _COLUMNS).select(*leading, pl.all())


def means_and_deviations(*names: str) -> list[pl.Expr]:
    columns = []
    for name in names:
        columns += [pl.mean(name), pl.std(name).alias(f"{name}_sd")]
    return columns


def _of_constraint(definition: str, constraint: ConstraintResults) -> dict[str, object]:
    excess = None
    if constraint.test is not None:
        excess = max(DEFINITIONS[definition].excess(constraint.test, constraint.tolerance), 0.0)
    return {
        "constraint": definition,
        "tolerance": constraint.tolerance,
        "train_gap": constraint.train,
        "gap": constraint.test,
        "low": constraint.low,
        "high": constraint.high,
        "excess": excess,
        "verdict": constraint.verdict,
    }
