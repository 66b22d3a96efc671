"""What the sites of a cohort do with their own rows, each under its own mitigation."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

import numpy as np

from evenhand.constraints import operating_point
from evenhand.constraints.bounds import Constraints, constraints_of
from evenhand.learning.cohort import Cohort
from evenhand.mitigations import fairbatch, fairrep, reweighing
from evenhand.mitigations.lagrangian import Lagrangian, Multipliers
from evenhand.solvers.momentum import Descent, Lesson, Prior

Built = TypeVar("Built")

FAIRBATCH_STEP = 0.02


@dataclass(frozen=True)
class Schedule:
    """The `[training]` table, with a method's defaults filled in."""

    rounds: int = 30
    local_steps: int = 24
    batch_size: int | None = None  # None grows with the site
    learning_rate: float = 1.0
    hypernetwork_rate: float = 0.03
    multiplier_rate: float = 1.0


class Steering(NamedTuple):
    """What a site carries from round to round to steer toward its constraints. It stays there."""

    multipliers: Multipliers
    shares: np.ndarray  # FairBatch's
    strength: np.ndarray  # of reweighing
    threshold: np.ndarray


def log_loss(logits: np.ndarray, label: np.ndarray) -> np.ndarray:
    return np.maximum(logits, 0) - logits * label + np.log1p(np.exp(-np.abs(logits)))


