"""The sites' end of a run with `[privacy] epsilon`.

It has three replies: the schema, which is made from no row; an acknowledgement; and what the
accountant lets out. Any other request is refused, so no unaccounted message can leave.
"""

from collections.abc import MutableMapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from evenhand.across_sites.groups import check_sites_agree
from evenhand.config.names import name_key
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.encoding.design import Design
from evenhand.federation import private_finish
from evenhand.federation.disclosure import Disclosures
from evenhand.federation.messages import Begin, ClosingStep
from evenhand.federation.trained import Earlier, Spent, TrainedFederation
from evenhand.methods import check_honoured
from evenhand.privacy import noise
from evenhand.privacy.accountant import Accountant, NoisyRequest, NoisySum, Released, Unaccounted
from evenhand.private_fit.columns import SharedColumns
from evenhand.private_fit.group_counts import GroupCounts
from evenhand.private_fit.messages import AskSchema, Schema, budget_of
from evenhand.private_fit.shared_model import Learned
from evenhand.private_fit.standing import bounds_at_host
from evenhand.private_fit.sums import BoundedSums
from evenhand.protocol.messages import Done, Message
from evenhand.runtime import stages
from evenhand.tables import cells
from evenhand.tables.row_index import POSSIBLE_INDEX


@dataclass(frozen=True)
class SharedModel(ClosingStep, Learned):
    """What the federation has learned, from which each site makes its own model."""


@dataclass(frozen=True)
class SharedModelAndCounts(SharedModel):
    """With the noisy counts from which each site works out its quotas of `federation_fairness`."""

    counts: dict[str, Any]  # `GroupCounts`
    is_join: bool


class PrivateHost:
    def __init__(
        self,
        plan: Plan,
        holdings: Holdings,
        released: MutableMapping[str, Released],
        *,
        earlier: Earlier | None = None,
    ) -> None:
        """`released` is the accountant's record."""
        check_honoured(plan, holdings)
        if plan.federation_fairness:
            check_sites_agree(holdings.sites)
        noise.opendp()  # Its absence is told before any work is done.
        self._plan, self._holdings, self._earlier = plan, holdings, earlier
        self._budget, self._released = budget_of(plan), released
        self._accountant = Accountant(self._budget, released)
        self._sums = BoundedSums(holdings)
        self._shared: SharedModel | None = None
        self._site_count = 0

    def handle(self, request: Message, sites_in_sum: int | None = None) -> Message:
        """`sites_in_sum` all add their share of the noise. By default they are this host's."""
        if isinstance(request, NoisyRequest):
            held = len(self._holdings.sites)
            share = held * self._budget.share_of_noise(sites_in_sum or held)
            return self._accountant.answer(request, partial(self._sums.exact, request), share)
        if isinstance(request, AskSchema):
            return self._schema()
        if isinstance(request, SharedModel):
            self._shared = request
        elif isinstance(request, Begin):
            self._site_count = request.sites
        else:
            raise Unaccounted(f"{type(request).__name__} is no part of a private run.")
        return Done()

    @property
    def epsilon_spent(self) -> float:
        return self._accountant.spent

    def trained(self, *, baselines: bool = True) -> TrainedFederation:
        """Each site finishes by itself, on its exact rows."""
        assert self._shared is not None, "the run has not ended"
        stages.begin("Finishing each site's model")
        plan, columns = self._plan, SharedColumns.from_json(self._shared.columns)
        counts, is_join = GroupCounts(), False
        if isinstance(self._shared, SharedModelAndCounts):
            counts, is_join = GroupCounts(**self._shared.counts), self._shared.is_join
        finish = private_finish.Finish(plan, self._shared, counts, baselines)
        earlier, sent = self._earlier.models if self._earlier else {}, self._disclosures().of(0)
        spent = Spent(self.epsilon_spent, plan.privacy.delta)
        finished = [
            finish.at(self._holdings, site, earlier.get(site.name))
            for site in stages.counting(self._holdings.sites, "sites")
        ]
        sites = tuple(replace(site, sent=sent, spent=spent) for site, _ in finished)
        bounds = bounds_at_host(
            plan.federation_fairness,
            finish.quotas,
            [standing for _, standing in finished if standing],
            has_every_site=len(sites) == self._site_count,
            is_join=is_join,
        )
        no_rows = Design(np.zeros((0, 0), np.int32), np.zeros((0, 0), np.float32))
        return TrainedFederation(columns.encoding, no_rows, sites, shared_bounds=bounds)

    def _disclosures(self) -> Disclosures:
        disclosures, site = Disclosures(1), np.zeros(1, int)
        if self._released:
            disclosures.record(AskSchema(), self._schema(), site)
        for released in self._released.values():
            disclosures.record(NoisyRequest(), NoisySum(released.steps), site)
        return disclosures

    def _schema(self) -> Schema:
        holdings = self._holdings
        agreed = {name_key(name): entry for name, entry in holdings.dictionary.items()}
        # By name alone, since whether such a column numbers the rows depends on every row.
        may_be_index = map(name_key, filter(POSSIBLE_INDEX.fullmatch, holdings.features.columns))
        return Schema(
            spellings={name_key(name): name for name in holdings.features.columns},
            withheld=sorted({*holdings.withheld, *holdings.row_index, *may_be_index}),
            categorical=list(holdings.listed_as_categorical),
            unfound=list(holdings.unfound),
            ranges={key: [*map(float, each.range)] for key, each in agreed.items() if each.range},
            values={
                key: sorted({*cells.value_keys(each.values)} - {""})
                for key, each in agreed.items()
                if each.values
            },
        )
