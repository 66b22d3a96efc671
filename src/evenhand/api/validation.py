"""Judging a choice without the held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from evenhand.api.result_rows import result_rows
from evenhand.api.studies import Counter
from evenhand.config import Latest
from evenhand.config.plan import Plan
from evenhand.data import splits
from evenhand.data.holdings import Holdings, SiteData
from evenhand.errors import EvenhandError
from evenhand.evidence.results import results
from evenhand.federation.local import simulate

_SHARE = 0.25


def judge(plan: Plan, holdings: Holdings, **first: str | int) -> pl.DataFrame:
    """Trains, and returns the `result_rows`."""
    outcome, _ = simulate(plan, holdings, baselines=False)
    return result_rows(results(plan, holdings, outcome), **first)


def choose(
    plans: Sequence[Plan], holdings: Holdings, counter: Counter
) -> tuple[Plan, list[dict[str, Any]]]:
    """The plan that does best on validation rows, and each plan's figures there.

    Best is the most accuracy less excess, since accuracy alone would favour the least fair.
    """
    split, judged, merit = stand_in(holdings, plans[0].seed), [], {}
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


def stand_in(holdings: Holdings, seed: int, repeat: int = 0) -> Holdings:
    """The same sites, with a quarter of their training rows in place of their held-out rows.

    Rows reserved for a guarantee go too, since a choice made on them would void it.
    """
    return replace(holdings, sites=tuple(_site(site, seed, repeat) for site in holdings.sites))


def _site(site: SiteData, seed: int, repeat: int) -> SiteData:
    rows = site.train
    if isinstance(site.settings.holdout, Latest) and site.settings.holdout.by is None:
        chosen = splits.latest_rows(_SHARE, rows.source, rows.unit)
    else:
        generator = splits.site_generator(seed, f"{site.name} validation {repeat}")
        chosen = splits.random_rows(_SHARE, rows.label, rows.unit, generator)
    return replace(
        site,
        settings=site.settings.model_copy(update={"guarantee": None}),
        train=rows.take(~chosen),
        test=rows.take(chosen),
        reserved=None,
    )
