"""Whether a site has rows enough to set some aside for its guarantee."""

import numpy as np

from evenhand.config import SiteSettings
from evenhand.dataset.holdings import Grouping, Rows, TooFewRows
from evenhand.dataset.splits import RESERVED_SHARE
from evenhand.fairness.prospects import Prospects
from evenhand.fairness.settling import round_up


def too_few_to_reserve(
    settings: SiteSettings, fairness: dict[str, float], train: Rows, favours_positive: bool
) -> TooFewRows | None:
    """None if the site wants no guarantee, or if its check of these constraints could pass."""
    if settings.guarantee is None or not fairness:
        return None
    lone_columns = [name for grouping in train.groupings for name in _lone_columns(grouping)]
    if lone_columns:
        return TooFewRows(None, tuple(lone_columns))
    is_favourable = train.label == favours_positive
    strata = [RESERVED_SHARE * _people(each, is_favourable, train.unit) for each in train.groupings]
    selected = expected_selected(settings, train, favours_positive)
    prospects = Prospects(fairness, settings.guarantee, strata, selected)
    if prospects.could_pass:
        return None
    shortfall = prospects.shortfall
    return TooFewRows(round_up(shortfall * RESERVED_SHARE * len(train)) if shortfall else None)


def _lone_columns(grouping: Grouping) -> tuple[str, ...]:
    """The sensitive columns that have no two groups to compare."""
    return (grouping.name,) if len(grouping.groups) < 2 else grouping.single_valued


def _people(grouping: Grouping, is_favourable: np.ndarray, unit: np.ndarray | None) -> np.ndarray:
    """[group, label is favourable]: the rows, where those of one unit count once."""
    cells = 2 * len(grouping.groups)
    in_a_group = grouping.codes >= 0
    cell = (2 * grouping.codes + is_favourable)[in_a_group]
    if unit is not None:
        cell = np.unique(unit[in_a_group].astype(np.int64) * cells + cell) % cells
    return np.bincount(cell, minlength=cells).reshape(-1, 2)


def expected_selected(settings: SiteSettings, train: Rows, favours_positive: bool) -> float:
    """The site's own share, or else that of its labels, with their odds moved by a cost ratio."""
    decision, positive = settings.decision, float(np.average(train.label, weights=train.weight))
    costly = positive * (decision.cost_ratio or 1)
    flagged = decision.share or costly / (costly + 1 - positive)
    return flagged if favours_positive else 1 - flagged
