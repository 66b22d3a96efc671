"""The coordinator's side of a run, which is the same on one machine and across a network.

agree on the encoding → pretrain → Begin → the method's rounds → Finish → Repair
→ with `federation_fairness`, the steps of `across_sites`
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from evenhand.across_sites.coordinator import steer, welcome
from evenhand.across_sites.tally import Tally
from evenhand.config.plan import Plan
from evenhand.encoding.agreement import agree_encoding
from evenhand.encoding.features import Encoding
from evenhand.encoding.widening import widened
from evenhand.federation.messages import Begin, Finish, Repair
from evenhand.federation.trained import Checkpoint
from evenhand.learning.finish import check_finite
from evenhand.learning.pretrained import Pretrained
from evenhand.limits import check_limit
from evenhand.methods import METHODS
from evenhand.methods.base import Context, Method, method_of
from evenhand.models.model import Model, with_named_pairs
from evenhand.pretraining.coordinator import pretrain
from evenhand.pretraining.lacked import newcomers_patterns
from evenhand.pretraining.stand_ins import StandIns
from evenhand.protocol.former_names import current_name
from evenhand.protocol.messages import Done
from evenhand.protocol.sites import Sites
from evenhand.runtime.threads import one_blas_thread

# Gets the rounds done, the rounds in all, and a function that makes a checkpoint.
OnRound = Callable[[int, int, Callable[[], Checkpoint]], None]

MAX_WEIGHTS = 150_000_000  # 600 MB for each copy, and training holds several
PREFIX = "coordinator."


@one_blas_thread()
def coordinate(
    plan: Plan,
    sites: Sites,
    *,
    resume: Checkpoint | None = None,
    on_round: OnRound | None = None,
    encoding: Encoding | None = None,
    earlier: Encoding | None = None,
) -> Checkpoint:
    """Trains until every site has its model.

    `encoding` saves agreeing on one. `earlier` is that of the run to retrain from.
    """
    if resume:
        encoding, pretrained = resume.encoding, Pretrained.among(resume.arrays)
    else:
        encoding, pretrained = _pretrained(plan, sites, encoding or _agreed(plan, sites, earlier))
    first = resume.round if resume else 0
    context = _begin(plan, sites, encoding, pretrained, first, resume)
    method = context.method
    state = _restored(method, resume) if resume else method.start(context, sites)

    def checkpoint(done: int, state: Any) -> Checkpoint:
        arrays = {PREFIX + name: np.asarray(array) for name, array in state._asdict().items()}
        arrays |= pretrained.arrays() if pretrained else {}
        return Checkpoint(done, sites.names, encoding, arrays)

    rounds = max(context.schedule.rounds, first)
    for done in range(first, rounds + 1):
        if on_round:
            on_round(done, rounds, partial(checkpoint, done, state))
        if done < rounds:
            state = method.advance(context, state, sites, done)
    _close(sites, method.weights(context, state))
    last = checkpoint(rounds, state)
    if plan.federation_fairness:
        return replace(last, arrays=last.arrays | steer(plan, sites).arrays())
    return last


@one_blas_thread()
def admit(plan: Plan, checkpoint: Checkpoint, sites: Sites) -> None:
    """Gives newcomers their weights. What the federation learned stays as it is."""
    pretrained = Pretrained.among(checkpoint.arrays)
    if pretrained and (stand_ins := StandIns.kept_in(pretrained, checkpoint.encoding)):
        pretrained = stand_ins.added_to(pretrained, newcomers_patterns(sites, checkpoint.encoding))
    context = _begin(plan, sites, checkpoint.encoding, pretrained, 0, checkpoint)
    method = context.method
    state = _restored(method, checkpoint)
    weights = (
        method.admit(context, state, sites) if method.admit else method.weights(context, state)
    )
    _close(sites, weights)
    if plan.federation_fairness:
        tally = Tally.among(checkpoint.arrays)
        assert tally is not None, "the run has not finished"
        welcome(tally, sites)


def _agreed(plan: Plan, sites: Sites, earlier: Encoding | None) -> Encoding:
    agreed = agree_encoding(plan, sites, check_units=METHODS[plan.method].federates)
    fresh = with_named_pairs(agreed, plan)
    return widened(earlier, fresh, plan) if earlier else fresh


def _pretrained(plan: Plan, sites: Sites, encoding: Encoding) -> tuple[Encoding, Pretrained | None]:
    traits = METHODS[plan.method]
    if not traits.pretrains:
        return encoding, None
    _check_size(Model.of(plan, encoding), sites)
    return pretrain(plan, sites, encoding) if traits.federates else (encoding, Pretrained())


def _begin(
    plan: Plan,
    sites: Sites,
    encoding: Encoding,
    pretrained: Pretrained | None,
    done: int,
    stored: Checkpoint | None,
) -> Context:
    model = Model.of(plan, encoding)
    _check_size(model, sites)
    site_count = len(stored.sites if stored else sites.names)
    is_earlier = stored is not None and _holds_state(stored, method_of(plan).earlier_form)
    begin = Begin(
        plan.model_dump(), encoding.to_json(), done, site_count, is_earlier_form=is_earlier
    )
    sites.broadcast(replace(begin, pretrained=pretrained.packed()) if pretrained else begin, Done)
    method = method_of(plan, is_pretrained=pretrained is not None, is_earlier_form=is_earlier)
    schedule = method.schedule(plan)
    return Context(
        plan, model, schedule, site_count, pretrained=pretrained, is_earlier_form=is_earlier
    )


def _holds_state(checkpoint: Checkpoint, method: Method[Any] | None) -> bool:
    return method is not None and all(
        PREFIX + name in checkpoint.arrays for name in method.state._fields
    )


def _check_size(model: Model, sites: Sites) -> None:
    weights = len(sites.names) * prod(model.weights_shape)
    fix = "Use fewer sites or categories, or a smaller model."
    check_limit("The federation", weights, "weights over all sites", MAX_WEIGHTS, fix)


def _restored(method: Method[Any], checkpoint: Checkpoint) -> Any:
    arrays = {current_name(name): array for name, array in checkpoint.arrays.items()}
    return method.state(*(arrays[PREFIX + name] for name in method.state._fields))


def _close(sites: Sites, weights: np.ndarray) -> None:
    """`weights` are for each site, or one for all."""
    check_finite(weights)
    everyone = np.arange(len(sites.names))
    for_each_site = np.broadcast_to(weights, (len(everyone), *weights.shape[1:]))
    sites.exchange(Finish(for_each_site), Done, everyone)
    sites.broadcast(Repair(), Done)
