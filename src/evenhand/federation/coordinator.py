"""The round loop, which is the same on one machine and across a network."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from evenhand.config.plan import Plan
from evenhand.encoding.agreement import agree_encoding
from evenhand.encoding.features import Encoding
from evenhand.federation.messages import Begin, Finish
from evenhand.federation.trained import Checkpoint
from evenhand.limits import check_limit
from evenhand.methods.base import Context, Method, method_of
from evenhand.models.model import Architecture, check_finite
from evenhand.protocol.messages import Done
from evenhand.protocol.sites import Sites

# Gets the rounds done, the rounds in all, and a function that makes a checkpoint.
OnRound = Callable[[int, int, Callable[[], Checkpoint]], None]

MAX_WEIGHTS = 150_000_000
PREFIX = "coordinator."


def coordinate(
    plan: Plan,
    sites: Sites,
    *,
    resume: Checkpoint | None = None,
    on_round: OnRound | None = None,
    encoding: Encoding | None = None,
) -> Checkpoint:
    """Trains to the last round and hands each site its weights."""
    method = method_of(plan)
    encoding = resume.encoding if resume else encoding or agree_encoding(plan, sites)
    first = resume.round if resume else 0
    context = _begin(plan, sites, encoding, first, len(sites.names))
    state = _restored(method, resume) if resume else method.start(context, sites)

    def checkpoint(done: int, state: Any) -> Checkpoint:
        arrays = {PREFIX + name: np.asarray(array) for name, array in state._asdict().items()}
        return Checkpoint(done, sites.names, encoding, arrays)

    rounds = max(context.schedule.rounds, first)
    for done in range(first, rounds + 1):
        if on_round:
            on_round(done, rounds, partial(checkpoint, done, state))
        if done < rounds:
            state = method.advance(context, state, sites, done)
    _hand_over(sites, method.weights(context, state))
    return checkpoint(rounds, state)


def admit(plan: Plan, checkpoint: Checkpoint, sites: Sites) -> None:
    """Gives newcomers their weights. What the federation learned stays as it is."""
    method = method_of(plan)
    context = _begin(plan, sites, checkpoint.encoding, 0, len(checkpoint.sites))
    state = _restored(method, checkpoint)
    weights = (
        method.admit(context, state, sites) if method.admit else method.weights(context, state)
    )
    _hand_over(sites, weights)


def _begin(plan: Plan, sites: Sites, encoding: Encoding, done: int, members: int) -> Context:
    architecture = Architecture(encoding, plan.hidden)
    weights = len(sites.names) * int(np.prod(architecture.shape))
    fix = "Use fewer sites or categories, or a smaller model."
    check_limit("The federation", weights, "weights over all sites", MAX_WEIGHTS, fix)
    sites.broadcast(Begin(plan.model_dump(), encoding.to_json(), done, members), Done)
    return Context(plan, architecture, method_of(plan).schedule(plan), members)


def _restored(method: Method[Any], checkpoint: Checkpoint) -> Any:
    return method.state(*(checkpoint.arrays[PREFIX + name] for name in method.state._fields))


def _hand_over(sites: Sites, weights: np.ndarray) -> None:
    check_finite(weights)
    everyone = np.arange(len(sites.names))
    sites.exchange(
        Finish(np.broadcast_to(weights, (len(everyone), *weights.shape[1:]))), Done, everyone
    )
