"""Stands in for what run folders of format 1 lack: digests, and profiles of the training rows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from evenhand.encoding.features import (
    CategoryFeature,
    CurveFeature,
    Encoding,
    Feature,
    LinearFeature,
)
from evenhand.encoding.profile import Profile
from evenhand.evidence.details import CategoryEffect, CurveEffect, Details, Effect, SiteDetails
from evenhand.fairness.counts import rows_in
from evenhand.fairness.definitions import ACCURACY, DEFINITIONS
from evenhand.fairness.tally import Tally
from evenhand.store.manifest import Manifest
from evenhand.store.models import Models

if TYPE_CHECKING:
    from evenhand.evidence.results import Results, SiteResults

# The details hold effects to three decimals, and each is a difference of two.
_ROUNDING = 3e-3
# Format 1 draws a linear feature's effect at these standard deviations from its centre.
_LINE_DRAWN_AT = np.array([-2, 2])
# A linear feature's training rows are taken to lie within this many: nearly all do, if normal.
_DEVIATIONS = 4
# An estimated profile is trusted as far as one of this many rows. Few, since it is a guess.
_ROWS_STOOD_FOR = 100


def results_agree(results: Results, manifest: Manifest) -> bool:
    """Whether the results are of these sites, and their figures follow from their counts."""
    if results.sites.keys() != manifest["hashes"].keys():
        return False
    return all(map(_site_agrees, results.sites.values()))


def _site_agrees(site: SiteResults) -> bool:
    # Imported only here, so that serving does not wait for SciPy.
    from evenhand.evidence.gaps import worst_gap
    from evenhand.fairness.verdicts import verdict

    tallies = site.tallies()
    shares = (site.accuracy, site.majority_accuracy, site.recall, site.precision, site.auc)
    if not all(0 <= (share or 0) <= 1 for share in (*shares, site.share_positive)):
        return False
    if not all(_accuracy_agrees(site, tally) for tally in tallies):
        return False
    for name, constraint in site.fairness.items():
        low = math.nan if constraint.low is None else constraint.low
        high = math.nan if constraint.high is None else constraint.high
        if constraint.verdict != verdict(DEFINITIONS[name], constraint.tolerance, low, high):
            return False
        if not math.isclose(constraint.test or 0, worst_gap(DEFINITIONS[name], tallies) or 0):
            return False
    return True


def _accuracy_agrees(site: SiteResults, tally: Tally) -> bool:
    """The counts give the accuracy only where every held-out row is in a group."""
    if tally.counts.sum() != site.rows.test:
        return True
    right = rows_in(ACCURACY.numerator, tally.counts).sum()
    return math.isclose(right, (site.accuracy or 0) * site.rows.test)


def models_agree(models: Models, details: Details) -> bool:
    """Whether these are the weights whose effects the details describe."""
    if models.site_models.keys() != details.sites.keys():
        return False
    features = {feature.name: feature for feature in models.encoding.features}
    for name, points in details.encoding.points.items():
        feature = features.get(name)
        if isinstance(feature, CurveFeature) and list(feature.knots) != points:
            return False
    for name, fitted in models.site_models.items():
        if fitted.model.is_additive != (details.model != "mlp"):
            return False
        for effect in details.sites[name].effects:
            feature = features.get(effect.feature)
            if feature is None or not _same_shape(feature, fitted.parameters.direct, effect):
                return False
    return True


def _same_shape(feature: Feature, all_weights: np.ndarray, effect: Effect) -> bool:
    """Effects are centred, so they differ from the weights by one constant."""
    weights = all_weights[feature.start : feature.start + feature.slots]
    if isinstance(feature, CategoryFeature) and isinstance(effect, CategoryEffect):
        by_category = dict(effect.categories)
        slots = [slot for slot, name in enumerate(feature.categories) if name in by_category]
        expected, drawn = weights[slots], [by_category[feature.categories[slot]] for slot in slots]
    elif isinstance(feature, CurveFeature) and isinstance(effect, CurveEffect):
        expected, drawn = weights[:-1], effect.curve
    elif isinstance(feature, LinearFeature) and isinstance(effect, CurveEffect):
        expected, drawn = weights[0] * _LINE_DRAWN_AT, effect.curve
    else:
        return False
    if len(drawn) != len(expected):
        return False
    return not drawn or bool(np.ptp(expected - drawn) < _ROUNDING)


def estimated_profile(encoding: Encoding, detail: SiteDetails) -> np.ndarray:
    """[field, feature]: ranges from the shared encoding, and blanks from the site's effects."""
    never_blank = {effect.feature for effect in detail.effects if _is_never_blank(effect)}
    most_blanks = len(encoding.features) - max(len(never_blank), 1)
    by_feature = []
    for feature in encoding.features:
        known = {"rows": _ROWS_STOOD_FOR, "most_blanks": most_blanks, **_estimated_range(feature)}
        if feature.name in never_blank:
            known["blanks"] = 0
        by_feature.append([known.get(field, np.nan) for field in Profile._fields])
    return np.array(by_feature, np.float64).T


def _is_never_blank(effect: Effect) -> bool:
    if isinstance(effect, CurveEffect):
        return effect.missing is None
    if isinstance(effect, CategoryEffect):
        return not effect.more and "(missing)" not in dict(effect.categories)
    return False


def _estimated_range(feature: Feature) -> dict[str, float]:
    """By field of `Profile`, what the encoding says of a feature's numbers."""
    if isinstance(feature, CategoryFeature):
        return {}
    fields: dict[str, float] = {"numbers": _ROWS_STOOD_FOR, "sizes": _ROWS_STOOD_FOR}
    if isinstance(feature, CurveFeature):
        low, high = feature.knots[0], feature.knots[-1]
        sizes = [abs(knot) for knot in feature.knots if knot]
        fields |= {"small": min(sizes), "median_size": float(np.median(sizes)), "large": max(sizes)}
    else:
        reach = _DEVIATIONS * feature.scale
        low, high = feature.centre - reach, feature.centre + reach
    span = high - low
    return fields | {"lowest": low - span, "low": low, "high": high, "highest": high + span}
