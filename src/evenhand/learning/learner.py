"""What the stacked sites do with their own rows, each under its own mitigation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np

from evenhand.constraints import operating_point
from evenhand.learning.schedule import Schedule
from evenhand.mitigations import mitigation_class
from evenhand.mitigations.base import Mitigation, Repaired
from evenhand.mitigations.problem import Samples, TrainingProblem
from evenhand.models.fitted import FittedModel
from evenhand.models.losses import Loss
from evenhand.models.model import Model
from evenhand.models.penalties import Regularisation

if TYPE_CHECKING:
    from evenhand.learning.local_steps import LocalSteps

Built = TypeVar("Built")
# By name, the state of each mitigation that is in use and has one.
MitigationStates = Mapping[str, Any]


class Round(NamedTuple):
    weights: np.ndarray
    logits: np.ndarray
    states: MitigationStates


class Learner:
    def __init__(
        self,
        problem: TrainingProblem,
        mitigation_names: Sequence[str],
        schedule: Schedule,
        loss: Loss | None = None,
    ) -> None:
        """`mitigation_names` are by site. The loss is the model's own unless one is given."""
        self.problem, self.schedule, self.loss = problem, schedule, loss or problem.model.loss
        self.sites, self.model = problem.sites, problem.model
        self.mitigation_names = tuple(mitigation_names)
        self._mitigations = {
            name: mitigation_class(name)(problem) for name in sorted(set(mitigation_names))
        }
        self._built: dict[object, object] = {}

    def variant(self, mitigation_names: Sequence[str], schedule: Schedule) -> "Learner":
        """The same problem under other settings. It shares the laid-out rows where it can."""
        other = Learner(self.problem, mitigation_names, schedule, self.loss)
        is_unshifted = self._shifts is None and other._shifts is None
        same_rows = is_unshifted or other.mitigation_names == self.mitigation_names
        if same_rows and schedule.batch_size == self.schedule.batch_size:
            other.steps = self.steps
        return other

    def built(self, build: Callable[["Learner"], Built]) -> Built:
        """`build(self)`, made once: for what only one method needs of the rows."""
        if build not in self._built:
            self._built[build] = build(self)
        return cast(Built, self._built[build])

    def mitigation_at(self, position: int) -> Mitigation[Any]:
        return self._mitigations[self.mitigation_names[position]]

    # Training. Weights are stacked by site.

    @cached_property
    def steps(self) -> "LocalSteps":
        # Imported only now, since it loads JAX, which a default run does not need.
        from evenhand.learning.local_steps import LocalSteps

        return LocalSteps(self.problem, self.loss, self.schedule.batch_size, self._shifts)

    def logits(self, weights: np.ndarray) -> np.ndarray:
        return self.steps.logits(weights)

    def train(
        self,
        weights: np.ndarray,
        samples: Samples,
        regularisation: Regularisation,
        round_: int,
        rate_scale: float = 1.0,
    ) -> np.ndarray:
        """One round of local steps."""
        steps, rate = self.schedule.local_steps, self.schedule.learning_rate * rate_scale
        trained = self.steps.run(
            weights, samples, regularisation, steps=steps, rate=rate, round_=round_
        )
        return self.model.project(trained)

    def train_mitigated(
        self,
        weights: np.ndarray,
        states: MitigationStates,
        regularisation: Regularisation,
        round_: int,
    ) -> Round:
        """One round under each site's mitigation, which then takes one step of its own."""
        weights = self.train(weights, self.samples(states), regularisation, round_)
        logits = self.logits(weights)
        return Round(weights, logits, self.update(states, logits))

    # Mitigations.

    def start(self, *, with_prices: bool = False) -> MitigationStates:
        """`with_prices` leaves out the mitigations whose place they take."""
        states = {
            name: mitigation.start()
            for name, mitigation in self._mitigations.items()
            if not (with_prices and mitigation.sets_prices)
        }
        return {name: state for name, state in states.items() if state is not None}

    def samples(self, states: MitigationStates) -> Samples:
        """Each site's rows as its own mitigation weighs them."""
        target, weight = self.problem.samples()
        for name, state in states.items():
            chosen, mitigated = self._rows_under[name], self._mitigations[name].samples(state)
            target = np.where(chosen, mitigated.target, target)
            weight = np.where(chosen, mitigated.weight, weight)
        return Samples(target, weight)

    def update(self, states: MitigationStates, logits: np.ndarray) -> MitigationStates:
        """One step of each mitigation in `states`, from the decisions that these logits give."""
        if not states:
            return states
        decisions, rate = self.problem.decide(logits), self.schedule.multiplier_rate
        return {
            name: self._mitigations[name].update(state, decisions, rate)
            for name, state in states.items()
        }

    # One site's model, from its own weights.

    def shifts_features(self, position: int) -> bool:
        return self._shifts_by_site[position] is not None

    def as_trained(
        self, position: int, weights: np.ndarray, *, shifted: bool = True
    ) -> FittedModel:
        """At the site's operating point, with no repair. `shifted` is as its mitigation asks."""
        site, rows = self.sites.sites[position], self.sites.rows[position]
        threshold = operating_point.fixed_threshold(site)
        fitted = FittedModel(self.model, self.model.unpack(weights), threshold)
        if shifted and (shifts := self._shifts_by_site[position]) is not None:
            fitted = replace(fitted, groups=rows.joint.groups, group_offsets=-shifts @ weights)
        if site.settings.decision.share is None:
            return fitted
        logits = fitted.logits(self.sites.site_design(position), rows.joint.codes)
        return replace(fitted, threshold=operating_point.threshold(site, rows, logits))

    def repaired(self, position: int, weights: np.ndarray, *, may_move_weights: bool) -> Repaired:
        fitted = self.as_trained(position, self.model.project(weights))
        mitigation = self.mitigation_at(position)
        return mitigation.repair(position, fitted, may_move_weights=may_move_weights)

    @cached_property
    def _rows_under(self) -> dict[str, np.ndarray]:
        by_site = np.array(self.mitigation_names)
        return {name: (by_site == name)[self.sites.site] for name in self._mitigations}

    @cached_property
    def _shifts_by_site(self) -> list[np.ndarray | None]:
        shifts = (self.mitigation_at(at).feature_shifts(at) for at in range(len(self.sites)))
        return [None if each is None else _padded(self.model, each) for each in shifts]

    @cached_property
    def _shifts(self) -> np.ndarray | None:
        """Every site's, with room for the most groups and for the rows that have none."""
        if all(shifts is None for shifts in self._shifts_by_site):
            return None
        shape = len(self.sites), self.sites.groups + 1, self.model.weights_shape[0]
        stacked = np.zeros(shape, np.float32)
        for position, shifts in enumerate(self._shifts_by_site):
            if shifts is not None:
                stacked[position, : len(shifts)] = shifts
        return stacked


def _padded(model: Model, shifts: np.ndarray) -> np.ndarray:
    """Shifts by (..., slot) as shifts by (..., row of the weights)."""
    padded = np.zeros((*shifts.shape[:-1], model.weights_shape[0]), np.float32)
    padded[..., : model.slots] = shifts
    return padded
