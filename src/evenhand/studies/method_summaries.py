"""The frames of a comparison, from the figures of its single runs."""

from collections.abc import Mapping

import polars as pl

from evenhand.studies.candidates import ALONE
from evenhand.studies.result_rows import means_and_deviations

_VERDICTS = ("met", "inconclusive", "violated", "undefined")


def with_gain(runs: pl.DataFrame) -> pl.DataFrame:
    """Adds `gain`: accuracy minus that of the same site alone, under the same seed."""
    alone = pl.col("accuracy").filter(pl.col("method") == ALONE).first().over("seed", "site")
    gain = (pl.col("accuracy") - alone).alias("gain")
    return runs.insert_column(runs.columns.index("accuracy") + 1, gain)


def by_site(runs: pl.DataFrame) -> pl.DataFrame:
    """Means over the seeds, and how many seeds gave each verdict."""
    verdict_counts = [(pl.col("verdict") == name).sum().alias(name) for name in _VERDICTS]
    return runs.group_by("method", "site", "constraint", "tolerance", maintain_order=True).agg(
        *means_and_deviations("accuracy", "gain", "gap"),
        pl.mean("excess"),
        pl.mean("train_gap"),
        *verdict_counts,
        pl.col("constant").any(),
    )


def by_method(runs: pl.DataFrame, totals: pl.DataFrame, skipped: Mapping[str, str]) -> pl.DataFrame:
    """Means over sites and then over seeds. A site's excess is that of its worst constraint.

    `totals` has a row for each method and seed, and `skipped` has the reason for each other method.
    """
    each_site = runs.group_by("method", "seed", "site", maintain_order=True).agg(
        pl.col("accuracy", "gain", "constant").first(), pl.col("excess").max()
    )
    each_seed = (
        each_site.group_by("method", "seed", maintain_order=True)
        .agg(pl.col("accuracy", "gain", "excess").mean(), pl.col("constant").any())
        .join(totals, on=["method", "seed"], maintain_order="left")
    )
    each_method = each_seed.group_by("method", maintain_order=True).agg(
        *means_and_deviations("accuracy", "gain", "excess"),
        pl.col("^pooled_.*$").cast(pl.Float64).mean(),
        pl.col("constant").any(),
        pl.col("seconds").median(),
    )
    reasons = pl.DataFrame(
        {"method": list(skipped), "skipped": list(skipped.values())},
        schema={"method": pl.String, "skipped": pl.String},
    )
    return pl.concat([each_method, reasons], how="diagonal")
