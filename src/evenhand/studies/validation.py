"""Judging a choice on validation rows, so that the held-out rows play no part in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import polars as pl

from evenhand.config import Federation, Latest
from evenhand.config.plan import Plan
from evenhand.constraints.bounds import Rehearsal
from evenhand.dataset import splits
from evenhand.dataset.holdings import Holdings, Rows, SiteData, Unlabelled, united
from evenhand.dataset.sources import Sources
from evenhand.dataset.unlabelled import split_at
from evenhand.evidence.build_results import build_results
from evenhand.evidence.results import Results
from evenhand.federation.local import simulate
from evenhand.federation.trained import Checkpoint, TrainedFederation, TrainedSite
from evenhand.federation.unconstrained import unconstrained_plan, unconstrained_site
from evenhand.studies.result_rows import result_rows
from evenhand.tables.times import read_times

# Of the training rows. More would judge more precisely, but a model that had fewer to learn from.
_VALIDATION_SHARE = 0.25

# By site, when each of its training rows took place. Only for sites that hold out their latest.
Times = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class _SplitSite(Rehearsal):
    # The unlabelled rows that judge the real run. Their number sets a margin, so it must stay.
    real_judging: Rows | None = field(kw_only=True)


def split(holdings: Holdings, times: Times, seed: int, repeat: int = 0) -> Holdings:
    """The same sites, with a share of their training rows in place of their held-out rows.

    Rows reserved for a guarantee go too, since a choice made on them would void it. Its margin
    stays as it is in the real run. Of unlabelled rows, those that steer are split in the same way.
    """
    sites = [_split_site(site, times.get(site.name), seed, repeat) for site in holdings.sites]
    return replace(holdings, sites=tuple(sites))


def _split_site(site: SiteData, time: np.ndarray | None, seed: int, repeat: int) -> Rehearsal:
    """Validates on the latest rows if the site holds out its latest, and else on random ones."""
    rows = site.train
    chosen = None if time is None else splits.latest_rows(_VALIDATION_SHARE, time, rows.unit)
    generator = splits.site_generator(seed, f"{site.name} validation {repeat}")
    if chosen is None or not chosen.any():
        chosen = splits.random_rows(_VALIDATION_SHARE, rows.label, rows.unit, generator)
    split = replace(site, train=rows.take(~chosen), test=rows.take(chosen), reserved=None)
    if site.unlabelled is None:
        return _SplitSite(**vars(split), whole=rows, real_judging=None)
    others = site.unlabelled.steering
    judges = np.zeros(0, bool)
    if len(others):
        judges = splits.random_rows(_VALIDATION_SHARE, others.label, others.unit, generator)
    split = replace(split, unlabelled=split_at(others, ~judges, split.train, split.test))
    whole = united(rows, others)
    return _SplitSite(**vars(split), whole=whole, real_judging=site.unlabelled.judging)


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
    return result_rows(results(plan, holdings, trained), **first_columns)


def train(
    plan: Plan, holdings: Holdings, *, constrained: bool = True, resume: Checkpoint | None = None
) -> tuple[TrainedFederation, Checkpoint]:
    """With the sites' constraints or with none."""
    in_training = tuple(_in_training(site, constrained) for site in holdings.sites)
    trained, last = simulate(
        plan if constrained else unconstrained_plan(plan),
        replace(holdings, sites=in_training),
        resume=resume,
        baselines=False,
    )
    sites = tuple(map(_with_unlabelled_of, holdings.sites, in_training, trained.sites))
    return replace(trained, sites=sites), last


def _in_training(site: SiteData, constrained: bool) -> SiteData:
    """With no constraint no row steers, but all must still be encoded, to judge the model."""
    if site.unlabelled is None:
        return site if constrained else unconstrained_site(site)
    steering, judging = site.unlabelled.steering, site.unlabelled.judging
    if not constrained:
        idle = Unlabelled(steering.take(np.zeros(0, int)), united(steering, judging))
        return replace(unconstrained_site(site), unlabelled=idle)
    if isinstance(site, _SplitSite) and site.real_judging is not None:
        return replace(site, unlabelled=Unlabelled(steering, united(judging, site.real_judging)))
    return site


def _with_unlabelled_of(given: SiteData, in_training: SiteData, site: TrainedSite) -> TrainedSite:
    """Undoes `_in_training`. A private run numbers a site's rows afresh, in the same order."""
    if not (given.unlabelled and in_training.unlabelled and site.data.unlabelled):
        return site
    before, after = (
        united(each.steering, each.judging)
        for each in (in_training.unlabelled, site.data.unlabelled)
    )
    parts = (given.unlabelled.steering, given.unlabelled.judging)
    unlabelled = Unlabelled(*(after.take(np.isin(before.source, part.source)) for part in parts))
    return replace(site, data=replace(site.data, unlabelled=unlabelled))


def results(plan: Plan, holdings: Holdings, trained: TrainedFederation) -> Results:
    """Judges what `train` gave by the constraints of `holdings`, whichever it was trained under."""
    sites = []
    for site, given in zip(trained.sites, holdings.sites, strict=True):
        # A guarantee shapes the training here, but is never checked on reserved rows.
        settings = given.settings.model_copy(update={"guarantee": None})
        sites.append(replace(site, data=replace(site.data, settings=settings, reserved=None)))
    return build_results(plan, holdings, replace(trained, sites=tuple(sites)))
