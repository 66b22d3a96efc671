"""Stands in for what run folders of format 1 lack: digests, and profiles of the training rows."""

import math
from typing import Any

import numpy as np

from evenhand.encoding.features import CategoryFeature, CurveFeature, Encoding, Feature
from evenhand.encoding.profile import Profile
from evenhand.store.models import Models

Json = dict[str, Any]

# The details hold effects to three decimals, and each is a difference of two.
_ROUNDING = 3e-3
_SHARES = ("accuracy", "majority_accuracy", "recall", "precision", "auc", "share_positive")
_DEVIATIONS = 4
# An estimated profile is trusted as far as one of this many rows.
_ROWS_STOOD_FOR = 100


def results_agree(results: Json, manifest: Json) -> bool:
    """Whether the results are of these sites, and their figures follow from their counts."""
    # Imported only here, so that serving does not wait for SciPy.
    from evenhand.evidence.judging import tallies_of
    from evenhand.evidence.results import worst_gap
    from evenhand.fairness.definitions import DEFINITIONS
    from evenhand.fairness.verdicts import verdict

    if results["sites"].keys() != manifest["hashes"].keys():
        return False
    for site in results["sites"].values():
        tallies = tallies_of(site)
        if not all(0 <= (site[key] or 0) <= 1 for key in _SHARES):
            return False
        # Where every held-out row is in a group, the counts give the accuracy.
        for counts in (one.counts for one in tallies if one.counts.sum() == site["rows"]["test"]):
            right = counts[:, 0, 0].sum() + counts[:, 1, 1].sum()
            if not math.isclose(right, (site["accuracy"] or 0) * counts.sum()):
                return False
        for name, entry in site["fairness"].items():
            low, high = (math.nan if entry[end] is None else entry[end] for end in ("low", "high"))
            follows = verdict(DEFINITIONS[name], entry["tolerance"], low, high)
            gap = worst_gap(DEFINITIONS[name], tallies)
            if entry["verdict"] != follows or not math.isclose(entry["test"] or 0, gap or 0):
                return False
    return True


def models_agree(models: Models, details: Json) -> bool:
    """Whether these are the weights whose effects the details describe."""
    features = {feature.name: feature for feature in models.encoding.features}
    knots = {f.name: list(f.knots) for f in features.values() if isinstance(f, CurveFeature)}
    drawn = details["encoding"]["points"]
    if models.site_models.keys() != details["sites"].keys() or knots | drawn != drawn | knots:
        return False
    for name, fitted in models.site_models.items():
        if fitted.model.is_additive == (details["model"] == "mlp"):
            return False
        for effect in details["sites"][name]["effects"]:
            feature = features.get(effect["feature"])
            if feature is None or not _same_shape(feature, fitted.parameters.direct, effect):
                return False
    return True


def _same_shape(feature: Feature, table: np.ndarray, effect: Json) -> bool:
    """Effects are centred, so they differ from the weights by one constant."""
    weights = table[feature.start : feature.start + feature.slots]
    if isinstance(feature, CategoryFeature):
        shown = dict(effect.get("categories", ()))
        slots = [slot for slot, name in enumerate(feature.categories) if name in shown]
        expected, found = weights[slots], [shown[feature.categories[slot]] for slot in slots]
    else:
        expected = weights[:-1] if isinstance(feature, CurveFeature) else weights[0] * np.r_[-2, 2]
        found = effect.get("curve", ())
    return len(found) == len(expected) and (not len(found) or np.ptp(expected - found) < _ROUNDING)


def estimated_profile(encoding: Encoding, detail: Json) -> np.ndarray:
    """[field, feature]: ranges from the shared encoding, and blanks from the site's effects."""
    never_blank = {one["feature"] for one in detail["effects"] if _never_blank(one)}
    most_blanks = len(encoding.features) - max(len(never_blank), 1)
    columns = []
    for feature in encoding.features:
        known = {"rows": _ROWS_STOOD_FOR, "most_blanks": most_blanks, **_estimated_range(feature)}
        known |= {"blanks": 0} if feature.name in never_blank else {}
        columns.append([known.get(field, np.nan) for field in Profile._fields])
    return np.array(columns, np.float64).T


def _never_blank(effect: Json) -> bool:
    if "curve" in effect:
        return effect["missing"] is None
    return not effect["more"] and "(missing)" not in dict(effect["categories"])


def _estimated_range(feature: Feature) -> dict[str, Any]:
    if isinstance(feature, CategoryFeature):
        return {}
    found: dict[str, Any] = dict.fromkeys(("numbers", "sizes"), _ROWS_STOOD_FOR)
    if isinstance(feature, CurveFeature):
        low, high = feature.knots[0], feature.knots[-1]
        sizes = [abs(knot) for knot in feature.knots if knot]
        found |= {"small": min(sizes), "median_size": np.median(sizes), "large": max(sizes)}
    else:
        low, high = (feature.centre + side * _DEVIATIONS * feature.scale for side in (-1, 1))
    span = high - low
    return found | {"lowest": low - span, "low": low, "high": high, "highest": high + span}
