"""An alternative's figures as a table, and whether they beat the chosen model's."""

import polars as pl

from evenhand.fairness.definitions import DEFINITIONS
from evenhand.federation.trained import TrainedFederation
from evenhand.studies import validation
from evenhand.studies.alternatives import Alternative, Trainer
from evenhand.studies.operating_figures import decided_positive, objective_of, operating_figures
from evenhand.studies.result_rows import result_rows

# With `site`, these tell the models apart. `tolerance` differs among a site's constraints.
MODEL = ("point", "tried", "dropped")
FIGURES = (
    "auc", "auc_low", "auc_high", "bad_rate", "recall", "share_favourable", "error_cost",
)  # fmt: skip
_OF_RESULTS = ("auc", "auc_low", "auc_high", "recall")
# Two models with the same figure can differ by this much through rounding.
_ROUNDING = 12


def alternative_rows(
    trainer: Trainer, alternative: Alternative, trained: TrainedFederation
) -> pl.DataFrame:
    """A row for each site and constraint. Verdicts are by the site's own tolerance."""
    results = validation.results(trainer.plan, trainer.holdings, trained)
    rows = []
    for given, site in zip(trainer.holdings.sites, trained.sites, strict=True):
        of_site = results.sites[given.name]
        figures = {name: getattr(of_site, name) for name in _OF_RESULTS}
        figures |= operating_figures(given, decided_positive(trained, site))
        for name, tolerance in alternative.fairness_at(given).items():
            rows.append(
                {"site": given.name, "constraint": name, "tolerance": tolerance}
                | figures
                | {"judged_by": objective_of(given)}
                | {"groups_left_out": len(of_site.fairness[name].left_out)}
            )
    added = pl.DataFrame(rows, schema_overrides=dict.fromkeys((*FIGURES, "tolerance"), pl.Float64))
    judged = result_rows(results, point=alternative.point).drop("tolerance", "excess")
    return judged.join(added, on=["site", "constraint"], maintain_order="left").with_columns(
        tried=pl.lit(alternative.tolerance, pl.Float64),
        dropped=pl.lit(alternative.dropped, pl.String),
    )


def with_marks(rows: pl.DataFrame, gap: str) -> pl.DataFrame:
    """Adds `fairer_by`, `better_by` and `beats_chosen`, by the gaps in the column `gap`.

    A model beats the chosen one if it is fairer by one of the site's constraints, and no worse by
    any other or by the site's objective. Deciding everyone alike is no way to be fairer, and nor is
    leaving a group with no rate to compare.
    """

    def rise(value: pl.Expr) -> pl.Expr:
        chosen = value.filter(pl.col("point") == "own").first().over("site", "constraint")
        return (value - chosen).round(_ROUNDING)

    ratios = [name for name, definition in DEFINITIONS.items() if definition.is_ratio]
    fairness = pl.when(pl.col("constraint").is_in(ratios)).then(gap).otherwise(-pl.col(gap))
    judged_by = pl.col("judged_by")
    merit = (
        pl.when(judged_by == "bad_rate")
        .then(-pl.col("bad_rate"))
        .when(judged_by == "error_cost")
        .then(-pl.col("error_cost"))
        .otherwise("accuracy")
    )
    fairer_by, better_by = pl.col("fairer_by"), pl.col("better_by")
    is_no_worse = (fairer_by >= 0) & (better_by >= 0) & ~pl.col("constant") & pl.col("is_whole")
    beats = is_no_worse.fill_null(False).all() & (fairer_by > 0).any()
    return (
        rows.with_columns(
            fairer_by=rise(fairness),
            better_by=rise(merit),
            is_whole=rise(pl.col("groups_left_out").cast(pl.Float64)) <= 0,
        )
        .with_columns(beats_chosen=beats.over("site", *MODEL))
        .drop("is_whole", "groups_left_out")
    )