class Learner:
    def __init__(self, cohort: Cohort, mitigations: Sequence[str], schedule: Schedule) -> None:
        self.cohort, self.schedule = cohort, schedule
        self.mitigations = np.array(mitigations)
        self.constraints: tuple[Constraints | None, ...] = tuple(
            map(constraints_of, cohort.sites, cohort.rows)
        )
        self.lagrangian = Lagrangian(cohort, self.constraints)
        self._built: dict[object, object] = {}
        self._floating = [i for i, s in enumerate(cohort.sites) if s.settings.decision.share]

    def variant(self, mitigations: Sequence[str], schedule: Schedule) -> "Learner":
        """The same rows and constraints under other mitigations, sharing what it can."""
        other = copy(self)
        other.mitigations, other.schedule = np.array(mitigations), schedule
        same_rows = (other.uses("fairrep") == self.uses("fairrep")).all()
        if not same_rows or schedule.batch_size != self.schedule.batch_size:
            for cached in ("descent", "shifts"):
                vars(other).pop(cached, None)
        return other

    def built(self, build: Callable[["Learner"], Built]) -> Built:
        """`build(self)`, made once: for what only one method needs of the rows."""
        if build not in self._built:
            self._built[build] = build(self)
        return cast(Built, self._built[build])

    def uses(self, mitigation: str) -> np.ndarray:
        return self.mitigations == mitigation

    @cached_property
    def descent(self) -> Descent:
        return Descent(self.cohort, self.schedule.batch_size, self.shifts)

    @cached_property
    def shifts(self) -> np.ndarray | None:
        """What `fairrep` takes off the features, by site and group."""
        if not self.uses("fairrep").any():
            return None
        cohort, slots = self.cohort, self.cohort.architecture.shape[0]
        shifts = np.zeros((len(cohort), cohort.groups + 1, slots), np.float32)
        for i in np.flatnonzero(self.uses("fairrep")).tolist():
            codes = cohort.rows[i].joint.codes
            shifts[i, :-1] = fairrep.group_shifts(
                cohort.site_design(i), codes, cohort.groups, slots
            )
        return shifts

    def start(self) -> Steering:
        thresholds = np.array([operating_point.fixed_threshold(s) for s in self.cohort.sites])
        shares = fairbatch.true_shares(self.cohort.cell_counts)
        return Steering(self.lagrangian.start(), shares, np.ones(len(self.cohort)), thresholds)

    def train(
        self, weights: np.ndarray, lesson: Lesson, prior: Prior, turn: int, pace: float = 1.0
    ) -> np.ndarray:
        """One round of local steps."""
        steps, rate = self.schedule.local_steps, self.schedule.learning_rate * pace
        return self.descent.run(weights, lesson, prior, steps, rate, turn)

    def plain_lesson(self, cell_weights: np.ndarray | None = None) -> Lesson:
        label = self.cohort.label
        if cell_weights is None:
            return Lesson(label, np.ones(len(label), np.float32))
        return Lesson(label, self.cohort.to_rows(cell_weights))

    def lesson(self, steering: Steering) -> Lesson:
        """Each site's rows as its own mitigation weighs them."""
        if not self.steers:
            return self.plain_lesson()
        cut = 1 / (1 + np.exp(-np.clip(steering.threshold, -6, 6)))
        target, importance = self.lagrangian.lesson(steering.multipliers, cut)
        if self.weighs_cells:
            counts = self.cohort.cell_counts
            reweighed = reweighing.cell_weights(counts) ** steering.strength[:, None, None]
            cells = np.select(
                [self.uses(name)[:, None, None] for name in ("reweighing", "fairbatch")],
                [reweighed, fairbatch.cell_weights(steering.shares, counts)],
                1,
            )
            importance = importance * self.cohort.to_rows(cells)
        return Lesson(target, importance)

    def train_and_steer(
        self, weights: np.ndarray, steering: Steering, prior: Prior, turn: int
    ) -> tuple[np.ndarray, np.ndarray, Steering]:
        """One round under each site's mitigation, which then moves once."""
        weights = self.train(weights, self.lesson(steering), prior, turn)
        logits = self.descent.logits(weights)
        return weights, logits, self.steer_cells(self.steer_multipliers(steering, logits), logits)

    def steer_multipliers(self, steering: Steering, logits: np.ndarray) -> Steering:
        threshold = self.thresholds(logits)
        rate, steered = self.schedule.multiplier_rate, self.uses("lagrangian")[self.lagrangian.site]
        if not steered.any():
            return steering._replace(threshold=threshold)
        misses = self.lagrangian.misses(self.decisions(logits, threshold), steering.multipliers)
        multipliers = self.lagrangian.ascend(steering.multipliers, misses * steered, rate)
        return steering._replace(multipliers=multipliers, threshold=threshold)

    def steer_cells(self, steering: Steering, logits: np.ndarray) -> Steering:
        if not self.weighs_cells:
            return steering
        selected = self.selected(self.decisions(logits, self.thresholds(logits)))
        counts, aims, rate = self.cohort.cell_counts, self._aims, self.schedule.multiplier_rate
        losses = fairbatch.losses(selected, counts, aims[:, 0])
        return steering._replace(
            shares=fairbatch.step(steering.shares, losses, counts, aims, FAIRBATCH_STEP * rate),
            strength=reweighing.step(steering.strength, selected, counts, aims, rate),
        )

    def thresholds(self, logits: np.ndarray) -> np.ndarray:
        thresholds = self._fixed_thresholds.copy()
        for i in self._floating:
            own = logits[self.cohort.spans[i]]
            thresholds[i] = operating_point.threshold(self.cohort.sites[i], own)
        return thresholds

    def decisions(self, logits: np.ndarray, threshold: np.ndarray) -> np.ndarray:
        return logits > threshold[self.cohort.site]

    def selected(self, decisions: np.ndarray) -> np.ndarray:
        """Rows that get the favourable decision, by site, group and label."""
        return self.cohort.by_cell(decisions == self.cohort.favours_positive[self.cohort.site])

    def progress(self, logits: np.ndarray, threshold: np.ndarray) -> np.ndarray:
        """Loss, accuracy, and how far the worst linear constraint is from holding, by site."""
        cohort = self.cohort
        decisions = self.decisions(logits, threshold)
        loss = log_loss(logits, cohort.label)
        excess = np.full(len(cohort), np.nan)
        violation = np.maximum(self.lagrangian.violations(decisions), 0)
        np.fmax.at(excess, self.lagrangian.site, violation)
        sums = cohort.by_site(loss), cohort.by_site(decisions == cohort.label)
        return np.array([*(total / cohort.sizes for total in sums), excess])

    @property
    def steers(self) -> bool:
        """Whether any site's mitigation changes what its rows teach."""
        return self.weighs_cells or bool(self.uses("lagrangian")[self.lagrangian.site].any())

    @property
    def weighs_cells(self) -> bool:
        return bool((self.uses("reweighing") | self.uses("fairbatch")).any())

    @cached_property
    def _fixed_thresholds(self) -> np.ndarray:
        return self.start().threshold

    @cached_property
    def _aims(self) -> np.ndarray:
        aims = [fairbatch.aim(site.settings.fairness) for site in self.cohort.sites]
        return np.array([aim or (False,) * 3 for aim in aims])
