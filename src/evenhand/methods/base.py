"""The seam that every method is written against.

A coordinator's step is a function of its state and the sites. A site's step is a function of its
state and one request, and works on all of a host's sites at once. They meet only in messages, so
the same code runs on one machine and across a network.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from evenhand.config.plan import Plan
from evenhand.learning.adaptation import Adaptation
from evenhand.learning.curves import History
from evenhand.learning.learner import Learner, MitigationStates
from evenhand.learning.pretrained import Pretrained
from evenhand.learning.schedule import Schedule
from evenhand.learning.site_rows import SiteRows
from evenhand.models.model import Model
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import Sites

State = TypeVar("State")


@dataclass(frozen=True)
class Context:
    """What every party knows."""

    plan: Plan
    model: Model
    schedule: Schedule
    site_count: int  # in the whole federation
    pretrained: Pretrained | None = field(default=None, kw_only=True)
    is_earlier_form: bool = field(default=False, kw_only=True)  # see `Method.earlier_form`

    @cached_property
    def initial_weights(self) -> np.ndarray:
        if self.pretrained and self.pretrained.weights.size:
            return self.pretrained.weights
        return self.model.start(self.seed)

    @property
    def method(self) -> "Method[Any]":
        """In the form that the run began in."""
        is_pretrained = self.pretrained is not None
        return method_of(
            self.plan, is_pretrained=is_pretrained, is_earlier_form=self.is_earlier_form
        )

    @property
    def seed(self) -> int:
        return training_seed(self.plan, self.pretrained)


@dataclass(frozen=True)
class SiteContext(Context):
    """What a host knows besides, of the sites that it holds."""

    learner: Learner
    private_noise: bool  # draw privacy noise from the system, not from the run's seed

    @cached_property
    def adaptation(self) -> Adaptation:
        """Only after pretraining."""
        assert self.pretrained is not None
        return Adaptation.of(self.learner.built(site_rows), self.pretrained, self.site_count)

    def at_every_site(self, weights: np.ndarray) -> np.ndarray:
        return np.broadcast_to(weights, (len(self.learner.sites), *weights.shape))


def site_rows(learner: Learner) -> SiteRows:
    """Sites differ in the features' own terms, and share the pairs."""
    return SiteRows(learner.sites, learner.model)


def training_seed(plan: Plan, pretrained: Pretrained | None) -> int:
    """After pretraining, the run's seed picks the held-out rows and nothing else."""
    return 0 if pretrained else plan.seed


class SiteState(NamedTuple):
    """Everything that a host's sites keep between rounds. None of it is sent."""

    mitigations: MitigationStates
    history: History
    memory: Any  # the method's own arrays

    def with_reading(self, site: SiteContext, round_: int, logits: np.ndarray) -> "SiteState":
        """Adds this round to the training curves."""
        is_constrained = site.pretrained is None
        history = self.history.with_every_site(site.learner, round_, logits, is_constrained)
        return self._replace(history=history)


# Answers one type of request. The last argument says which of the host's sites are addressed.
SiteStep = Callable[[SiteContext, SiteState, Any, np.ndarray], tuple[SiteState, Message]]


def _as_given(site: SiteContext, state: SiteState, weights: np.ndarray) -> np.ndarray:
    return weights


@dataclass(frozen=True, kw_only=True)
class Method(Generic[State]):
    # The coordinator's side. Its state is a named tuple of arrays.
    state: type[State]
    start: Callable[[Context, Sites], State]
    advance: Callable[[Context, State, Sites, int], State]  # one round
    weights: Callable[[Context, State], np.ndarray]  # for each site, or one for all
    # Weights for newcomers, leaving the state as it is. By default they get the shared ones.
    admit: Callable[[Context, State, Sites], np.ndarray] | None = None

    # The sites' side.
    site_steps: Mapping[type[Message], SiteStep]
    memory: Callable[[SiteContext], Any] = lambda site: ()  # the first `SiteState.memory`
    # From the weights that the coordinator hands over to those that are meant for each site.
    own_weights: Callable[[SiteContext, SiteState, np.ndarray], np.ndarray] = _as_given
    # From those to each site's model.
    finish: Callable[[SiteContext, SiteState, np.ndarray], np.ndarray] = _as_given

    # Under a method that pretrains: the rows as the sites' solver and their prices take them.
    site_rows: Callable[[Learner], SiteRows] | None = None

    defaults: Schedule = field(default_factory=Schedule)
    # For a method that pretrains: the form in which it goes on with a run that did not.
    without_pretraining: "Method[Any] | None" = None
    # For a method whose rounds have changed since: the form of a pretrained run that began before.
    earlier_form: "Method[Any] | None" = None

    @property
    def is_summed(self) -> bool:
        """Whether the coordinator works from sums over sites alone."""
        return all(issubclass(request, SumRequest) for request in self.site_steps)

    def schedule(self, plan: Plan) -> Schedule:
        given = plan.training.model_dump(include=set(vars(self.defaults)), exclude_none=True)
        return replace(self.defaults, **given)


def method_of(
    plan: Plan, *, is_pretrained: bool = True, is_earlier_form: bool = False
) -> Method[Any]:
    method: Method[Any] = import_module(f"evenhand.methods.{plan.method.replace('-', '_')}").METHOD
    if not is_pretrained:
        return method.without_pretraining or method
    return (method.earlier_form if is_earlier_form else None) or method
