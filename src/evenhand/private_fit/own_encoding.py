"""A site's own encoding in a private run. Nothing of it leaves.

It is made from the site's exact rows, so no noise can cost the site a column or a category.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.config.names import listed, name_key, quoted
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings, Rows, SiteData, Unlabelled
from evenhand.encoding.agreement import agree_encoding
from evenhand.encoding.features import (
    CategoryFeature,
    CurveFeature,
    Encoding,
    Feature,
    end_to_end,
)
from evenhand.encoding.summaries import Summariser
from evenhand.errors import EvenhandError
from evenhand.models.model import with_named_pairs
from evenhand.private_fit.columns import SharedColumns
from evenhand.tables import cells
from evenhand.tables.columns import column_named

_ROWS_PAST_AN_END_KNOT = 2


def alone_in(holdings: Holdings, site: SiteData) -> Holdings:
    """What the site would hold on a machine of its own."""
    source = np.sort(np.concatenate([rows.source for rows in site.parts]))

    def renumbered(rows: Rows) -> Rows:
        return replace(rows, source=np.searchsorted(source, rows.source))

    columns = [name for name in holdings.features.columns if name_key(name) not in site.absent]
    own = replace(
        site,
        train=renumbered(site.train),
        test=renumbered(site.test),
        reserved=None if site.reserved is None else renumbered(site.reserved),
        unlabelled=site.unlabelled
        and Unlabelled(renumbered(site.unlabelled.steering), renumbered(site.unlabelled.judging)),
    )
    return replace(holdings, sites=(own,), features=holdings.features.select(columns)[source])


def own_encoding(plan: Plan, holdings: Holdings, shared: SharedColumns) -> Encoding:
    """`holdings` are one site's. It gains the shared knots, and its names for shared buckets."""
    (site,), summariser = holdings.sites, Summariser(holdings, floor=plan.privacy.floor)
    present = set(map(name_key, holdings.features.columns))
    monotone = {name: way for name, way in plan.monotone.items() if name_key(name) in present}
    # Its knots are not sent, and a small site cannot spare the floor's rows at each end of a curve.
    privacy = plan.privacy.model_copy(update={"floor": _ROWS_PAST_AN_END_KNOT})
    alone = plan.model_copy(update={"monotone": monotone, "interactions": 0, "privacy": privacy})
    try:
        encoding, failure = agree_encoding(alone, summariser, check_units=False), None
    except EvenhandError as error:  # A tiny site may have no feature but those that it borrows.
        encoding, failure = Encoding(()), error
    features = {name_key(feature.name): feature for feature in encoding.features}
    for feature in shared.encoding.features:
        key, column = name_key(feature.name), column_named(holdings.features, feature.name)
        if column is not None and key not in holdings.row_index:
            trained_on = holdings.features[column.name].gather(site.train.source)
            if merged := _merged(features.get(key), feature, shared, trained_on):
                features[key] = merged
    if failure and (monotone or not features):
        raise EvenhandError(f"Site {quoted(site.name)}: {failure}")
    laid_out = end_to_end(features[key] for key in sorted(features))
    warnings = encoding.warnings
    if regained := [feature.name for feature in laid_out if feature.name not in encoding.names]:
        warnings += (f"Taken back in, with the shared model's weights: {listed(regained)}.",)
    return with_named_pairs(replace(encoding, features=laid_out, warnings=warnings), plan)


def _merged(
    own: Feature | None, theirs: Feature, shared: SharedColumns, column: pl.Series
) -> Feature | None:
    if isinstance(own, CurveFeature) and isinstance(theirs, CurveFeature):
        return replace(own, knots=tuple(sorted({*own.knots, *theirs.knots})))
    if own is None and not isinstance(theirs, CategoryFeature) and column.n_unique() == 1:
        return replace(theirs, name=column.name)
    if not isinstance(theirs, CategoryFeature) or not isinstance(own, CategoryFeature | None):
        return own
    names = {*(own.categories if own else ())}
    if name_key(theirs.name) in shared.buckets:
        held = cells.categories(column).keys.alias(column.name)
        names |= {*held.filter(shared.readable(held).is_in(theirs.categories))}
    else:
        names |= {*theirs.categories} - cells.synonyms(names).keys()
    return CategoryFeature(column.name, 0, tuple(sorted(names))) if names else None
