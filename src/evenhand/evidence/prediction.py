"""How well each site's scores rank its held-out rows and its risks match them, by group too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from evenhand.dataset.holdings import SiteData
from evenhand.evidence.auc import areas
from evenhand.evidence.calibration import Calibration, calibrations
from evenhand.evidence.gaps import none_if_nan
from evenhand.evidence.net_benefit import NetBenefit, decision_curves, thresholds_around
from evenhand.evidence.performance import Performance, log_odds_of_class
from evenhand.fairness.intervals import SMALL_GROUP

# Every site and group has a decision curve. So among very many, each has fewer points.
_THRESHOLDS, _THRESHOLDS_AMONG_MANY = 9, 5
_MANY_CURVES = 2_000


@dataclass(frozen=True, kw_only=True)
class GroupPerformance:
    """As the site's figures: the AUC is of the score, and the others are of the risk."""

    auc: float | None
    auc_low: float | None
    auc_high: float | None
    brier: float | None
    calibration_slope: float | None
    calibration_intercept: float | None
    net_benefit: tuple[NetBenefit, ...]  # empty for a small group, whose curve would be noise


class Scored(NamedTuple):
    """A site, and the log-odds of its held-out rows."""

    site: SiteData
    score: np.ndarray
    risk: np.ndarray


class Prediction(NamedTuple):
    calibration: Calibration
    net_benefit: tuple[NetBenefit, ...]
    by_group: dict[str, dict[str, GroupPerformance]]  # by grouping and group
    by_class: tuple[Calibration, ...] = ()  # with `classes`, of each against the others

    def added_to(self, measured: Performance) -> Performance:
        if not (self.by_class and measured.by_class):
            return measured
        by_class = {
            name: replace(one, brier=brier, calibration_slope=slope, calibration_intercept=level)
            for (name, one), (brier, slope, level) in zip(
                measured.by_class.items(), self.by_class, strict=True
            )
        }
        return replace(measured, by_class=by_class)


class _Parts(NamedTuple):
    """A site's held-out rows, once as part 0 and once more for each group that they are in."""

    row: np.ndarray
    part: np.ndarray
    sizes: np.ndarray  # by part


def predictions(sites: Sequence[Scored]) -> list[Prediction]:
    """All sites' calibrations are fitted at once, since there may be thousands."""
    if sites and sites[0].site.classes:
        return _with_classes(sites)
    parts = [_parts(scored.site) for scored in sites]
    labels, risks, weights = [], [], []
    for (site, _, risk), (row, _, sizes) in zip(sites, parts, strict=True):
        weight = np.ones(len(risk)) if site.test.weight is None else site.test.weight
        for rows in np.split(row, sizes.cumsum()[:-1]):
            labels.append(site.test.label[rows])
            risks.append(risk[rows])
            weights.append(weight[rows])
    fitted = iter(calibrations(labels, risks, weights))
    points = _THRESHOLDS if len(labels) <= _MANY_CURVES else _THRESHOLDS_AMONG_MANY
    return [_prediction(*one, fitted, points) for one in zip(sites, parts, strict=True)]


def _with_classes(sites: Sequence[Scored]) -> list[Prediction]:
    """The Brier score is the sum of the classes' own, so it lies between 0 and 2."""
    labels, risks, weights = [], [], []
    for site, _, risk in sites:
        for place in range(len(site.classes)):
            labels.append(site.test.label == place)
            risks.append(log_odds_of_class(risk, place))
            weights.append(np.ones(len(risk)) if site.test.weight is None else site.test.weight)
    fitted, found = iter(calibrations(labels, risks, weights)), []
    for scored in sites:
        by_class = tuple(next(fitted) for _ in scored.site.classes)
        briers = [one.brier for one in by_class if one.brier is not None]
        found.append(Prediction(Calibration(sum(briers) if briers else None), (), {}, by_class))
    return found


def _parts(site: SiteData) -> _Parts:
    rows, sizes = [np.arange(len(site.test))], [len(site.test)]
    for grouping in site.test.groupings:
        ungrouped, *in_groups = np.bincount(grouping.codes + 1, minlength=len(grouping.groups) + 1)
        rows.append(np.argsort(grouping.codes, kind="stable")[ungrouped:])
        sizes += in_groups
    return _Parts(np.concatenate(rows), np.repeat(np.arange(len(sizes)), sizes), np.array(sizes))


def _prediction(
    scored: Scored, parts: _Parts, fitted: Iterator[Calibration], points: int
) -> Prediction:
    """Takes one of `fitted` for each of the site's parts."""
    site, test, (row, part, sizes) = scored.site, scored.site.test, parts
    label = test.label[row]
    weight, unit = (None if one is None else one[row] for one in (test.weight, test.unit))
    prevalence = np.average(site.train.label, weights=site.train.weight) if len(site.train) else 0.5
    thresholds = thresholds_around(float(prevalence), points, site.settings.decision.cost_ratio)
    risk = expit(scored.risk[row].astype(np.float64))
    curves = decision_curves(part, len(sizes), label, risk, weight, thresholds)
    ranked = np.column_stack(areas(part, len(sizes), label, scored.score[row], weight, unit))

    def of_group(position: int) -> GroupPerformance:
        auc, low, high = map(none_if_nan, ranked[position].tolist())
        brier, slope, intercept = next(fitted)
        return GroupPerformance(
            auc=auc,
            auc_low=low,
            auc_high=high,
            brier=brier,
            calibration_slope=slope,
            calibration_intercept=intercept,
            net_benefit=curves[position] if sizes[position] >= SMALL_GROUP else (),
        )

    overall, groups = next(fitted), map(of_group, range(1, len(sizes)))
    by_group = {
        grouping.name: {name: next(groups) for name in grouping.shown}
        for grouping in test.groupings
    }
    by_group.pop("", None)  # A site with no sensitive column has one grouping with no name.
    return Prediction(overall, curves[0], by_group)
