"""The results that a site lets the coordinator see: those that it names, if enough people are
behind them."""

from collections.abc import Collection
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Any

from evenhand.deploy.kits.consent import Item
from evenhand.deploy.site.head_counts import HeadCounts
from evenhand.evidence.performance import ClassPerformance
from evenhand.evidence.results import RiskFigure, SiteResults
from evenhand.evidence.shared import (
    DECIMALS,
    LONGEST_NAMES,
    Disclosure,
    Figure,
    FigureName,
    Figures,
    SharedConstraint,
)

_ACCURACY_FIGURES = ("accuracy", "majority_accuracy", "auc")
_CALIBRATION_FIGURES: tuple[FigureName, ...] = (
    "brier",
    "calibration_slope",
    "calibration_intercept",
)


def disclosed(
    results: SiteResults, share: Collection[Item], people: HeadCounts, floor: int
) -> dict[str, Any]:
    """A `Disclosure`, as it is sent."""
    shared: dict[str, Any] = {}
    if "accuracy" in share:
        shared |= {name: getattr(results, name) for name in _ACCURACY_FIGURES}
    if "verdict" in share and (verdict := results.worst_verdict):
        shared["verdict"] = verdict
    if results.by_class:
        by_class = [
            _figures(of_class, share, people.of_class(place), floor)
            for place, of_class in enumerate(results.by_class.values())
        ]
        if any(by_class):
            shared["by_class"] = by_class
    elif figures := _figures(results, share, people, floor):
        shared["figures"] = figures
    if "gaps" in share:
        shared["fairness"] = _constraints(results, share, people, floor)
        shared["is_constant"] = results.is_constant
        if "sensitive" in share:
            shared["sensitive"] = ", ".join(results.groups)[:LONGEST_NAMES]
    return Disclosure(**shared).model_dump(exclude_unset=True)


def _figures(
    results: SiteResults | ClassPerformance, share: Collection[Item], people: HeadCounts, floor: int
) -> Figures:
    figures: Figures = {}
    has_both_classes = min(people.positive, people.negative) >= floor
    if "auc" in share:
        auc = _rounded(results.auc, results.auc_low, results.auc_high)
        figures["auc"] = auc if has_both_classes else None
    if "recall" in share:
        recall = _rounded(results.recall, results.recall_low, results.recall_high)
        figures["recall"] = recall if people.positive >= floor else None
    if "operating_point" in share:
        is_of_class = isinstance(results, ClassPerformance)
        flagged = _rounded(getattr(results, "share_given" if is_of_class else "share_positive"))
        figures["share_positive"] = flagged if people.held_out >= floor else None
    if "calibration" in share:
        for name in _CALIBRATION_FIGURES:
            figures[name] = _rounded(getattr(results, name)) if has_both_classes else None
    return figures


def _constraints(
    results: SiteResults, share: Collection[Item], people: HeadCounts, floor: int
) -> dict[str, SharedConstraint]:
    constraints = {}
    # By name, since the order in the site's file is no part of what it shares.
    for definition, judged in sorted(results.fairness.items()):
        is_enough = people.in_smallest_group.get(definition, 0) >= floor
        gap = _rounded(judged.test, judged.low, judged.high) if is_enough else None
        constraints[definition] = (
            SharedConstraint(gap=gap, tolerance=judged.tolerance, verdict=judged.verdict)
            if "tolerances" in share
            else SharedConstraint(gap=gap)
        )
    return constraints


def _rounded(value: RiskFigure, low: RiskFigure = None, high: RiskFigure = None) -> Figure | None:
    """An interval is rounded outward, so that it never rules out more than the rows do."""
    if not isinstance(value, float):
        return None
    nearest = round(value, DECIMALS)
    if not (isinstance(low, float) and isinstance(high, float)):
        return Figure(value=nearest)
    return Figure(
        value=nearest,
        low=_to_decimals(min(low, value), ROUND_FLOOR),
        high=_to_decimals(max(high, value), ROUND_CEILING),
    )


def _to_decimals(number: float, rounding: str) -> float:
    return float(Decimal(str(number)).quantize(Decimal(10) ** -DECIMALS, rounding))
