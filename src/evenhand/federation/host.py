"""The sites' end of a run: it answers every request, and keeps what must not leave."""

from collections.abc import Mapping

import jax
import numpy as np

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.encoding.design import Design
from evenhand.encoding.features import Encoding
from evenhand.encoding.summaries import Summariser
from evenhand.errors import EvenhandError
from evenhand.federation.conclusion import conclude_sites
from evenhand.federation.disclosure import Disclosures
from evenhand.federation.messages import Begin, Finish
from evenhand.federation.trained import TrainedFederation
from evenhand.learning.cohort import Cohort
from evenhand.learning.learner import Learner
from evenhand.methods import mitigation_of, refusal
from evenhand.methods.base import History, SiteContext, SiteState, method_of
from evenhand.models.model import Architecture
from evenhand.protocol.messages import Done, Message


class SiteHost:
    """Holds every site of a local run, or the one site of a deployment."""

    def __init__(
        self,
        plan: Plan,
        holdings: Holdings,
        *,
        private_noise: bool = False,
        design: Design | None = None,
    ) -> None:
        """`design` saves encoding the rows, where an earlier run did so with the same encoding."""
        for site in holdings.sites:
            if reason := refusal(plan, site.settings):
                raise EvenhandError(f"Site {site.name!r}: {reason}")
        self._plan, self._holdings, self._method = plan, holdings, method_of(plan)
        self._private_noise, self._design = private_noise, design
        self._summariser = Summariser(holdings)
        self._disclosures = Disclosures(len(holdings.sites))
        self._everyone = np.arange(len(holdings.sites))
        self._saved: Mapping[str, np.ndarray] = {}
        self._running: tuple[SiteContext, SiteState] | None = None
        self._handed: np.ndarray | None = None

    @property
    def finished(self) -> bool:
        return self._handed is not None

    def handle(self, request: Message, positions: np.ndarray | None = None) -> Message:
        """`positions` are the sites that an exchange addresses; by default, all that are held."""
        addressed = self._everyone if positions is None else positions
        reply = self._answer(request, addressed)
        self._disclosures.record(request, reply, addressed)
        return reply

    def state(self) -> dict[str, np.ndarray]:
        own = _named(self._running[1]) if self._running else self._saved
        return {**own, **self._disclosures.state()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Takes effect at the next `Begin`."""
        self._saved = {name: array for name, array in state.items() if name.startswith(_PREFIX)}
        self._disclosures.restore(state)

    def outcome(self, *, alone: bool = True, refit: bool = True) -> TrainedFederation:
        """With the baselines that a site can make by itself, unless they are declined."""
        assert self._running and self._handed is not None, "the run has not finished"
        return conclude_sites(
            *self._running, self._handed, self._disclosures, alone=alone, refit=refit
        )

    def _answer(self, request: Message, addressed: np.ndarray) -> Message:
        if isinstance(request, self._summariser.requests):
            return self._summariser.handle(request)
        if isinstance(request, Begin):
            self._running, self._handed = self._begin(request), None
            return Done()
        name = type(request).__name__
        if self._running is None:
            raise EvenhandError(f"The coordinator sent {name} before the run began.")
        if isinstance(request, Finish):
            self._handed = request.weights
            return Done()
        if (step := self._method.site_steps.get(type(request))) is None:
            raise EvenhandError(f"The coordinator sent {name}, no part of {self._plan.method}.")
        site, state = self._running
        state, reply = step(site, state, request, addressed)
        self._running = site, state
        return reply

    def _begin(self, request: Begin) -> tuple[SiteContext, SiteState]:
        plan, sites = self._plan, self._holdings.sites
        if Plan.model_validate(request.plan) != plan:
            raise EvenhandError(
                "The coordinator began a run with other settings than it announced."
            )
        encoding = Encoding.from_json(request.encoding)
        architecture, schedule = Architecture(encoding, plan.hidden), self._method.schedule(plan)
        design = self._design or encoding.transform(self._holdings.features)
        cohort = Cohort(sites, design, architecture, plan.seed)
        learner = Learner(cohort, [mitigation_of(plan, s.settings) for s in sites], schedule)
        site = SiteContext(
            plan, architecture, schedule, request.sites, learner, self._private_noise
        )
        history = History(np.zeros(0, np.int64), np.zeros((0, 3, len(sites)), np.float32))
        state = SiteState(learner.start(), history, self._method.memory(site))
        if self._saved:
            leaves = [self._saved[name] for name in _named(state)]
            state = jax.tree.unflatten(jax.tree.structure(state), leaves)
        return site, state


_PREFIX = "site."


def _named(state: SiteState) -> dict[str, np.ndarray]:
    return {
        _PREFIX + jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(state)
    }
