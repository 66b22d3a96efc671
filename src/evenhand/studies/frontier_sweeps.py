"""The two sweeps of `frontier`, of alternative models and of ε, on the same validation splits."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from evenhand.config import Federation
from evenhand.config.plan import Plan
from evenhand.dataset.prepare import prepare
from evenhand.methods import check_honoured
from evenhand.runtime.progress import Progress, StepCounter
from evenhand.store.manifest import describe
from evenhand.studies import validation
from evenhand.studies.alternative_search import AlternativeSearch, searched_sites
from evenhand.studies.arguments import sites_to_show
from evenhand.studies.epsilon_sweep import epsilon_points, sweep_epsilons
from evenhand.studies.frontier_result import Frontier
from evenhand.studies.frontier_values import FrontierValues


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
    searched = searched_sites(plan, holdings, values)
    shown = sites_to_show(names if of_epsilon else searched, wanted_sites)
    splits = validation.repeated_splits(federation, holdings, plan.seed, repeats)
    search = AlternativeSearch(plan, holdings, values) if searched else None
    runs = repeats * len(of_epsilon) + (search.runs(repeats) if search else 0)
    counter = StepCounter(runs, progress)

    frontier = Frontier(pl.DataFrame(), shown=(), left_out=())
    if search:
        frontier = search.run(splits, describe(federation, plan, holdings), counter)
    if of_epsilon:
        frontier = replace(frontier, epsilon_points=sweep_epsilons(of_epsilon, splits, counter))
    return replace(frontier, shown=tuple(shown))
