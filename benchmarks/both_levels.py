"""The best rule for demographic parity between two groups, at each site and over all of them.

A linear programme decides each training row, given its chances of the label and of the group. Its
dual prices then decide any row, without reading the group (Xian and Zhao, 2024).
"""

import numpy as np
import polars as pl
from scipy import sparse
from scipy.optimize import linprog


def decide(
    rows: pl.DataFrame, site_tolerance: float | None, federation_tolerance: float
) -> np.ndarray:
    """`rows` has `site`, `held_out`, `risk` and `group_chance`."""
    site, train = rows["site"].to_numpy(), ~rows["held_out"].to_numpy()
    chance, gain = rows["group_chance"].to_numpy(), 2 * rows["risk"].to_numpy() - 1
    levels = [(site == name, site_tolerance) for name in np.unique(site) if site_tolerance]
    levels.append((np.ones(len(site), bool), federation_tolerance))

    exposures, limits = [], []
    for among, tolerance in levels:
        share = chance[among & train].mean()
        exposure = among * (chance / share - (1 - chance) / (1 - share))
        exposures += [sparse.csr_array(sign * exposure[None]) for sign in (1, -1)]
        limits += [tolerance * (among & train).sum()] * 2
    exposure = sparse.vstack(exposures, format="csr")
    # Presolving a row that has every variable takes minutes.
    solver = {"method": "highs-ipm", "options": {"presolve": False}}
    best = linprog(-gain[train], exposure[:, train], limits, bounds=(0, 1), **solver)
    assert best.success, best.message
    return gain + best.ineqlin.marginals @ exposure > 0
