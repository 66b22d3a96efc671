"""A host's sites in one run, from `Begin` to their final models.

The protocol's steps, in order: the method's own requests for each round, `Finish`, and `Repair`.
Those of `federation_fairness` follow.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from evenhand.across_sites.messages import AcrossSites
from evenhand.across_sites.site import SharedSide
from evenhand.errors import EvenhandError
from evenhand.federation import baselines
from evenhand.federation.disclosure import Disclosures
from evenhand.federation.messages import Finish, Repair
from evenhand.federation.trained import Curve, TrainedFederation, TrainedSite
from evenhand.federation.unconstrained import is_constrained
from evenhand.learning.adaptation import run_backward
from evenhand.learning.constraining import constrained
from evenhand.learning.curves import History
from evenhand.learning.finish import check_finite
from evenhand.learning.prices import Priced
from evenhand.learning.staying import Staying
from evenhand.methods import METHODS
from evenhand.methods.base import SiteContext, SiteState
from evenhand.methods.traits import cautions
from evenhand.mitigations.base import Repaired
from evenhand.models.fitted import FittedModel
from evenhand.protocol.messages import Done, Message
from evenhand.runtime import stages, trees

STATE_PREFIX = "site."


class SiteRun:
    def __init__(self, site: SiteContext, earlier: Mapping[str, FittedModel]) -> None:
        """`earlier` has the models that sites are to stay near, in a retraining."""
        self._earlier = earlier
        self._site, learner = site, site.learner
        self._method = site.method
        # After pretraining, no mitigation takes part in the rounds.
        mitigations = {} if site.pretrained else learner.start()
        history = History.empty(len(learner.sites))
        self._state = SiteState(mitigations, history, self._method.memory(site))
        # What the closing steps leave. They do not change the state, so they can be repeated.
        self._is_reversed = np.zeros(len(learner.sites), bool)
        self._handed: np.ndarray | None = None
        self._unconstrained: np.ndarray | None = None
        self._staying: Staying | None = None
        self._finished: Priced | None = None
        self._repaired: list[Repaired] | None = None
        self._shared: SharedSide | None = None

    def answer(self, request: Message, addressed: np.ndarray) -> Message:
        if isinstance(request, Finish):
            return self._finish(request.weights)
        if isinstance(request, Repair):
            return self._repair()
        if isinstance(request, AcrossSites):
            if self._shared is None:
                name = type(request).__name__
                raise EvenhandError(f"The coordinator sent {name} before Repair, or with no bound.")
            return self._shared.answer(request)
        if (step := self._method.site_steps.get(type(request))) is None:
            name, method = type(request).__name__, self._site.plan.method
            raise EvenhandError(f"The coordinator sent {name}, no part of {method}.")
        self._state, reply = step(self._site, self._state, request, addressed)
        return reply

    def state(self) -> dict[str, np.ndarray]:
        """Each array of the `SiteState`, named by its path there."""
        return trees.named_arrays(self._state, STATE_PREFIX)

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        self._state = trees.refilled(self._state, STATE_PREFIX, saved)

    def trained(self, disclosures: Disclosures, *, alone: bool, refit: bool) -> TrainedFederation:
        """The final models. `alone` and `refit` ask for the two baselines beside them."""
        assert self._handed is not None and self._repaired is not None, "the run has not ended"
        site, learner = self._site, self._site.learner
        final = self._shared.concluded() if self._shared else self._repaired
        models = [repaired.fitted for repaired in final]
        own_only = [repaired.fitted for repaired in self._repaired]
        not_made: Sequence[FittedModel | None] = [None] * len(models)
        free = (
            [] if self._unconstrained is None else baselines.as_models(learner, self._unconstrained)
        )
        trained_alone, risks = not_made, free or not_made
        if alone and free and not METHODS[site.plan.method].federates:
            trained_alone = own_only
        elif alone:
            trained_alone, free_alone = baselines.alone(site)
            # Without pretraining, constraints or fixed priors have shaped all that was shared.
            risks = free or free_alone
        unconstrained = baselines.Unconstrained(not_made)
        if refit:
            unconstrained = baselines.unconstrained(site, self._state, self._handed, free or models)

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
                warnings=(*final[at].warnings, *cautions(site.plan, data)),
                risk=risks[at],
                is_reversed=bool(self._is_reversed[at]),
                own_only=own_only[at] if self._shared else None,
            )
            for at, data in enumerate(learner.sites.sites)
        )
        return TrainedFederation(
            site.model.encoding,
            learner.sites.design,
            sites,
            unconstrained.basis,
            shared_bounds=self._shared.bounds if self._shared else (),
            tally_after_join=self._shared.tally_after_join if self._shared else None,
        )

    def _finish(self, handed: np.ndarray) -> Done:
        stages.begin("Finishing each site's model")
        handed = self._method.own_weights(self._site, self._state, handed)
        finished = self._method.finish(self._site, self._state, handed)
        check_finite(finished)
        self._handed, self._finished, self._repaired = handed, Priced(finished, {}), None
        self._shared = None
        self._is_reversed = self._reversed_sites(handed)
        if (pretrained := self._site.pretrained) and self._method.site_rows:
            learner, self._unconstrained = self._site.learner, finished
            rows = learner.built(self._method.site_rows)
            self._finished = constrained(learner, rows, finished, pretrained)
            check_finite(self._finished.weights)
        if self._earlier:
            self._stay_near_earlier(self._finished)
        return Done()

    def _stay_near_earlier(self, fresh: Priced) -> None:
        learner, plan = self._site.learner, self._site.plan
        self._staying = Staying(learner, self._earlier, self._unconstrained)
        weights = self._staying.before_repair(fresh.weights)
        self._finished = fresh._replace(weights=weights)
        if self._unconstrained is not None:
            # With no constraint, a site's model is its risk model too.
            is_free = np.array([not is_constrained(plan, site) for site in learner.sites.sites])
            self._unconstrained = np.where(is_free[:, None, None], weights, self._unconstrained)

    def _reversed_sites(self, handed: np.ndarray) -> np.ndarray:
        site = self._site
        if not METHODS[site.plan.method].federates:
            return self._is_reversed
        if site.pretrained:
            return site.adaptation.is_reversed
        return run_backward(site.learner.sites, site.learner.logits(handed), site.site_count)

    def _repair(self) -> Done:
        if self._finished is None:
            raise EvenhandError("The coordinator sent Repair before Finish.")
        learner, exact = self._site.learner, METHODS[self._site.plan.method].exact
        (weights, warnings), self._repaired = self._finished, []
        for at in stages.counting(range(len(weights)), "sites"):
            fitted, shortfalls = learner.repaired(at, weights[at], may_move_weights=exact)
            if self._staying:
                fitted = self._staying.after_repair(at, fitted)
            self._repaired.append(Repaired(fitted, shortfalls + warnings.get(at, ())))
        if self._site.plan.federation_fairness:
            assert self._unconstrained is not None, "only methods that pretrain take the key"
            self._shared = SharedSide(
                self._site, self._unconstrained, self._repaired, self._finished, self._earlier
            )
        return Done()
