"""A finished model, in NumPy. Training, evidence and prediction all take decisions from here."""

from dataclasses import dataclass

import numpy as np

from evenhand.encoding.design import Design

_CHUNK_ROWS = 65_536


@dataclass(frozen=True)
class FittedModel:
    """One form serves every model.

        first = bias + Σ value · table[index] + group_offsets[group]
        logit = first[0] + relu(first[1:]) · output

    The additive and logistic models have no hidden units, so `first[0]` is their logit. A row is
    decided positive when its logit is above `threshold`.
    """

    table: np.ndarray  # (encoding width, 1 + hidden)
    bias: np.ndarray  # (1 + hidden,)
    output: np.ndarray  # (hidden,)
    threshold: float
    # Only `thresholds` and `fairrep` have groups here, and only they need a row's group.
    groups: tuple[str, ...]
    group_offsets: np.ndarray  # (len(groups), 1 + hidden)

    def logits(self, design: Design, group: np.ndarray | None = None) -> np.ndarray:
        """`group` indexes `groups`; -1, a missing or unseen group, gets no offset."""
        table = self.table.astype(np.float64)
        offsets = np.vstack([self.group_offsets, np.zeros_like(self.bias)])
        logits = np.empty(len(design.index))
        for start in range(0, len(logits), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            terms = table[design.index[rows]] * design.value[rows, :, None]
            first = terms.sum(axis=1) + self.bias
            if self.groups and group is not None:
                first += offsets[group[rows]]
            logits[rows] = first[:, 0] + (np.maximum(first[:, 1:], 0) * self.output).sum(axis=1)
        return logits
