"""Judging a choice without the held-out rows."""

from dataclasses import replace

from evenhand.config import Latest
from evenhand.data import splits
from evenhand.data.holdings import Holdings, SiteData

_SHARE = 0.25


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
