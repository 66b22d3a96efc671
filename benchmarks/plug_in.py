"""The plug-in rule of Xian and Zhao (2024) for demographic parity between two groups.

It puts a price on each row's chance of being in a group, so it does not read the group to decide.
"""

import numpy as np


def decide(
    risk: np.ndarray,
    group_chance: np.ndarray,
    train: np.ndarray,
    group: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """One site's decisions, at the least price that meets the tolerance on its training rows.

    `group` is 0 or 1 for each training row, and `group_chance` each row's chance of being in 1.
    If no price meets the tolerance, the one with the narrowest gap is taken.
    """
    share = group.mean()
    gain, exposure = 2 * risk - 1, group_chance / share - (1 - group_chance) / (1 - share)
    prices = _prices_to_try(gain[train] / exposure[train])
    gaps = np.abs(_gaps(prices, gain[train], exposure[train], group))
    price = prices[np.lexsort([np.abs(prices), np.maximum(gaps, tolerance)])[0]]
    return gain > price * exposure


def _prices_to_try(turning_points: np.ndarray) -> np.ndarray:
    """Zero, and one price between each two at which a training row's decision turns."""
    points = np.unique(turning_points)
    return np.append((points[:-1] + points[1:]) / 2, 0.0)


def _gaps(
    prices: np.ndarray, gain: np.ndarray, exposure: np.ndarray, group: np.ndarray
) -> np.ndarray:
    """At each price, the share selected in group 1 minus that in group 0."""
    turns_at, shares = gain / exposure, []
    for members in (group == 1, group == 0):
        selected_below = np.sort(turns_at[members & (exposure > 0)])
        selected_above = np.sort(turns_at[members & (exposure < 0)])
        selected = len(selected_below) - np.searchsorted(selected_below, prices, side="right")
        shares.append((selected + np.searchsorted(selected_above, prices)) / members.sum())
    return shares[0] - shares[1]
