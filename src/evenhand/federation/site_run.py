"""A host's sites in one run, from `Begin` to their final models.

The protocol's steps, in order: the method's own requests for each round, `Finish`, and `Repair`.
"""

from collections.abc import Mapping

import jax
import numpy as np

from evenhand.errors import EvenhandError
from evenhand.federation import baselines
from evenhand.federation.disclosure import Disclosures
from evenhand.federation.messages import Finish, Repair
from evenhand.federation.trained import Curve, TrainedFederation, TrainedSite
from evenhand.learning.curves import History
from evenhand.learning.finish import check_finite
from evenhand.methods import METHODS
from evenhand.methods.base import SiteContext, SiteState, method_of
from evenhand.methods.traits import cautions
from evenhand.mitigations.base import Repaired
from evenhand.protocol.messages import Done, Message
from evenhand.runtime import stages

STATE_PREFIX = "site."


class SiteRun:
    def __init__(self, site: SiteContext) -> None:
        self._site, self._method, learner = site, method_of(site.plan), site.learner
        self._state = SiteState(
            learner.start(), History.empty(len(learner.sites)), self._method.memory(site)
        )
        # What the closing steps leave. They do not change the state, so they can be repeated.
        self._handed: np.ndarray | None = None
        self._finished: np.ndarray | None = None
        self._repaired: list[Repaired] | None = None

    def answer(self, request: Message, addressed: np.ndarray) -> Message:
        if isinstance(request, Finish):
            return self._finish(request.weights)
        if isinstance(request, Repair):
            return self._repair()
        if (step := self._method.site_steps.get(type(request))) is None:
            name, method = type(request).__name__, self._site.plan.method
            raise EvenhandError(f"The coordinator sent {name}, no part of {method}.")
        self._state, reply = step(self._site, self._state, request, addressed)
        return reply

    def state(self) -> dict[str, np.ndarray]:
        """Each array of the `SiteState`, named by its path there."""
        return {
            STATE_PREFIX + jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
            for path, leaf in jax.tree.leaves_with_path(self._state)
        }

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        leaves = [saved[name] for name in self.state()]
        self._state = jax.tree.unflatten(jax.tree.structure(self._state), leaves)

    def trained(self, disclosures: Disclosures, *, alone: bool, refit: bool) -> TrainedFederation:
        """The final models. `alone` and `refit` ask for the two baselines beside them."""
        assert self._handed is not None and self._repaired is not None, "the run has not ended"
        site, learner = self._site, self._site.learner
        models = [repaired.fitted for repaired in self._repaired]
        not_made = [None] * len(models)
        trained_alone = baselines.alone(site, models) if alone else not_made
        unconstrained = baselines.Unconstrained(not_made)
        if refit:
            states = self._state.mitigations
            unconstrained = baselines.unconstrained(site, states, self._handed, models)

        rounds, readings = self._state.history
        sites = tuple(
            TrainedSite(
                data=data,
                model=models[at],
                mitigation=learner.mitigation_names[at],
                alone=trained_alone[at],
                unconstrained=unconstrained.models[at],
                curve=Curve(rounds, *readings[:, :, at].T),
                sent=disclosures.of(at),
                warnings=self._repaired[at].warnings + cautions(site.plan, data.settings),
            )
            for at, data in enumerate(learner.sites.sites)
        )
        return TrainedFederation(
            site.model.encoding, learner.sites.design, sites, unconstrained.basis
        )

    def _finish(self, handed: np.ndarray) -> Done:
        stages.begin("Finishing each site's model")
        finished = self._method.finish(self._site, self._state, handed)
        check_finite(finished)
        self._handed, self._finished, self._repaired = handed, finished, None
        return Done()

    def _repair(self) -> Done:
        if self._finished is None:
            raise EvenhandError("The coordinator sent Repair before Finish.")
        learner, exact = self._site.learner, METHODS[self._site.plan.method].exact
        self._repaired = [
            learner.repaired(position, self._finished[position], may_move_weights=exact)
            for position in stages.counting(range(len(learner.sites)), "sites")
        ]
        return Done()
