"""What a mitigation is given: the sites' training rows, their model and their constraints."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.constraints import operating_point
from evenhand.constraints.excess import Constraints
from evenhand.constraints.pairwise import PairwiseConstraints
from evenhand.constraints.repair import RepairProblem
from evenhand.constraints.strata import constraints_of
from evenhand.encoding.stacked import StackedSites
from evenhand.models.model import Model


class Samples(NamedTuple):
    """What the loss takes of each stacked row."""

    target: np.ndarray
    weight: np.ndarray


class Decisions(NamedTuple):
    positive: np.ndarray  # by row; with classes, the class
    threshold: np.ndarray  # by site


@dataclass(frozen=True)
class TrainingProblem:
    sites: StackedSites
    model: Model

    @cached_property
    def constraints(self) -> tuple[Constraints | None, ...]:
        """By site. None where a site has nothing to compare."""
        return tuple(map(constraints_of, self.sites.sites, self.sites.rows))

    @cached_property
    def steered(self) -> "TrainingProblem":
        """With the unlabelled rows that steer. Prices and the repair work on this one."""
        sites = self.sites.with_steering
        return self if sites is self.sites else TrainingProblem(sites, self.model)

    @cached_property
    def pairwise(self) -> PairwiseConstraints:
        return PairwiseConstraints(self.sites, self.constraints)

    @cached_property
    def fixed_thresholds(self) -> np.ndarray:
        return np.array([operating_point.fixed_threshold(site) for site in self.sites.sites])

    def with_model(self, model: Model) -> "TrainingProblem":
        """The same rows and constraints, which are not worked out again."""
        other = TrainingProblem(self.sites, model)
        vars(other)["constraints"] = self.constraints
        return other

    def samples(self, stratum_weights: np.ndarray | None = None) -> Samples:
        """The rows with their own labels, and their own weights times any of their strata's."""
        sites = self.sites
        if stratum_weights is None:
            return Samples(sites.target, sites.weighed(np.ones(len(sites.label), np.float32)))
        return Samples(sites.label, sites.weighed(sites.sample_weights(stratum_weights)))

    def decide(self, logits: np.ndarray) -> Decisions:
        """Each stacked row, at its site's operating point."""
        sites, thresholds = self.sites, self.fixed_thresholds.copy()
        for position in self._flagging_a_share:
            own_logits = logits[sites.spans[position]]
            site, rows = sites.sites[position], sites.rows[position]
            thresholds[position] = operating_point.threshold(site, rows, own_logits)
        return Decisions(self.model.loss.decide(logits, thresholds[sites.site]), thresholds)

    def to_repair(self, position: int) -> RepairProblem | None:
        """None where the site has nothing to compare."""
        if (constraints := self.constraints[position]) is None:
            return None
        rows, share = self.sites.rows[position], self.sites.sites[position].settings.decision.share
        design, weight = self.sites.site_design(position), rows.counted(needs_label=True)
        return RepairProblem(design, rows.label, rows.joint.codes, constraints, share, weight)

    def as_judged(self, position: int, problem: RepairProblem) -> RepairProblem:
        """The problem at the site's own tolerances, without the margin that a guarantee adds."""
        site, rows = self.sites.sites[position], self.sites.rows[position]
        if site.guarantee and (plain := constraints_of(site, rows, with_margin=False)):
            return problem.under(plain)
        return problem

    @cached_property
    def _flagging_a_share(self) -> list[int]:
        return [at for at, site in enumerate(self.sites.sites) if site.settings.decision.share]
