"""The seam that every method is written against.

A coordinator's step is a function of its state and the sites. A site's step is a function of its
state and one request, and works on a whole cohort at once. They meet only in messages, so the same
code runs on one machine and across a network.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from evenhand.config.plan import Plan
from evenhand.learning.learner import Learner, Schedule, Steering
from evenhand.models.model import Architecture
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Sites

State = TypeVar("State")
_CURVE_POINTS = 50


@dataclass(frozen=True)
class Context:
    """What every party knows."""

    plan: Plan
    architecture: Architecture
    schedule: Schedule
    sites: int

    @cached_property
    def initial_weights(self) -> np.ndarray:
        return self.architecture.initial_weights(self.plan.seed)


@dataclass(frozen=True)
class SiteContext(Context):
    """What a cohort of sites knows besides."""

    learner: Learner
    private_noise: bool  # draw privacy noise from the system, not from the run's seed

    def at_every_site(self, weights: np.ndarray) -> np.ndarray:
        return np.broadcast_to(weights, (len(self.learner.cohort), *weights.shape))


class History(NamedTuple):
    rounds: np.ndarray
    readings: np.ndarray  # (points, loss | accuracy | excess, sites)

    def opens_point(self, round_: int, rounds: int) -> bool:
        """Long runs are thinned to about `_CURVE_POINTS` points."""
        return not len(self.rounds) or round_ + 1 - self.rounds[-1] >= rounds / _CURVE_POINTS

    def with_point(self, round_: int, reading: np.ndarray) -> "History":
        point = reading[None].astype(np.float32)
        return History(np.append(self.rounds, round_ + 1), np.concatenate([self.readings, point]))


class SiteState(NamedTuple):
    """Everything that a cohort keeps between rounds. None of it is sent."""

    steering: Steering
    history: History
    memory: Any  # the method's own arrays


def noted(site: SiteContext, state: SiteState, round_: int, logits: np.ndarray) -> SiteState:
    """Adds this round to the sites' training curves."""
    if not state.history.opens_point(round_, site.schedule.rounds):
        return state
    reading = site.learner.progress(logits, site.learner.thresholds(logits))
    return state._replace(history=state.history.with_point(round_, reading))


# The last argument says which of the cohort's sites an exchange addresses.
SiteStep = Callable[[SiteContext, SiteState, Any, np.ndarray], tuple[SiteState, Message]]


def _as_given(site: SiteContext, state: SiteState, weights: np.ndarray) -> np.ndarray:
    return weights


@dataclass(frozen=True)
class Method(Generic[State]):
    # The coordinator's side. Its state is a named tuple of arrays.
    state: type[State]
    start: Callable[[Context, Sites], State]
    advance: Callable[[Context, State, Sites, int], State]
    weights: Callable[[Context, State], np.ndarray]  # for each site, or one for all
    # The sites' side.
    site_steps: Mapping[type[Message], SiteStep]
    memory: Callable[[SiteContext], Any] = lambda site: ()
    finish: Callable[[SiteContext, SiteState, np.ndarray], np.ndarray] = _as_given
    # Weights for newcomers, leaving the state as it is. By default they get the shared ones.
    admit: Callable[[Context, State, Sites], np.ndarray] | None = None
    defaults: Schedule = field(default_factory=Schedule)

    @property
    def is_summed(self) -> bool:
        """Whether the coordinator works from sums over sites alone."""
        return all(issubclass(request, SumRequest) for request in self.site_steps)

    def schedule(self, plan: Plan) -> Schedule:
        given = plan.training.model_dump(include=set(vars(self.defaults)), exclude_none=True)
        return replace(self.defaults, **given)


def method_of(plan: Plan) -> Method[Any]:
    method: Method[Any] = import_module(f"evenhand.methods.{plan.method.replace('-', '_')}").METHOD
    return method
