"""The sites' end of a run: it answers every request, and keeps what must not leave."""

from collections.abc import Mapping

import numpy as np

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.encoding.design import Design
from evenhand.encoding.features import Encoding
from evenhand.encoding.stacked import StackedSites
from evenhand.encoding.summaries import Summariser
from evenhand.errors import EvenhandError
from evenhand.federation.disclosure import Disclosures
from evenhand.federation.messages import Begin
from evenhand.federation.site_run import STATE_PREFIX, SiteRun
from evenhand.federation.trained import TrainedFederation
from evenhand.learning.learner import Learner
from evenhand.methods import mitigation_of, refusal
from evenhand.methods.base import SiteContext, method_of
from evenhand.mitigations.problem import TrainingProblem
from evenhand.models.model import Model
from evenhand.protocol.former_names import current_name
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
        self._plan, self._holdings = plan, holdings
        self._private_noise, self._design = private_noise, design
        self._summariser = Summariser(holdings)
        self._disclosures = Disclosures(len(holdings.sites))
        self._everyone = np.arange(len(holdings.sites))
        self._saved: Mapping[str, np.ndarray] = {}
        self._run: SiteRun | None = None

    def handle(self, request: Message, positions: np.ndarray | None = None) -> Message:
        """`positions` are the sites that an exchange addresses; by default, all that are held."""
        addressed = self._everyone if positions is None else positions
        reply = self._answer(request, addressed)
        self._disclosures.record(request, reply, addressed)
        return reply

    def state(self) -> dict[str, np.ndarray]:
        of_run = self._run.state() if self._run else self._saved
        return {**of_run, **self._disclosures.state()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Takes effect at the next `Begin`."""
        self._saved = {
            current_name(name): array
            for name, array in state.items()
            if name.startswith(STATE_PREFIX)
        }
        self._disclosures.restore(state)

    def trained(self, *, alone: bool = True, refit: bool = True) -> TrainedFederation:
        """With the baselines that a site can make by itself, unless they are declined."""
        assert self._run is not None, "the run has not begun"
        return self._run.trained(self._disclosures, alone=alone, refit=refit)

    def _answer(self, request: Message, addressed: np.ndarray) -> Message:
        if isinstance(request, self._summariser.requests):
            return self._summariser.handle(request)
        if isinstance(request, Begin):
            self._run = self._begin(request)
            return Done()
        if self._run is None:
            name = type(request).__name__
            raise EvenhandError(f"The coordinator sent {name} before the run began.")
        return self._run.answer(request, addressed)

    def _begin(self, request: Begin) -> SiteRun:
        plan, sites = self._plan, self._holdings.sites
        if Plan.model_validate(request.plan) != plan:
            raise EvenhandError(
                "The coordinator began a run with other settings than it announced."
            )
        model = Model(Encoding.from_json(request.encoding), plan.hidden)
        design = self._design or model.encoding.transform(self._holdings.features)
        problem = TrainingProblem(StackedSites(sites, design, plan.seed), model)
        schedule = method_of(plan).schedule(plan)
        learner = Learner(problem, [mitigation_of(plan, site.settings) for site in sites], schedule)
        run = SiteRun(
            SiteContext(plan, model, schedule, request.sites, learner, self._private_noise)
        )
        if self._saved:
            run.restore(self._saved)
        return run
