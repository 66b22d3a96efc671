"""`fhn` without its hypernetwork: one averaged base, then the same finish at each site.

It is the rival that shows what the hypernetwork adds, and `fhn` takes its rounds from here. Sites
count equally, because the prior already quiets the small ones.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.learning.schedule import Schedule
from evenhand.methods import averaging, personalised
from evenhand.methods.averaging import Shared, WeightedSum
from evenhand.methods.base import Context, Method, SiteContext, SiteState, site_rows
from evenhand.protocol.sites import Sites


class State(NamedTuple):
    weights: np.ndarray
    velocity: np.ndarray


def start(context: Context, sites: Sites) -> State:
    return State(context.initial_weights, np.zeros_like(context.initial_weights))


def advance(context: Context, state: State, sites: Sites, round_: int) -> State:
    mean = sites.total(Shared(round_, state.weights), WeightedSum).mean(state.weights)
    momentum = personalised.server_momentum(round_, context.schedule.rounds)
    velocity = momentum * state.velocity + mean - state.weights
    return State(state.weights + velocity, velocity)


def site_round(
    site: SiteContext, state: SiteState, request: Shared, _: np.ndarray
) -> tuple[SiteState, WeightedSum]:
    anchor = site.at_every_site(request.weights)
    state, trained = personalised.train_near(site, state, anchor, request.round)
    return state, WeightedSum.of(trained, np.ones(len(trained)))


_WITHOUT_PRETRAINING = Method(
    state=State,
    start=start,
    advance=advance,
    weights=averaging.weights,
    site_steps={Shared: site_round},
    finish=personalised.finish,
)
METHOD = replace(
    _WITHOUT_PRETRAINING,
    defaults=Schedule(rounds=personalised.ROUNDS),
    site_rows=site_rows,
    without_pretraining=_WITHOUT_PRETRAINING,
)
