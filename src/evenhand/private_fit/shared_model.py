"""All that a private federation has learned, and one site's reading of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.dataset.holdings import SiteData
from evenhand.learning import reference_rules
from evenhand.learning.pretrained import Pretrained
from evenhand.private_fit.borrowing import Borrowed
from evenhand.private_fit.columns import group_bucket


@dataclass(frozen=True)
class Learned:
    columns: dict[str, Any]  # `SharedColumns`
    # By group: its bucket, and that of the one other group of its grouping, or else -1.
    groups: list[int]
    opposites: list[int]
    weights: np.ndarray  # (models, slots): the label's, and then each group's
    scales: np.ndarray  # as in `Pretrained`, like the next
    gaps: np.ndarray
    doubts: np.ndarray  # by model, from 0 to 1: see `Descent`

    def lent_to(
        self, site: SiteData, shared: Borrowed, weights: np.ndarray, intercept: float
    ) -> Pretrained:
        """For the site's prices. `weights` are the label's among `shared`, packed.

        The pooled rules have no site's intercept, so the site's own is taken out of them again.
        """
        lent = []
        for grouping in site.train.groupings:
            for code, group in enumerate(grouping.groups):
                bucket = group_bucket(grouping.name, group)
                if bucket in self.groups:
                    place = self.groups.index(bucket)
                    own, gaps = shared.weights[1 + place], self.gaps[place]
                elif bucket in self.opposites:
                    place = self.opposites.index(bucket)
                    own, gaps = -shared.weights[1 + place], self.gaps[place, :, ::-1].copy()
                    own[-1] += 1
                    gaps[0] *= -1
                else:
                    continue
                scales, doubt = self.scales[place] + [intercept, 0, 0], self.doubts[1 + place]
                lent.append((reference_rules.bucket(grouping, code), own, scales, gaps, doubt))
        if not lent:
            return Pretrained()
        buckets, group_weights, scales, gaps, doubts = map(np.array, zip(*lent, strict=True))
        return Pretrained(
            weights=weights,
            groups=buckets,
            group_weights=group_weights,
            group_leverage=np.zeros(len(lent)),
            group_doubts=doubts,
            scales=scales,
            gaps=gaps,
        )
