"""Judging a choice on validation rows, so that the held-out rows play no part in it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from evenhand.config import Federation, Latest
from evenhand.config.plan import Plan
from evenhand.constraints.bounds import Rehearsal
from evenhand.dataset import splits
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.dataset.sources import Sources
from evenhand.evidence.build_results import build_results
from evenhand.federation.local import simulate
from evenhand.federation.trained import Checkpoint, TrainedFederation
from evenhand.federation.unconstrained import unconstrained_holdings, unconstrained_plan
from evenhand.studies.result_rows import result_rows
from evenhand.tables.times import read_times

# Of the training rows. More would judge more precisely, but a model that had fewer to learn from.
_VALIDATION_SHARE = 0.25

# By site, when each of its training rows took place. Only for sites that hold out their latest.
Times = Mapping[str, np.ndarray]


def split(holdings: Holdings, times: Times, seed: int, repeat: int = 0) -> Holdings:
    """The same sites, with a share of their training rows in place of their held-out rows.

    Rows reserved for a guarantee go too, since a choice made on them would void it. Its margin
    stays as it is in the real run.
    """
    sites = [_split_site(site, times.get(site.name), seed, repeat) for site in holdings.sites]
    return replace(holdings, sites=tuple(sites))


def _split_site(site: SiteData, time: np.ndarray | None, seed: int, repeat: int) -> Rehearsal:
    """Validates on the latest rows if the site holds out its latest, and else on random ones."""
    rows = site.train
    chosen = None if time is None else splits.latest_rows(_VALIDATION_SHARE, time, rows.unit)
    if chosen is None or not chosen.any():
        generator = splits.site_generator(seed, f"{site.name} validation {repeat}")
        chosen = splits.random_rows(_VALIDATION_SHARE, rows.label, rows.unit, generator)
    split = replace(site, train=rows.take(~chosen), test=rows.take(chosen), reserved=None)
    return Rehearsal(**vars(split), whole=rows)


def repeated_splits(
    federation: Federation, holdings: Holdings, seed: int, repeats: int
) -> list[Holdings]:
    times = training_times(federation, holdings)
    return [split(holdings, times, seed, repeat) for repeat in range(repeats)]


def training_times(federation: Federation, holdings: Holdings) -> Times:
    """A row's time is its place in the file, or its value in the column `holdout.by`."""
    in_time = [site for site in holdings.sites if isinstance(site.settings.holdout, Latest)]
    times = {site.name: site.train.source for site in in_time if not site.settings.time_column}
    by_column = {site.name: site for site in in_time if site.settings.time_column}
    if not by_column:
        return times
    # That column is no feature, so the holdings do not keep it.
    sources = Sources(federation, None)

    @cache  # Many sites may share one file.
    def times_in_file(column: str, rows: range, where: str) -> np.ndarray:
        return read_times(sources.column(column).slice(rows.start, len(rows)), where)

    for source in sources.sites:
        site, file = by_column.get(source.name), source.data
        # A `test` file takes the place of `holdout`, and then the column need not exist.
        if site is None or source.test is not None:
            continue
        file_times = times_in_file(site.settings.time_column, file.rows, file.where)
        times[site.name] = file_times[site.train.source - file.rows.start]
    return times


def judge(plan: Plan, holdings: Holdings, **first_columns: str | int) -> pl.DataFrame:
    """Trains on a `split`, and returns the `result_rows`."""
    trained, _ = train(plan, holdings)
    return figures(plan, holdings, trained, **first_columns)


def train(
    plan: Plan, holdings: Holdings, *, constrained: bool = True, resume: Checkpoint | None = None
) -> tuple[TrainedFederation, Checkpoint]:
    """On a `split`, with its constraints or with none."""
    if not constrained:
        plan, holdings = unconstrained_plan(plan), unconstrained_holdings(holdings)
    return simulate(plan, holdings, resume=resume, baselines=False)


def figures(
    plan: Plan, holdings: Holdings, trained: TrainedFederation, **first_columns: str | int
) -> pl.DataFrame:
    """The `result_rows` of what `train` gave, by the constraints of `holdings` in either case."""
    sites = []
    for site, given in zip(trained.sites, holdings.sites, strict=True):
        # A guarantee shapes the training here, but there are no reserved rows to check it on.
        settings = given.settings.model_copy(update={"guarantee": None})
        sites.append(replace(site, data=replace(site.data, settings=settings, reserved=None)))
    evidence = build_results(plan, holdings, replace(trained, sites=tuple(sites)))
    return result_rows(evidence, **first_columns)
