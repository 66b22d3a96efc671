"""What a site must keep of its own, whatever the federation asks of it."""

from dataclasses import replace

import numpy as np

from evenhand.constraints.excess import Constraints
from evenhand.constraints.operating_point import error_costs, share_excess
from evenhand.constraints.repair import RepairProblem, repair
from evenhand.constraints.strata import SIZEABLE, constraints_of
from evenhand.learning.learner import Learner
from evenhand.models.fitted import FittedModel
from evenhand.models.parameters import pack

# Where its repair fails or throws it far off, a site goes only part of the way from its own model.
_PARTS_OF_THE_WAY = (1.0, 0.5, 0.25)
_FAR, _FEW_ROWS = 0.1, 50
_REPAIR_STREAM = 2**33


class OwnBounds:
    """One site, on the rows that steer it. `own_only` is its model under its own constraints."""

    def __init__(self, learner: Learner, position: int, own_only: FittedModel) -> None:
        self._learner, self._position, self.own_only = learner, position, own_only
        sites = learner.problem.steered.sites
        self.site, self.rows = sites.sites[position], sites.rows[position]
        self._design = learner.model.design(sites.site_design(position))
        self._labelled = self.rows.counted(needs_label=True)
        self.costs = error_costs(self.rows.label, own_only.threshold, self._labelled)
        is_pursuing = learner.mitigation_at(position).acts
        self._judged = constraints_of(self.site, self.rows, with_margin=False)
        self.kept = self._met_by(own_only) if is_pursuing else None

    def is_rigid(self, priced: np.ndarray) -> bool:
        """Whether the repair took `own_only` far from these weights, its own prices' answer.

        A tiny group's few rows have then set the site's rates, and prices cannot move them.
        """
        before = self.decisions(self._learner.as_trained(self._position, priced))
        changed = np.count_nonzero(before != self.decisions(self.own_only))
        return bool(changed > max(_FAR * len(before), _FEW_ROWS))

    def margin(self, fitted: FittedModel) -> np.ndarray:
        margin: np.ndarray = fitted.logits(self._design) - fitted.threshold
        return margin

    def decisions(self, fitted: FittedModel) -> np.ndarray:
        return fitted.decide(fitted.logits(self._design))

    def meets_tolerances(self, fitted: FittedModel) -> bool:
        return self._judged is None or self._problem(self._judged).holds(fitted)

    def settled(self, weights: np.ndarray) -> FittedModel:
        """A model near these weights that keeps the site's constraints: at worst `own_only`."""
        learner, own = self._learner, pack(self.own_only.parameters)
        wanted = self.decisions(learner.as_trained(self._position, learner.model.project(weights)))

        def distance(fitted: FittedModel) -> int:
            return int(np.count_nonzero(self.decisions(fitted) != wanted))

        for part in _PARTS_OF_THE_WAY:
            between = learner.model.project(own + part * (weights - own))
            fitted = learner.as_trained(self._position, between)
            if self.kept is None:
                return fitted
            repaired = self.repaired(fitted, self.kept)
            if repaired and distance(repaired) <= distance(self.own_only) + _FEW_ROWS:
                return repaired
        return self.own_only

    def repaired(
        self, fitted: FittedModel, constraints: Constraints, *, is_free: bool = False, turn: int = 0
    ) -> FittedModel | None:
        """None if no useful model was found. Each `turn` searches differently."""
        problem = self._problem(constraints)
        problem = replace(problem, share=None) if is_free else problem
        key = self._learner.sites.random_keys[self._position]
        repaired = repair(fitted, problem, np.random.default_rng([key, _REPAIR_STREAM, turn]))
        keeps_share = is_free or self._past_share(repaired) <= self._past_share(self.own_only)
        return repaired if keeps_share and problem.holds(repaired) else None

    def _past_share(self, fitted: FittedModel) -> float:
        """One repair keeps near `decision.share`, but several in a row could drift from it."""
        if (share := self.site.settings.decision.share) is None:
            return 0
        weight = np.ones(len(self.rows)) if self._labelled is None else self._labelled
        # The threshold that a repair starts from may itself be a row off.
        extra = abs(weight @ self.decisions(fitted) - share * weight.sum()) - weight.max()
        return float(share_excess(np.maximum(extra, 0), share, weight.sum()))

    def _problem(self, constraints: Constraints) -> RepairProblem:
        rows, share = self.rows, self.site.settings.decision.share
        return RepairProblem(
            self._design, rows.label, rows.joint.codes, constraints, share, self._labelled
        )

    def _met_by(self, fitted: FittedModel) -> Constraints | None:
        """The site's constraints, as far as it has met them by itself."""
        aimed = self._learner.problem.steered.constraints[self._position]
        sizeable = constraints_of(self.site, self.rows, least_rows=SIZEABLE)
        for constraints in (aimed, self._judged, sizeable):
            if constraints and self._problem(constraints).holds(fitted):
                return constraints
        if (judged := self._judged) is None:
            return None
        excess = judged.excess(judged.positives(self.decisions(fitted)))
        return replace(judged, slack=judged.slack + excess * (1 + 1e-6))
