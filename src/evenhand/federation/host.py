"""The sites' end of a run: it answers every request, and keeps what must not leave."""

from collections.abc import Mapping

import numpy as np

from evenhand.across_sites.groups import check_sites_agree
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.encoding import lacking
from evenhand.encoding.design import Design
from evenhand.encoding.features import Encoding
from evenhand.encoding.stacked import StackedSites
from evenhand.encoding.summaries import Summariser
from evenhand.encoding.union import blinding
from evenhand.errors import EvenhandError
from evenhand.federation.disclosure import Disclosures
from evenhand.federation.messages import Begin
from evenhand.federation.site_run import STATE_PREFIX, SiteRun
from evenhand.federation.trained import Earlier, TrainedFederation
from evenhand.learning.learner import Learner
from evenhand.learning.pretrained import Pretrained
from evenhand.methods import METHODS, check_honoured, mitigation_of
from evenhand.methods.base import SiteContext, method_of, training_seed
from evenhand.mitigations.problem import TrainingProblem
from evenhand.models.model import Model
from evenhand.pretraining import lacked
from evenhand.pretraining.classes import ClassSummer
from evenhand.pretraining.direction import Majority, turned_round
from evenhand.pretraining.head import Allowance, AskCoverage, AskProbe
from evenhand.pretraining.hidden import AskHiddenGradient, HiddenSummer
from evenhand.pretraining.messages import AboutModel, AskLacked, AskLackedTable
from evenhand.pretraining.site import Summer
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
        needs_company: bool = False,
        design: Design | None = None,
        earlier: Earlier | None = None,
        floor: int = 1,
        site_count: int | None = None,
    ) -> None:
        """`design` saves encoding the rows, where another run did so with the same encoding.

        `floor` is the site's own, which counts if it is higher than the plan's. `site_count` is the
        number of sites in every sum of pretraining, if the host does not hold them all.
        """
        check_honoured(plan, holdings)
        if plan.federation_fairness:
            check_sites_agree(holdings.sites)
        self._plan, self._holdings = plan, holdings
        self._private_noise, self._design = private_noise, design
        self._earlier_models = earlier.models if earlier else {}
        self._summariser = Summariser(
            holdings,
            needs_company=needs_company,
            floor=max(floor, plan.privacy.floor),
            is_secret=private_noise,
        )
        self._probes = Allowance(site_count or len(holdings.sites))
        self._disclosures = Disclosures(len(holdings.sites))
        self._everyone = np.arange(len(holdings.sites))
        self._saved: Mapping[str, np.ndarray] = {}
        self._last_stacked: tuple[object, StackedSites] | None = None
        self._summer: Summer | None = None
        self._is_reversed = np.zeros(len(holdings.sites), bool)  # in pretraining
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
        if isinstance(request, AskLackedTable):
            patterns = self._lacked(Encoding.from_json(request.encoding))
            return lacked.as_table(patterns, request.cells, blinding(is_secret=self._private_noise))
        if isinstance(request, AskCoverage | AskProbe):
            self._probes.spend(request)
        if isinstance(request, AboutModel):
            return self._summer_for(request).handle(request)
        if isinstance(request, Majority):
            self._is_reversed = self._summer_for(request).voter.against(request)
            self._summer = None
            return Done()
        if isinstance(request, AskLacked):
            encoding = Encoding.from_json(request.encoding)
            return lacked.by_name(self._lacked(encoding), encoding)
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
        self._summer = None
        model = Model.of(plan, Encoding.from_json(request.encoding))
        pretrained = Pretrained.unpacked(request.pretrained)
        stacked = self._stacked(model.encoding, training_seed(plan, pretrained))
        is_earlier = request.is_earlier_form
        method = method_of(plan, is_pretrained=pretrained is not None, is_earlier_form=is_earlier)
        schedule = method.schedule(plan)
        mitigations = [mitigation_of(plan, site.settings) for site in sites]
        learner = Learner(TrainingProblem(stacked, model), mitigations, schedule)
        run = SiteRun(
            SiteContext(
                plan,
                model,
                schedule,
                request.sites,
                learner,
                self._private_noise,
                pretrained=pretrained,
                is_earlier_form=is_earlier,
            ),
            self._earlier_models,
        )
        if self._saved:
            run.restore(self._saved)
        return run

    def _summer_for(self, request: AboutModel | Majority) -> Summer:
        traits, method = METHODS[self._plan.method], self._plan.method
        is_of_fhn = isinstance(request, AskCoverage | AskProbe)
        if not (traits.pretrains and traits.federates) or (is_of_fhn and method != "fhn"):
            name = type(request).__name__
            raise EvenhandError(f"The coordinator sent {name}, no part of {method}.")
        if isinstance(request, AskHiddenGradient) and not self._plan.hidden:
            raise EvenhandError(
                "The coordinator asked about a hidden layer, and this run has none."
            )
        encoding = Encoding.from_json(request.encoding)
        if self._summer is None or self._summer.encoding != encoding:
            self._summer = None  # Its rows are let go before the next are laid out.
            stacked = self._stacked(encoding, training_seed(self._plan, Pretrained()))
            stacked = turned_round(stacked, self._is_reversed)
            binary = HiddenSummer if self._plan.hidden else Summer
            self._summer = (ClassSummer if self._plan.classes else binary)(stacked, encoding)
        return self._summer

    def _lacked(self, encoding: Encoding) -> np.ndarray:
        """[pattern, feature]"""
        sites = self._stacked(encoding, training_seed(self._plan, Pretrained())).sites
        return np.unique(lacking.lacked_features(sites, encoding), axis=0)

    def _stacked(self, encoding: Encoding, seed: int) -> StackedSites:
        """Pairs do not change the encoded rows, so pretraining and the run share them."""
        if self._last_stacked is None or self._last_stacked[0] != (encoding.features, seed):
            holdings = lacking.under_encoding(self._holdings, encoding)
            design = self._design or lacking.encoded(holdings, encoding)
            stacked = StackedSites(holdings.sites, design, seed)
            self._last_stacked = (encoding.features, seed), stacked
        return self._last_stacked[1]
