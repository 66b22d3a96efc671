"""The messages of pretraining. None depends on a constraint, and all but a newcomer's are summed.

The first line of each reply's docstring is shown to users, as what that message discloses.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenhand.protocol.messages import Message, SumRequest


@dataclass(frozen=True)
class AboutModel(SumRequest):
    """Base of the requests. A site can answer any of them again."""

    encoding: dict[str, Any]
    of_class: int = field(default=0, kw_only=True)  # with classes, the one that counts as positive


@dataclass(frozen=True)
class AskSlotCounts(AboutModel):
    """Asks how the rows are spread over the model's weights."""


@dataclass(frozen=True)
class SlotCounts(Message):
    """Counts of rows: all, those with a positive label, and those behind each weight."""

    by_slot: np.ndarray  # with the bias last, which every row fills
    positives: np.ndarray


@dataclass(frozen=True)
class AboutWeights(AboutModel):
    """Base of the requests about shared weights, to which each site adds its own intercept."""

    # The direct unit's, with the bias last. Once there is a hidden layer, a column for each unit.
    weights: np.ndarray
    # With classes, the weights of them all: [class, slot]. `weights` are tried for `of_class`.
    held: np.ndarray = field(default_factory=lambda: np.zeros(0), kw_only=True)


@dataclass(frozen=True)
class AskGradient(AboutWeights):
    """Asks for the loss and its gradient."""


@dataclass(frozen=True)
class Gradient(Message):
    """The loss of the shared weights on the site's rows, and its gradient."""

    loss: np.ndarray
    by_slot: np.ndarray


@dataclass(frozen=True)
class AskCurvature(AboutWeights):
    """Asks for the loss's curvature: in full among the `core` slots, from one row in `stride`."""

    core: np.ndarray
    stride: int


@dataclass(frozen=True)
class Curvature(Message):
    """The curvature of the loss: weighted counts of rows behind each weight, and each two."""

    core: np.ndarray  # the upper triangle
    mass: np.ndarray  # by slot, like the next
    with_bias: np.ndarray


@dataclass(frozen=True)
class AskPairCells(AboutWeights):
    """Asks what the weights get wrong in each cell of every pair of these columns."""

    columns: list[str]
    levels: list[list[int]]
    stride: int


@dataclass(frozen=True)
class PairCells(Message):
    """For each pair of columns, a coarse table of the shared model's errors and their variance."""

    errors: np.ndarray
    variances: np.ndarray


@dataclass(frozen=True)
class AskLackedTable(AboutModel):
    """Asks which sets of features some site goes without, in a table of so many cells."""

    cells: int


@dataclass(frozen=True)
class LackedTable(Message):
    """Which features the site goes without. The sum shows each such set, but not whose it is."""

    table: np.ndarray  # see `name_table`; a name is a bit for each feature, in hexadecimal


@dataclass(frozen=True)
class AskLacked(Message):
    """Asks a site that joins, and so is in no sum, which of the features it goes without."""

    encoding: dict[str, Any]


@dataclass(frozen=True)
class Lacked(Message):
    """The names of the features that the site goes without."""

    patterns: list[list[str]]  # each different list among the host's sites


@dataclass(frozen=True)
class AskOverlap(AboutWeights):
    """Asks how much of the federation has each term, and each two."""


@dataclass(frozen=True)
class Overlap(Message):
    """For each two columns that the site has, a weighted count of its rows."""

    weight: np.ndarray  # (terms, terms)
    sites: np.ndarray  # by term


@dataclass(frozen=True)
class AboutOwnFits(AboutWeights):
    """Base of the requests for which each site fits its rows near the weights."""

    site_variances: np.ndarray  # as in `Pretrained`, like the next two
    patterns: np.ndarray
    shifts: np.ndarray


@dataclass(frozen=True)
class AskDifferences(AboutOwnFits):
    """Asks how far each site's own fit is from the weights, under these variances."""

    rows: int  # in the whole federation
    freedom: np.ndarray  # of the shared weights, by coordinate of the features' terms and the bias


@dataclass(frozen=True)
class Differences(Message):
    """For each column, a few numbers on how much the site differs from the shared model."""

    score: np.ndarray
    information: np.ndarray


@dataclass(frozen=True)
class AskGroups(AboutModel):
    """Asks which groups the sites have."""


@dataclass(frozen=True)
class GroupHashes(Message):
    """Hashes of the names of the site's sensitive columns and groups."""

    sites: np.ndarray  # by bucket


@dataclass(frozen=True)
class AskGroupMoments(AskCurvature):
    """Asks how the features go with each of these groups."""

    groups: np.ndarray


@dataclass(frozen=True)
class GroupMoments(Message):
    """Weighted sums of each feature by group, and of the shared model's scores."""

    core: np.ndarray  # as in `Curvature`
    with_group: np.ndarray  # (groups, slots)
    by_group: np.ndarray  # (groups, 2): the weight of the sites that have it, and its variation
    overall: np.ndarray  # rows, then sums of the logit, its square, the weight and its square


@dataclass(frozen=True)
class AskReferenceGaps(AboutWeights):
    """Asks for the gaps of the reference rules."""

    groups: np.ndarray
    group_weights: np.ndarray
    scales: np.ndarray


@dataclass(frozen=True)
class ReferenceGaps(Message):
    """Gaps between groups under a fixed grid of rules, whatever the site's own constraint."""

    sums: np.ndarray  # (groups, price, sums, stratum, threshold)
