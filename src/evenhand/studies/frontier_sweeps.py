"""The two sweeps of `frontier`, of tolerances and of ε, on the same validation splits."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from evenhand.config import Federation
from evenhand.config.plan import Plan
from evenhand.dataset.prepare import prepare
from evenhand.methods import check_honoured
from evenhand.runtime.progress import Progress, StepCounter
from evenhand.studies import validation
from evenhand.studies.arguments import sites_to_show
from evenhand.studies.epsilon_sweep import epsilon_points, sweep_epsilons
from evenhand.studies.frontier_values import FrontierValues
from evenhand.studies.tolerance_sweep import (
    Frontier,
    sites_with_a_tolerance,
    sweep_tolerances,
    tolerance_points,
)


def sweep(
    federation: Federation,
    plan: Plan,
    values: FrontierValues,
    repeats: int,
    wanted_sites: Sequence[str] | None,
    progress: Progress | None,
) -> Frontier:
    holdings = prepare(federation, plan.seed)
    names = [site.name for site in holdings.sites]
    of_epsilon = epsilon_points(plan, values.epsilons) if values.epsilons else []
    for each in (plan, *(point.plan for point in of_epsilon)):
        check_honoured(each, holdings)
    swept = []
    if values.tolerances:
        swept = sites_with_a_tolerance(plan, holdings, required=values.needs_tolerances)
    of_tolerance = tolerance_points(values.tolerances) if swept else []
    shown = sites_to_show(names if of_epsilon else swept, wanted_sites)
    counter = StepCounter(repeats * (len(of_tolerance) + len(of_epsilon)), progress)
    splits = validation.repeated_splits(federation, holdings, plan.seed, repeats)

    frontier = Frontier(pl.DataFrame(), tuple(shown), left_out=())
    if of_tolerance:
        guaranteed = {site.name for site in holdings.sites if site.reserved is not None}
        points = sweep_tolerances(plan, of_tolerance, splits, guaranteed, counter)
        frontier = replace(
            frontier,
            points=points.filter(pl.col("site").is_in(swept)),
            left_out=tuple(sorted({*names} - {*swept})),
            guaranteed=tuple(sorted(guaranteed)),
            _tolerances_at_epsilon=plan.privacy.epsilon,
        )
    if of_epsilon:
        frontier = replace(frontier, epsilon_points=sweep_epsilons(of_epsilon, splits, counter))
    return frontier
