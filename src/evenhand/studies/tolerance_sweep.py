"""Training one alternative after another on validation splits, and the frontier that results."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import get_args

import polars as pl

from evenhand.config.plan import MitigationName, Plan
from evenhand.dataset import splits
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.errors import EvenhandError
from evenhand.methods import mitigation_of
from evenhand.mitigations import mitigation_class
from evenhand.studies.alternative_rows import FIGURES, MODEL, with_marks


def sites_with_a_tolerance(plan: Plan, holdings: Holdings, *, required: bool) -> list[str]:
    """Those whose training depends on one. With `required`, it is a mistake if none does."""
    with_tolerance = [
        name for name in get_args(MitigationName) if mitigation_class(name).meets_tolerance
    ]
    swept = [
        site.name
        for site in holdings.sites
        if site.settings.fairness and mitigation_of(plan, site.settings) in with_tolerance
    ]
    if required and not swept:
        raise EvenhandError(
            f"Under {plan.method}, no site's training depends on a tolerance. A frontier needs a "
            f"constraint and the mitigation {' or '.join(with_tolerance)}, as fhn has by "
            "default."
        )
    return swept


def with_reserved_rows(
    split: Holdings, guaranteed: Collection[str], seed: int, repeat: int
) -> Holdings:
    """Sets half of each guaranteed site's training rows aside, for the unconstrained point alone.

    With no constraint, a real run would train on its reserved rows too. Those must stay unseen
    here, so this half stands in for them.
    """

    def halved(site: SiteData) -> SiteData:
        rows = site.train
        generator = splits.site_generator(seed, f"{site.name} reserving {repeat}")
        aside = splits.reserved_rows(len(rows), rows.unit, generator)
        return replace(site, train=rows.take(~aside), reserved=rows.take(aside))

    sites = (halved(site) if site.name in guaranteed else site for site in split.sites)
    return replace(split, sites=tuple(sites))


def over_repeats(rows: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The means of `alternative_rows` that have a column `repeat`."""
    accuracy = pl.col("accuracy")
    unconstrained = accuracy.filter(pl.col("point") == "unconstrained").first()
    means = (
        pl.concat(rows)
        .with_columns(cost=unconstrained.over("site", "repeat") - accuracy)
        .group_by("site", "constraint", *MODEL, "tolerance", maintain_order=True)
        .agg(
            accuracy.mean(),
            accuracy.std().alias("accuracy_sd"),
            pl.col("cost").mean(),
            pl.col("cost").std().alias("cost_sd"),
            pl.col("train_gap").mean(),
            pl.col("gap").mean().alias("validation_gap"),
            pl.col("constant").any(),
            pl.mean(*FIGURES, "groups_left_out"),
            pl.first("judged_by"),
        )
    )
    return (
        with_marks(means, "validation_gap")
        .select(pl.exclude("tried", "dropped"), "dropped")
        .sort("site", "constraint", maintain_order=True)
    )
