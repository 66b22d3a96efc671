"""Each site alone, under its own constraints: the FHN paper's DFL.

Sites share the encoding and nothing else. The coordinator only counts the rounds, in each of which
a site improves its weights and relearns its own prior.
"""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.learning.finish import fine_tune
from evenhand.learning.learner import Learner
from evenhand.learning.risk import Alone
from evenhand.learning.schedule import Schedule
from evenhand.learning.site_rows import SiteRows
from evenhand.methods import averaging
from evenhand.methods.base import Context, Method, SiteContext, SiteState
from evenhand.models.penalties import Regularisation
from evenhand.protocol.messages import Done, Message
from evenhand.protocol.sites import Sites
from evenhand.runtime import stages


@dataclass(frozen=True)
class GoOn(Message):
    """Asks each site to train for one more round."""

    round: int


def advance(context: Context, state: averaging.State, sites: Sites, round_: int) -> averaging.State:
    sites.broadcast(GoOn(round_), Done)
    return state


def admit(context: Context, state: averaging.State, sites: Sites) -> np.ndarray:
    for round_ in range(context.schedule.rounds):
        advance(context, state, sites, round_)
    return averaging.weights(context, state)


def site_rows(learner: Learner) -> SiteRows:
    return SiteRows(learner.sites, learner.model, with_pairs=True)


def site_round(
    site: SiteContext, state: SiteState, request: GoOn, _: np.ndarray
) -> tuple[SiteState, Done]:
    improved, logits = state.memory.improved(site.learner.built(site_rows))
    return state._replace(memory=improved).with_reading(site, request.round, logits), Done()


def finish(site: SiteContext, state: SiteState, _: np.ndarray) -> np.ndarray:
    alone: Alone = state.memory
    return alone.weights(site.learner.built(site_rows))


def train_alone(learner: Learner) -> np.ndarray:
    """The rounds and the finish in one call, for other methods' reports to compare with."""
    rows = learner.built(site_rows)
    alone = Alone.start(rows)
    for _ in stages.counting(range(learner.schedule.rounds), "rounds"):
        alone, _logits = alone.improved(rows)
    return alone.weights(rows)


# A run stored by Evenhand 0.2 or earlier goes on as it began. A site's memory is then its weights.


def _earlier_round(
    site: SiteContext, state: SiteState, request: GoOn, _: np.ndarray
) -> tuple[SiteState, Done]:
    weights = state.memory
    trained = site.learner.train_mitigated(
        weights, state.mitigations, _unanchored(weights), request.round
    )
    state = state._replace(mitigations=trained.states, memory=trained.weights)
    return state.with_reading(site, request.round, trained.logits), Done()


def _earlier_finish(site: SiteContext, state: SiteState, _: np.ndarray) -> np.ndarray:
    return fine_tune(site.learner, state.memory, _unanchored(state.memory), state.mitigations)


def _unanchored(weights: np.ndarray) -> Regularisation:
    """No proximal term, and the whole of the model's own penalties."""
    return Regularisation(weights, proximal_strength=0, share=1)


_WITHOUT_PRETRAINING = Method(
    state=averaging.State,
    start=averaging.start,
    advance=advance,
    weights=averaging.weights,
    admit=admit,
    site_steps={GoOn: _earlier_round},
    memory=lambda site: site.at_every_site(site.initial_weights),
    finish=_earlier_finish,
    defaults=Schedule(rounds=6),
)
METHOD = replace(
    _WITHOUT_PRETRAINING,
    site_steps={GoOn: site_round},
    memory=lambda site: Alone.start(site.learner.built(site_rows)),
    finish=finish,
    site_rows=site_rows,
    without_pretraining=_WITHOUT_PRETRAINING,
)
