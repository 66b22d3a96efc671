"""Fair representations (He, Burghardt and Lerman, 2020).

Each feature loses its linear projection on the centred indicators of the groups. That projection is
the group's mean less the overall mean, so it is kept as one shift for each group and the rows stay
sparse.
"""

import numpy as np

from evenhand.encoding.design import Design


def group_shifts(design: Design, codes: np.ndarray, groups: int, slots: int) -> np.ndarray:
    """(groups, slots): what to take off the features of each group's rows."""
    known = codes >= 0
    places = codes[known, None].astype(np.intp) * slots + design.index[known]
    sums = np.bincount(places.ravel(), design.value[known].ravel(), groups * slots)
    sums = sums.reshape(groups, slots)
    rows = np.bincount(codes[known], minlength=groups)[:, None]
    shifts = sums / np.maximum(rows, 1) - sums.sum(axis=0) / max(rows.sum(), 1)
    return np.where(rows > 0, shifts, 0).astype(np.float32)
