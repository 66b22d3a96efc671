"""Who was selected, among the held-out and the unlabelled rows together. It knows of no label."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from evenhand.evidence.performance import share
from evenhand.fairness.definitions import SHARE_SELECTED
from evenhand.fairness.tally import Tally, no_incomplete_rows


@dataclass(frozen=True, kw_only=True)
class Selected:
    rows: int
    counts: list[int]  # [selected]
    weighted: list[float] | None = None  # likewise, with `weight`
    effective: float | None = None  # the effective sample size, with `unit` or `weight`
    share_selected: float | None


@dataclass(frozen=True, kw_only=True)
class Selections:
    """Under one grouping."""

    groups: dict[str, Selected]
    ungrouped: Selected | None = None

    def as_tally(self, name: str, single_valued: tuple[str, ...]) -> Tally:
        """It counts every label as unfavourable, so only its share selected has a meaning."""
        groups = self.groups.values()
        sizes = [group.effective for group in groups if group.effective is not None]
        rows, incomplete = self._tables("counts")
        counted = Tally(
            name,
            tuple(self.groups),
            rows,
            {SHARE_SELECTED.name: np.array(sizes)} if sizes else None,
            incomplete,
            single_valued,
        )
        if any(one.weighted for one in (*groups, self.ungrouped) if one is not None):
            return counted.weighted(*self._tables("weighted"))
        return counted

    def _tables(self, field: str) -> tuple[np.ndarray, np.ndarray | None]:
        by_group = np.array([getattr(group, field) for group in self.groups.values()])
        counts = np.stack([by_group, 0 * by_group], axis=-2).reshape(-1, 2, 2)
        if self.ungrouped is None:
            return counts, None
        ungrouped = np.array(getattr(self.ungrouped, field))
        incomplete = no_incomplete_rows(len(counts)).astype(ungrouped.dtype)
        incomplete[-1, 0, :2] = ungrouped
        return counts, incomplete


def selections(tally: Tally) -> Selections:
    sizes: Mapping[int, float] = {}
    if tally.effective is not None:
        sizes = dict(enumerate(tally.sizes(SHARE_SELECTED).tolist()))

    def selected(rows: np.ndarray, weights: np.ndarray, size: float | None) -> Selected:
        """Both arrays are [label, selected]."""
        by_decision = weights.sum(axis=0)[:2]
        return Selected(
            rows=int(rows.sum()),
            counts=rows.sum(axis=0)[:2].tolist(),
            weighted=by_decision.tolist() if tally.is_weighted else None,
            effective=size,
            share_selected=share(by_decision[1], by_decision.sum()),
        )

    real, ungrouped = tally.unweighted, None
    if real.incomplete is not None and tally.incomplete is not None:
        ungrouped = selected(real.incomplete[-1], tally.incomplete[-1], None)
    groups = {
        name: selected(real.counts[position], tally.counts[position], sizes.get(position))
        for position, name in enumerate(tally.groups)
    }
    return Selections(groups=groups, ungrouped=ungrouped)
