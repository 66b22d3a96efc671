"""The smallest change of weights that gives each row its chosen class.

    min |change|²  such that  each row's chosen class leads each of its others

As in `repair_rows` this is a hard-margin support vector machine, here that of Crammer and Singer
(2001). Its dual is solved by non-negative least squares, over the leads that have fallen short.
"""

import numpy as np
from scipy import sparse

from evenhand.constraints.repair_line import CLEARANCE

LEAD = 1e-3  # where a lead that is pushed or held comes to rest
_MOST_ACTIVE_LEADS = 512
_MOST_NEW_LEADS = 128
_MOST_STEPS = 24
_RIDGE = 1e-8  # Rows may be alike, and then their equations are not independent.


def smallest_change(
    matrix: sparse.csr_array, mobility: np.ndarray, logits: np.ndarray, chosen: np.ndarray
) -> np.ndarray | None:
    """(slots, classes), of size Σ change² / mobility. None if none is found."""
    from scipy.linalg import solve_triangular
    from scipy.optimize import nnls

    of_class = np.eye(logits.shape[1])

    def leads(moved: np.ndarray) -> np.ndarray:
        own = np.take_along_axis(moved, chosen[:, None], axis=1)
        return np.where(of_class[chosen], np.inf, own - moved).ravel()

    lead = at_start = leads(logits)
    change, active = np.zeros((len(mobility), len(of_class))), np.zeros(0, np.intp)
    for _ in range(_MOST_STEPS):
        (short,) = (lead < CLEARANCE).nonzero()
        if not len(short):
            return change
        # A lead that has had all the force it wants, and is still short, is out of reach.
        if np.isin(short, active).any() or len(active) > _MOST_ACTIVE_LEADS:
            break
        active = np.append(active, short[np.argsort(lead[short], kind="stable")[:_MOST_NEW_LEADS]])
        row, rival = np.divmod(active, len(of_class))
        sides, levers = of_class[chosen[row]] - of_class[rival], matrix[row] * mobility
        gram = (levers @ matrix[row].T).toarray() * (sides @ sides.T)
        gram.flat[:: len(row) + 1] *= 1 + _RIDGE
        root = np.linalg.cholesky(gram)
        wanted = solve_triangular(root, LEAD - at_start[active], lower=True)
        try:
            force, _ = nnls(root.T, wanted)
        except RuntimeError:  # It has run out of steps.
            break
        change = levers.T @ (force[:, None] * sides)
        lead, active = leads(logits + matrix @ change), active[force > 0]
    return None
