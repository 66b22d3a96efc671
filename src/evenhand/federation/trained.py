"""What training leaves behind."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from evenhand.across_sites.outcome import SharedBound
from evenhand.across_sites.tally import Tally
from evenhand.dataset.holdings import SiteData
from evenhand.encoding.design import Design
from evenhand.encoding.features import Encoding
from evenhand.models.fitted import FittedModel

# An unconstrained model is that of a run with no constraints, or else a site's own estimate of it.
Basis = Literal["retrained", "refitted"]


@dataclass(frozen=True)
class Checkpoint:
    """Enough to go on after `round` finished rounds. It holds no rows."""

    round: int
    sites: tuple[str, ...]
    encoding: Encoding
    arrays: dict[str, np.ndarray]


@dataclass(frozen=True)
class Earlier:
    """What a retraining starts from."""

    encoding: Encoding
    models: dict[str, FittedModel]  # by site, for those that are to stay near theirs


@dataclass(frozen=True)
class Curve:
    """A site's progress on its training rows. A round that it sat out holds NaN."""

    rounds: np.ndarray
    loss: np.ndarray
    accuracy: np.ndarray
    # How far the worst constraint is past its tolerance: 0 when all hold, NaN with none.
    excess: np.ndarray


@dataclass(frozen=True)
class Sent:
    """One type of message that left a site."""

    type: str
    meaning: str
    count: int
    numbers: int  # in the longest message
    summed: bool  # whether the coordinator needs only the sum over sites


@dataclass(frozen=True)
class Spent:
    """The differential privacy of all that left a site."""

    epsilon: float
    delta: float


class OwnRows(NamedTuple):
    """In a private run each site has an encoding of its own. Its `Rows.source` indexes these."""

    features: pl.DataFrame
    design: Design


@dataclass(frozen=True)
class TrainedSite:
    data: SiteData
    model: FittedModel
    mitigation: str
    # For the report's comparisons: the same constraints with no federation, and the reverse.
    alone: FittedModel | None
    unconstrained: FittedModel | None
    curve: Curve
    sent: tuple[Sent, ...]
    warnings: tuple[str, ...]
    # In the encoding of `model`, but shaped by no constraint and reading no group: the sigmoid of
    # its logit is the calibrated chance of `positive`.
    risk: FittedModel | None = None
    is_reversed: bool = False  # its labels run against the federation's model
    # These two only in a private run.
    own: OwnRows | None = None
    spent: Spent | None = None
    # Only with `federation_fairness`: the model under the site's own constraints and no others.
    own_only: FittedModel | None = None


@dataclass(frozen=True)
class TrainedFederation:
    encoding: Encoding
    design: Design  # of `Holdings.features`, so `Rows.source` indexes it
    sites: tuple[TrainedSite, ...]
    unconstrained_basis: Basis = "retrained"
    # Where the unconstrained models have an encoding of their own, the rows in that one.
    unconstrained_design: Design | None = None
    shared_bounds: tuple[SharedBound, ...] = ()  # one for each of `federation_fairness`
    tally_after_join: Tally | None = None  # for the checkpoint, so that later joins count these

    def design_of(self, site: TrainedSite) -> Design:
        return site.own.design if site.own else self.design

    def by_encoding(self, features: pl.DataFrame) -> list[tuple["TrainedFederation", pl.DataFrame]]:
        """In parts that each have one encoding, with their tables. `features` is the run's."""
        apart = []
        for site in self.sites:
            if site.own:
                one = replace(self, encoding=site.model.model.encoding, design=site.own.design)
                apart.append((replace(one, sites=(site,)), site.own.features))
        return apart or [(self, features)]
