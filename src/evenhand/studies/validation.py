"""Judging a choice without the held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from evenhand.config import Federation, Latest
from evenhand.config.plan import Plan
from evenhand.constraints.bounds import Rehearsal
from evenhand.dataset import splits
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.dataset.sources import Sources
from evenhand.errors import EvenhandError
from evenhand.evidence.results import results
from evenhand.federation.local import simulate
from evenhand.federation.unconstrained import free_holdings, free_plan
from evenhand.studies.options import Counter
from evenhand.studies.result_rows import result_rows
from evenhand.tables.times import read_times

_SHARE = 0.25

# By site, when each of its training rows took place. Only for sites that hold out their latest.
Times = Mapping[str, np.ndarray]


def judge(
    plan: Plan, holdings: Holdings, *, constrained: bool = True, **first: str | int
) -> pl.DataFrame:
    """Trains, with the constraints or with none, and returns the `result_rows`."""
    trained = (plan, holdings) if constrained else (free_plan(plan), free_holdings(holdings))
    outcome, _ = simulate(*trained, baselines=False)
    sites = []
    for site, given in zip(outcome.sites, holdings.sites, strict=True):
        # A guarantee shapes the training here, but there are no reserved rows to check it on.
        settings = given.settings.model_copy(update={"guarantee": None})
        sites.append(replace(site, data=replace(site.data, settings=settings, reserved=None)))
    return result_rows(results(plan, holdings, replace(outcome, sites=tuple(sites))), **first)


def choose(
    plans: Sequence[Plan], holdings: Holdings, times: Times, counter: Counter
) -> tuple[Plan, list[dict[str, Any]]]:
    """The plan that does best on validation rows, and each plan's figures there.

    Best is the most accuracy less excess, since accuracy alone would favour the least fair.
    """
    split, judged, merit = stand_in(holdings, times, plans[0].seed), [], {}
    for position, plan in enumerate(plans):
        try:
            rows = judge(plan, split)
        except EvenhandError as error:
            # A wide grid holds rates at which training diverges.
            judged.append({"accuracy": None, "excess": None, "failure": str(error)})
        else:
            by_site = rows.group_by("site", maintain_order=True).agg(pl.max("accuracy", "excess"))
            accuracy, excess = by_site.select("accuracy", "excess").mean().row(0)
            judged.append({"accuracy": accuracy, "excess": excess, "failure": None})
            merit[position] = (accuracy or 0) - (excess or 0)
        counter.advance()
    if not merit:
        raise EvenhandError(judged[0]["failure"])
    best = max(merit, key=merit.__getitem__)
    return plans[best], [row | {"chosen": at == best} for at, row in enumerate(judged)]


def training_times(federation: Federation, holdings: Holdings) -> Times:
    """A row's time is its place in the file, or its value in the column `holdout.by`."""
    ordered = {s.name: s for s in holdings.sites if isinstance(s.settings.holdout, Latest)}
    times = {name: s.train.source for name, s in ordered.items() if not s.settings.time_column}
    if len(times) == len(ordered):
        return times
    # That column is no feature, so the holdings do not keep it.
    sources = Sources(federation, None)

    @cache
    def read(column: str, rows: range, where: str) -> np.ndarray:
        return read_times(sources.column(column).slice(rows.start, len(rows)), where)

    for source in sources.sites:
        site, file = ordered.get(source.name), source.data
        # A `test` file takes the place of `holdout`, and then the column need not exist.
        if site and (column := site.settings.time_column) and source.test is None:
            in_file = site.train.source - file.rows.start
            times[site.name] = read(column, file.rows, file.where)[in_file]
    return times


def stand_in(holdings: Holdings, times: Times, seed: int, repeat: int = 0) -> Holdings:
    """The same sites, with a quarter of their training rows in place of their held-out rows.

    Rows reserved for a guarantee go too, since a choice made on them would void it. Its margin
    stays as it is in the real run.
    """
    sites = (_site(site, times.get(site.name), seed, repeat) for site in holdings.sites)
    return replace(holdings, sites=tuple(sites))


def _site(site: SiteData, time: np.ndarray | None, seed: int, repeat: int) -> Rehearsal:
    rows = site.train
    chosen = None if time is None else splits.latest_rows(_SHARE, time, rows.unit)
    if chosen is None or not chosen.any():
        generator = splits.site_generator(seed, f"{site.name} validation {repeat}")
        chosen = splits.random_rows(_SHARE, rows.label, rows.unit, generator)
    split = replace(site, train=rows.take(~chosen), test=rows.take(chosen), reserved=None)
    return Rehearsal(**vars(split), whole=rows)
