"""What the federation has learned from sums before its rounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import safetensors.numpy

_PREFIX = "pretrained."


def _nothing() -> np.ndarray:
    return np.zeros(0)


@dataclass(frozen=True)
class Pretrained:
    """Under `local` it is empty, since sites borrow nothing.

    With classes, the weights, the variances, each shift and each pattern of the head have an axis
    of the classes in front, and there are no `gaps`.
    """

    weights: np.ndarray = field(default_factory=_nothing)  # packed, and shared by all sites
    # For each component of the features' terms, and the bias: the variance between sites.
    site_variances: np.ndarray = field(default_factory=_nothing)
    # The rest is by group, for those that enough sites have. Each goes by the hash of its name.
    groups: np.ndarray = field(default_factory=_nothing)
    # The weights of the features' slots and the bias, in a linear model of who is in the group.
    group_weights: np.ndarray = field(default_factory=_nothing)
    group_leverage: np.ndarray = field(default_factory=_nothing)  # of a row of weight 1
    group_doubts: np.ndarray = field(default_factory=_nothing)  # from 0 to 1, under privacy noise
    # (groups, 3): the mean and deviation of the shared logits, and the deviation of that model.
    scales: np.ndarray = field(default_factory=_nothing)
    gaps: np.ndarray = field(default_factory=_nothing)  # see `reference_rules`
    # Where sites lack features: each pattern of those, and what its sites add to the weights.
    patterns: np.ndarray = field(default_factory=_nothing)
    shifts: np.ndarray = field(default_factory=_nothing)
    head: np.ndarray = field(default_factory=_nothing)  # of `fhn`'s hypernetwork: [pattern, slot]
    # Packed: what a newcomer's shift is made from. It alone stays with the coordinator.
    equations: np.ndarray = field(default_factory=_nothing)

    def of_class(self, place: int) -> Self:
        """With one class's variances and shifts. A binary label's are returned as they are."""
        variances, shifts = self.site_variances, self.shifts
        return replace(
            self,
            site_variances=variances[place] if variances.ndim == 2 else variances,
            shifts=shifts[:, place] if shifts.ndim == 3 else shifts,
        )

    def arrays(self) -> dict[str, np.ndarray]:
        """For a checkpoint."""
        return {_PREFIX + name: np.array(array, order="C") for name, array in vars(self).items()}

    @classmethod
    def among(cls, arrays: Mapping[str, np.ndarray]) -> Self | None:
        """None if they are those of a run that did not pretrain."""
        own = {
            name.removeprefix(_PREFIX): array
            for name, array in arrays.items()
            if name.startswith(_PREFIX)
        }
        return cls(**own) if own else None

    def packed(self) -> np.ndarray:
        """As one field of a message."""
        for_sites = replace(self, equations=_nothing())
        return np.frombuffer(safetensors.numpy.save(for_sites.arrays()), np.uint8)

    @classmethod
    def unpacked(cls, packed: np.ndarray) -> Self | None:
        return cls.among(safetensors.numpy.load(packed.tobytes())) if packed.size else None
