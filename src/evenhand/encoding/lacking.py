"""Sites that go without some of the federation's features.

Such a feature's entries in the site's rows are 0, so it adds nothing to a logit or to a gradient,
under any method. That differs from a blank cell, which has a weight of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.config.names import are_near, listed, name_key, quoted
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.encoding.design import Design
from evenhand.encoding.features import Encoding
from evenhand.encoding.units import without_other_units
from evenhand.errors import EvenhandError


def under_encoding(holdings: Holdings, encoding: Encoding) -> Holdings:
    """With every feature that a site goes without in its `absent`."""
    holdings = without_other_units(holdings, encoding.usual_sizes)
    keys = [name_key(name) for name in encoding.names]
    if nowhere := set(keys) - set(map(name_key, holdings.features.columns)):
        sites = (replace(site, absent=(*site.absent, *sorted(nowhere))) for site in holdings.sites)
        holdings = replace(holdings, sites=tuple(sites))
    told = (_told(site, encoding, holdings.features.columns) for site in holdings.sites)
    return replace(holdings, sites=tuple(told))


def _told(site: SiteData, encoding: Encoding, columns: Sequence[str]) -> SiteData:
    """With a warning of the features that it lacks, unless it knows of that already."""
    if not site.absent:
        return site
    lacked = [name for name in encoding.names if name_key(name) in site.absent]
    if len(lacked) == len(encoding.names):
        raise EvenhandError(
            f"Site {quoted(site.name)} has none of the federation's features. Give its columns "
            f"the agreed names with `rename`. {' '.join(site.warnings)}".strip()
        )
    dropped, said = set(map(name_key, site.settings.drop)), " ".join(site.warnings)
    if not (news := [n for n in lacked if name_key(n) not in dropped and quoted(n) not in said]):
        return site
    warning = f"The table lacks {listed(news)}, which other sites have, so the model goes without."
    in_use = {*map(name_key, encoding.names), *site.absent}
    unused = [name for name in columns if name_key(name) not in in_use]
    if alike := [name for name in unused if any(are_near(name, other) for other in news)]:
        warning += f" If {listed(alike)} holds the same, say so with `rename`."
    return replace(site, warnings=(*site.warnings, warning))


def with_every_feature(table: pl.DataFrame, encoding: Encoding) -> pl.DataFrame:
    present = set(map(name_key, table.columns))
    others = [name for name in encoding.names if name_key(name) not in present]
    blank = pl.Series(dtype=pl.Float64).clear(table.height)
    return table.with_columns(blank.alias(name) for name in others)


def lacked_features(sites: Sequence[SiteData], encoding: Encoding) -> np.ndarray:
    """[site, feature]"""
    keys = [name_key(name) for name in encoding.names]
    by_pattern = {absent: np.isin(keys, absent) for absent in {site.absent for site in sites}}
    return np.array([by_pattern[site.absent] for site in sites])


def encoded(holdings: Holdings, encoding: Encoding) -> Design:
    """All the rows of `holdings`, which are from `under_encoding`."""
    design = encoding.transform(with_every_feature(holdings.features, encoding))
    for position, feature in np.argwhere(lacked_features(holdings.sites, encoding)):
        site, lacked = holdings.sites[position], encoding.features[feature]
        for rows in site.parts:
            design.index[rows.source, encoding.spans[feature]] = lacked.start + lacked.slots - 1
            design.value[rows.source, encoding.spans[feature]] = 0
    return design
