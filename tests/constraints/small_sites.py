"""Sites small enough for brute force, and their gaps counted row by row."""

import numpy as np

from evenhand.config import SiteSettings
from evenhand.dataset.holdings import Grouping, Rows, SiteData


def small_site(seed, rows, groups, fairness):
    """Every group has both labels. Also returns the generator, for the test's own use."""
    random = np.random.default_rng(seed)
    group = np.append(np.arange(2 * groups) // 2, random.integers(groups, size=rows - 2 * groups))
    label = np.append(np.arange(2 * groups) % 2, random.integers(2, size=rows - 2 * groups)) > 0
    joint = Grouping("group", tuple("abcdef"[:groups]), group.astype(np.int32))
    train = Rows(np.arange(rows), label, joint, (joint,), None)
    settings = SiteSettings(sensitive=["group"], fairness=fairness)
    return SiteData("one", settings, train, train, None, True, {}, (), {}), random


def gap(definition, label, decided, group):
    compared = {
        "demographic_parity": [label | ~label],
        "equal_opportunity": [label],
        "equalized_odds": [label, ~label],
    }[definition]
    groups = np.unique(group)
    return max(np.ptp([decided[rows & (group == g)].mean() for g in groups]) for rows in compared)
