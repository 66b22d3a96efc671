"""Gaps among classes, and the best rule that bounds them, as LinearPost finds it.

That is the post-processing of Xian and Zhao (2024). It takes each row's chance of each group and
label together, and counts the rates by those chances, so that it does not read the group to decide.
A linear programme gives the best randomised decisions, and its dual the rule for any other row.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


def compared(definition: str, classes: int) -> list[tuple[list[int], int]]:
    """For each rate, the labels of the rows that it counts, and the class that they are given."""
    every = list(range(classes))
    return {
        "demographic_parity": [(every, given) for given in every],
        "equal_opportunity": [([given], given) for given in every],
        "equalized_odds": [([label], given) for label in every for given in every],
    }[definition]


def gap(
    definition: str, classes: int, label: np.ndarray, decided: np.ndarray, group: np.ndarray
) -> float:
    """NaN if no two groups have a rate."""
    spreads = []
    for labels, given in compared(definition, classes):
        rows = np.isin(label, labels)
        rates = [np.mean(decided[rows & (group == g)] == given) for g in np.unique(group[rows])]
        spreads += [np.ptp(rates)] if len(rates) > 1 else []
    return max(spreads, default=np.nan)


def decide(chances: np.ndarray, train: np.ndarray, definition: str, tolerance: float) -> np.ndarray:
    """One site's classes, from `chances` (rows, groups, classes). The rule is fitted on `train`."""
    _, groups, classes = chances.shape
    rates = compared(definition, classes)
    # (rates, groups, rows, classes): what giving a row a class adds to a group's rate.
    adds = np.zeros((len(rates), groups, len(chances), classes))
    for place, (labels, given) in enumerate(rates):
        counted = chances[:, :, labels].sum(axis=2)
        adds[place, :, :, given] = (counted / counted[train].sum(axis=0)).T
    adds = adds.reshape(-1, len(chances), classes)
    right, rows = chances.sum(axis=1), np.count_nonzero(train)

    # The unknowns are the decisions, and then a centre for each rate, near which every group's is.
    centres = sparse.kron(sparse.eye_array(len(rates)), np.ones((groups, 1)))
    off_centre = rows * sparse.hstack([adds[:, train].reshape(len(adds), -1), -centres])
    one_class = sparse.kron(sparse.eye_array(rows), np.ones((1, classes)))
    solved = linprog(
        np.append(-right[train].ravel(), np.zeros(len(rates))),
        A_ub=sparse.vstack([off_centre, -off_centre]),
        b_ub=np.full(2 * len(adds), rows * tolerance / 2),
        A_eq=sparse.hstack([one_class, sparse.csr_array((rows, len(rates)))]),
        b_eq=np.ones(rows),
    )
    above, below = solved.ineqlin.marginals.reshape(2, -1)
    return (right + rows * np.tensordot(above - below, adds, 1)).argmax(axis=1)
