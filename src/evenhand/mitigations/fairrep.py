"""Fair representations (He, Burghardt and Lerman, 2020), or Fairlearn's correlation remover.

Each feature loses its linear projection on the centred indicators of the groups:

    x ← x − (mean of x in the row's group − mean of x)

That is kept as one shift for each group, so the rows stay sparse.
"""

import numpy as np

from evenhand.encoding.design import Design
from evenhand.mitigations.base import Mitigation


class FairRepresentation(Mitigation[None]):
    acts_without_constraint = True
    needs_groups = True
    reads_group = True

    def feature_shifts(self, position: int) -> np.ndarray:
        sites, model = self.problem.sites, self.problem.model
        joint, design = sites.rows[position].joint, model.design(sites.site_design(position))
        return group_shifts(design, joint.codes, len(joint.groups), model.slots)


def group_shifts(design: Design, codes: np.ndarray, groups: int, slots: int) -> np.ndarray:
    """(groups, slots). Rows with no group are left out, and a group with no rows gets no shift."""
    has_group = codes >= 0
    group_and_slot = codes[has_group, None].astype(np.intp) * slots + design.index[has_group]
    sums = np.bincount(group_and_slot.ravel(), design.value[has_group].ravel(), groups * slots)
    sums = sums.reshape(groups, slots)
    rows = np.bincount(codes[has_group], minlength=groups)[:, None]
    group_means = sums / np.maximum(rows, 1)
    overall_mean = sums.sum(axis=0) / max(rows.sum(), 1)
    return np.where(rows > 0, group_means - overall_mean, 0).astype(np.float32)


MITIGATION = FairRepresentation
