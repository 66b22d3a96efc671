"""What passes between the coordinator and the sites for `federation_fairness`, after `Repair`.

A draft is one model at each site. Draft 0 is under the sites' own constraints alone, and a request
that makes another gives it its `step`. No two requests of a run have the same step.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.protocol.messages import Message, SumRequest

OWN_ONLY = 0


@dataclass(frozen=True)
class AcrossSites(Message):
    """Base of the requests."""


@dataclass(frozen=True)
class AskGroupTable(AcrossSites, SumRequest):
    """Asks for a `GroupTable` of so many cells."""

    cells: int


@dataclass(frozen=True)
class GroupTable(Message):
    """Hashes of the names of the site's groups, in a table whose sum hides who has which."""

    table: np.ndarray


@dataclass(frozen=True)
class AskGroupSizes(AcrossSites, SumRequest):
    """Names every site's groups, and asks for `GroupSizes`."""

    groups: list[str]


@dataclass(frozen=True)
class GroupSizes(Message):
    """How many of the site's training rows are behind each rate that the federation bounds."""

    sizes: np.ndarray  # by rate: the sum of their weights
    squares: np.ndarray  # and of those weights' squares
    rows: np.ndarray  # (1,)
    # The cost of errors if every row were decided positive, and if every row were decided wrongly.
    costs: np.ndarray


@dataclass(frozen=True)
class AskHits(AcrossSites, SumRequest):
    """Asks for the `Hits` of draft 0."""


@dataclass(frozen=True)
class Hits(Message):
    """Counts of a draft model's decisions by group, and of its errors, on the training rows."""

    hits: np.ndarray  # by rate
    cost: np.ndarray  # (1,): of its errors, less that of deciding every row negative


@dataclass(frozen=True)
class AskResponse(AcrossSites, SumRequest):
    """Asks for the `Response` to these prices."""

    step: int
    priced: np.ndarray  # the places of some rates
    prices: np.ndarray  # of a hit in each
    is_free: bool  # as if the site had no constraint of its own


@dataclass(frozen=True)
class Response(Message):
    """Counts by group that the site expects at the shared prices, and how they move with them."""

    hits: np.ndarray  # by priced rate
    sensitivity: np.ndarray  # the hits that one rate loses for a unit of another's price


@dataclass(frozen=True)
class Settle(AcrossSites, SumRequest):
    """Asks for a draft at these prices that keeps the site's own constraints, and its `Hits`."""

    step: int
    priced: np.ndarray
    prices: np.ndarray
    is_free: bool
    may_stay: bool  # near its earlier model, in a retraining


@dataclass(frozen=True)
class AskOffers(AcrossSites, SumRequest):
    """Asks for the `Offers` of a draft."""

    step: int
    draft: int


@dataclass(frozen=True)
class Offers(Message):
    """A histogram, for each group, of how near the site's training rows are to the threshold."""

    hits: np.ndarray  # (lost or gained, rates, bins of effort)


@dataclass(frozen=True)
class TakeOffers(AcrossSites, SumRequest):
    """Asks for a draft that makes good the cheapest offers of another, and for its `Hits`."""

    step: int
    draft: int
    bins: np.ndarray  # by rate: how many bins of gains are taken, or if negative, of losses
    planned: np.ndarray  # the federation's hits, if every site does its part
    sizes: np.ndarray  # the federation's, with 0 for a rate that is left out
    slacks: np.ndarray  # by family of rates


@dataclass(frozen=True)
class Conclude(AcrossSites):
    """Names the draft that is final, and tells how the federation's bounds stand under it."""

    draft: int
    bounds: list[dict[str, Any]]


@dataclass(frozen=True)
class JoinBounds(AcrossSites):
    """Gives a newcomer the federation's prices and its summed counts. It sends nothing back."""

    tally: dict[str, Any]
