"""Training at one ε after another, between no privacy and training alone."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.runtime.progress import StepCounter
from evenhand.studies import validation
from evenhand.studies.candidates import ALONE, at_epsilon
from evenhand.studies.result_rows import means_and_deviations


class _Point(NamedTuple):
    kind: str  # the value in the column `point`
    epsilon: float | None  # what it spends; None has no bound
    plan: Plan


def epsilon_points(plan: Plan, epsilons: Sequence[float]) -> list[_Point]:
    """From the most private to the least, with the plan's own ε among them."""
    own = plan.privacy.epsilon
    private = [
        _Point("own" if epsilon == own else "tried", epsilon, at_epsilon(plan, epsilon))
        for epsilon in sorted({*epsilons, *([own] if own else [])})
    ]
    # Under some ε, whichever: with none, sites that train alone still agree on an encoding.
    alone = private[0].plan.model_copy(update={"method": ALONE})
    no_privacy = at_epsilon(plan, None)
    return [_Point("alone", 0.0, alone), *private, _Point("no_privacy", None, no_privacy)]


def sweep_epsilons(
    points: Sequence[_Point], validation_splits: Sequence[Holdings], counter: StepCounter
) -> pl.DataFrame:
    """Each site keeps its own constraints. The rows with no `site` are the mean over sites."""
    rows = []
    for repeat, split in enumerate(validation_splits):
        for point in points:
            judged = validation.judge(point.plan, split, point=point.kind, repeat=repeat)
            rows.append(judged.with_columns(epsilon=pl.lit(point.epsilon, pl.Float64)))
            counter.advance()
    by_site = pl.concat(rows)
    return _over_repeats(pl.concat([by_site, _over_sites(by_site)], how="diagonal"))


def _over_sites(rows: pl.DataFrame) -> pl.DataFrame:
    """A site counts once, with the excess of its worst constraint."""
    run = ("repeat", "point", "epsilon")
    return (
        rows.group_by(*run, "site", maintain_order=True)
        .agg(pl.first("accuracy", "constant"), pl.max("excess"))
        .group_by(*run, maintain_order=True)
        .agg(pl.mean("accuracy", "excess"), pl.col("constant").any())
    )


def _over_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    accuracy = pl.col("accuracy")

    def accuracy_at(point: str) -> pl.Expr:
        return accuracy.filter(pl.col("point") == point).first().over("site", "repeat")

    cost, gain = accuracy_at("no_privacy") - accuracy, accuracy - accuracy_at("alone")
    return (
        rows.with_columns(cost=cost, gain=gain, validation_gap="gap")
        .group_by("site", "constraint", "tolerance", "point", "epsilon", maintain_order=True)
        .agg(
            *means_and_deviations("accuracy", "cost", "gain", "validation_gap", "excess"),
            pl.mean("train_gap"),
            pl.col("constant").any(),
        )
        .sort("site", "constraint", maintain_order=True)
    )
