"""A host's side of `federation_fairness`. Each reply is the sum over the sites that it holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.across_sites import messages, offers
from evenhand.across_sites.groups import all_labels, check_labels_agree
from evenhand.across_sites.outcome import SharedBound
from evenhand.across_sites.own_bounds import OwnBounds
from evenhand.across_sites.rates import SharedRates, SiteRates
from evenhand.across_sites.response import Responder
from evenhand.across_sites.tally import Counts, Tally
from evenhand.encoding import name_table
from evenhand.encoding.union import blinding
from evenhand.errors import EvenhandError
from evenhand.learning.finish import check_finite
from evenhand.learning.prices import Priced
from evenhand.learning.staying import Staying
from evenhand.methods.base import SiteContext
from evenhand.mitigations.base import Repaired
from evenhand.models.fitted import FittedModel
from evenhand.protocol.messages import Done, Message
from evenhand.runtime import stages


class _Draft(NamedTuple):
    models: list[FittedModel]
    is_free: bool  # of the sites' own constraints. It can never be final.
    failed: np.ndarray  # (sites, lost or gained, rates): offers that could not be made good


class SharedSide:
    def __init__(
        self,
        site: SiteContext,
        unconstrained: np.ndarray,
        own_only: Sequence[Repaired],
        priced: Priced,
        earlier: Mapping[str, FittedModel],
    ) -> None:
        """`priced` are the sites' weights under their own prices, and `own_only` those repaired."""
        self._site, self._unconstrained, self._earlier = site, unconstrained, earlier
        self._own_only, self._price_warnings = own_only, priced.warnings
        self._own = [OwnBounds(site.learner, at, each.fitted) for at, each in enumerate(own_only)]
        self._is_rigid = list(map(OwnBounds.is_rigid, self._own, priced.weights))
        self._groups = all_labels(site.learner.sites.sites)
        self._rates: list[SiteRates] = []
        self._drafts: dict[int, _Draft] = {}
        self._responders: dict[bool, Responder] = {}
        self._final: list[FittedModel] | None = None
        self.bounds: tuple[SharedBound, ...] = ()
        self.tally_after_join: Tally | None = None

    def answer(self, request: messages.AcrossSites) -> Message:
        match request:
            case messages.AskGroupTable(cells):
                stages.begin("Bounding the federation's gaps")
                pieces = name_table.as_pieces(self._groups)
                random_bytes = blinding(is_secret=self._site.private_noise)
                return messages.GroupTable(name_table.as_table(pieces, cells, random_bytes))
            case messages.AskGroupSizes(groups):
                self._line_up(groups)
                return self._sizes()
            case messages.AskHits():
                return self._hits(self._draft(messages.OWN_ONLY))
            case messages.AskResponse(_, priced, _, is_free):
                return self._response(priced, self._by_rate(request), is_free)
            case messages.Settle(step, _, _, is_free, may_stay):
                self._drafts[step] = self._settled(self._by_rate(request), is_free, may_stay)
                return self._hits(self._drafts[step])
            case messages.AskOffers(_, step):
                draft = self._draft(step)
                each = (self._offers(draft, at) for at in range(len(self._own)))
                return messages.Offers(np.asarray(sum(each)))
            case messages.TakeOffers(step, draft_step, bins, planned, sizes, slacks):
                order = offers.Order(bins, planned, sizes, slacks)
                self._drafts[step] = self._made_good(self._draft(draft_step), order, step)
                return self._hits(self._drafts[step])
            case messages.Conclude(step, bounds):
                if self._draft(step).is_free:
                    raise EvenhandError("The coordinator chose a model that drops a constraint.")
                self._final = self._draft(step).models
                self.bounds = tuple(SharedBound(**bound) for bound in bounds)
            case messages.JoinBounds(tally):
                self._join(Tally.from_json(tally))
        return Done()

    def concluded(self) -> list[Repaired]:
        if self._final is None:
            raise EvenhandError("The coordinator ended the run before the federation's bounds.")
        final = []
        for at, (fitted, own) in enumerate(zip(self._final, self._own, strict=True)):
            has_met = fitted is not own.own_only and own.meets_tolerances(fitted)
            warnings = self._price_warnings.get(at, ()) if has_met else self._own_only[at].warnings
            final.append(Repaired(fitted, warnings))
        return final

    def _line_up(self, groups: list[str]) -> SharedRates:
        if not set(self._groups) <= set(groups):
            raise EvenhandError("The coordinator's list of groups lacks some of this site's.")
        self._shared = SharedRates(self._site.plan.federation_fairness, groups)
        self._rates = [SiteRates(self._shared, own.site, own.rows) for own in self._own]
        self._drafts[messages.OWN_ONLY] = self._new_draft([own.own_only for own in self._own])
        return self._shared

    def _draft(self, step: int) -> _Draft:
        if step not in self._drafts:
            raise EvenhandError("The coordinator named a model that this site has not made.")
        return self._drafts[step]

    def _new_draft(self, models: list[FittedModel], is_free: bool = False) -> _Draft:
        return _Draft(models, is_free, np.zeros((len(models), 2, len(self._shared)), bool))

    def _by_rate(self, request: messages.AskResponse | messages.Settle) -> np.ndarray:
        return np.bincount(request.priced, request.prices, len(self._shared))

    def _sizes(self) -> messages.GroupSizes:
        costs = np.concatenate([own.costs for own in self._own])
        return messages.GroupSizes(
            sizes=np.sum([rates.sizes() for rates in self._rates], axis=0),
            squares=np.sum([rates.sizes(power=2) for rates in self._rates], axis=0),
            rows=np.array([len(costs)]),
            costs=np.array([costs.sum(), np.abs(costs).sum()]),
        )

    def _hits(self, draft: _Draft) -> messages.Hits:
        hits, cost = np.zeros(len(self._shared)), np.zeros(1)
        for fitted, own, rates in zip(draft.models, self._own, self._rates, strict=True):
            decisions = own.decisions(fitted)
            hits += rates.hits(decisions)
            cost += own.costs @ decisions
        return messages.Hits(hits, cost)

    def _responder(self, is_free: bool) -> Responder:
        self._draft(messages.OWN_ONLY)  # The groups must have been lined up.
        if is_free not in self._responders:
            site, learner = self._site, self._site.learner
            assert site.pretrained is not None and site.method.site_rows is not None
            rows = learner.built(site.method.site_rows).over(learner.problem.steered.sites)
            self._responders[is_free] = Responder(
                learner, rows, self._unconstrained, site.pretrained, self._rates, is_free=is_free
            )
        return self._responders[is_free]

    def _response(self, priced: np.ndarray, prices: np.ndarray, is_free: bool) -> messages.Response:
        responder = self._responder(is_free)
        responder.weights(prices)
        hits, sensitivity = np.zeros(len(priced)), np.zeros((len(priced), len(priced)))
        for at, (own, rates) in enumerate(zip(self._own, self._rates, strict=True)):
            if self._is_rigid[at] and not is_free:
                hits += rates.hits(own.decisions(own.own_only))[priced]
            else:
                own_hits, own_sensitivity = responder.expected(at, priced)
                hits, sensitivity = hits + own_hits, sensitivity + own_sensitivity
        return messages.Response(hits, sensitivity)

    def _settled(self, prices: np.ndarray, is_free: bool, may_stay: bool) -> _Draft:
        if not (prices.any() or is_free):
            return self._draft(messages.OWN_ONLY)
        learner, weights = self._site.learner, self._responder(is_free).weights(prices)
        check_finite(weights)
        if may_stay and self._earlier:
            # With no risks to go by, a site stays only as far as is close to the priced model.
            weights = Staying(learner, self._earlier, risks=None).before_repair(weights)
        models = []
        for own, is_rigid, each in zip(self._own, self._is_rigid, weights, strict=True):
            if is_free:
                models.append(replace(own.own_only, parameters=learner.model.unpack(each)))
            else:
                models.append(own.own_only if is_rigid else own.settled(each))
        return self._new_draft(models, is_free)

    def _offers(self, draft: _Draft, at: int) -> np.ndarray:
        every = offers.offered(self._rates[at], self._own[at].margin(draft.models[at]))
        still_open: np.ndarray = every * ~draft.failed[at, :, :, None]
        return still_open

    def _made_good(self, draft: _Draft, order: offers.Order, step: int) -> _Draft:
        models, failed = list(draft.models), draft.failed.copy()
        for at, (own, rates) in enumerate(zip(self._own, self._rates, strict=True)):
            part = offers.own_part(order, self._offers(draft, at))
            if not part.any():
                continue
            others = order.planned - part - rates.hits(own.decisions(models[at]))
            kept = None if draft.is_free else own.kept
            constraints = offers.with_part(kept, self._shared, rates, others, order)
            if repaired := own.repaired(models[at], constraints, is_free=draft.is_free, turn=step):
                models[at] = repaired
            else:
                failed[at] |= [part < 0, part > 0]
        return _Draft(models, draft.is_free, failed)

    def _join(self, tally: Tally) -> None:
        """Newcomers pay the prices that the others paid, and are then counted with them."""
        earlier = [tally.trained, *tally.joined.values()]
        groups = sorted({*self._groups, *(group for each in earlier for group in each.groups)})
        check_labels_agree(groups)
        shared = self._line_up(groups)
        of_training = SharedRates(shared.tolerances, tally.trained.groups)
        prices = shared.taken_from(of_training, np.array(tally.prices))
        self._final = self._settled(prices, is_free=False, may_stay=False).models
        newcomers = {
            own.site.name: Counts(
                groups, rates.hits(own.decisions(fitted)).tolist(), rates.sizes().tolist()
            )
            for own, rates, fitted in zip(self._own, self._rates, self._final, strict=True)
        }

        def standing(counts: list[Counts]) -> tuple[SharedBound, ...]:
            return shared.standing(*np.sum([each.laid_out(shared) for each in counts], axis=0))

        before, after = standing(earlier), standing([*earlier, *newcomers.values()])
        blocked = {bound.definition for bound in tally.bounds if bound.is_blocked}
        self.bounds = tuple(
            replace(
                now,
                is_blocked=now.definition in blocked and not now.holds,
                is_after_join=True,
                gap_before_join=then.gap,
            )
            for then, now in zip(before, after, strict=True)
        )
        self.tally_after_join = replace(tally, joined=tally.joined | newcomers)
