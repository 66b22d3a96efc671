"""The coordinator's side of a run with `[privacy] epsilon`. It sees column names and noisy sums.

three sums of counts → Begin → one gradient a round → a round of evidence on gaps → SharedModel

With `federation_fairness`, two more sums come before the last step.
"""

import json
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from evenhand.across_sites.outcome import SharedBound
from evenhand.config.plan import Plan
from evenhand.federation.coordinator import PREFIX, OnRound
from evenhand.federation.messages import Begin
from evenhand.federation.private_host import SharedModel, SharedModelAndCounts
from evenhand.federation.trained import Checkpoint
from evenhand.learning.reference_rules import FEWEST_SITES
from evenhand.private_fit.agreement import Agreed, agree
from evenhand.private_fit.columns import SharedColumns
from evenhand.private_fit.descent import Descent, State
from evenhand.private_fit.gaps import no_evidence, pooled_gaps
from evenhand.private_fit.group_counts import GroupCounts, count_groups
from evenhand.private_fit.messages import budget_of, rounds_of
from evenhand.private_fit.quotas import quotas_of, unmeasured
from evenhand.protocol.messages import Done
from evenhand.protocol.sites import Sites
from evenhand.runtime.threads import one_blas_thread

# The coordinator's state, by name. It starts as a `State`, and ends with the fields of `_LEARNED`.
_Arrays = dict[str, np.ndarray]
_LEARNED = ("weights", "scales", "gaps", "doubts")
_COUNTS = "group_counts"


@one_blas_thread()
def coordinate(
    plan: Plan, sites: Sites, *, resume: Checkpoint | None = None, on_round: OnRound | None = None
) -> Checkpoint:
    """Trains until every site has its model."""
    agreed, first = (_agreed_in(resume), resume.round) if resume else (agree(plan, sites), 0)
    state = _state_in(resume) if resume else {name: np.zeros(0) for name in _LEARNED}
    descent, rounds = None, 0
    if agreed.columns.encoding.features:
        descent, rounds = Descent(plan, agreed, len(sites.names)), rounds_of(plan)
        state = descent.start()._asdict() | state
    _begin(plan, agreed, sites, first)

    for done in range(first, rounds + 1):
        if on_round:
            on_round(done, rounds, partial(_checkpoint, done, sites, agreed, state))
        if descent and done < rounds:
            fitted = descent.advance(State(*(state[name] for name in State._fields)), sites, done)
            state = state | fitted._asdict()
            if done == rounds - 1:
                state |= _learned(plan, sites, agreed, descent, fitted)
    last = _checkpoint(rounds, sites, agreed, state)
    sites.broadcast(_closing_step(plan, last, is_join=False), Done)
    return last


def admit(plan: Plan, checkpoint: Checkpoint, sites: Sites) -> None:
    """Hands newcomers the shared model. They send nothing, and so spend nothing."""
    _begin(plan, _agreed_in(checkpoint), sites, 0)
    sites.broadcast(_closing_step(plan, checkpoint, is_join=True), Done)


def shared_model(checkpoint: Checkpoint) -> SharedModel:
    agreed, state = _agreed_in(checkpoint), _state_in(checkpoint)
    learned = (state[name] for name in _LEARNED)
    return SharedModel(agreed.columns.to_json(), agreed.groups, agreed.opposites, *learned)


def shared_bounds(plan: Plan, checkpoint: Checkpoint) -> tuple[SharedBound, ...]:
    """All that the coordinator knows of `federation_fairness`: each bound's allowance."""
    tolerances = plan.federation_fairness
    return unmeasured(tolerances, quotas_of(GroupCounts(**_counts_in(checkpoint)), tolerances))


def _closing_step(plan: Plan, checkpoint: Checkpoint, *, is_join: bool) -> SharedModel:
    model = shared_model(checkpoint)
    if not plan.federation_fairness:
        return model
    return SharedModelAndCounts(**vars(model), counts=_counts_in(checkpoint), is_join=is_join)


def _counts_in(checkpoint: Checkpoint) -> dict[str, Any]:
    """There are none if the noise hid every column."""
    state = _state_in(checkpoint)
    return dict(json.loads(state[_COUNTS].tobytes())) if _COUNTS in state else {}


def _learned(plan: Plan, sites: Sites, agreed: Agreed, descent: Descent, state: State) -> _Arrays:
    weights, (of_logits, *of_scores) = descent.weights(state), descent.deviations(state)
    scales = np.array([[weights[0, -1], of_logits, of_score] for of_score in of_scores])
    gaps = no_evidence(len(agreed.groups))
    if agreed.groups and len(sites.names) >= FEWEST_SITES:
        gaps = pooled_gaps(sites, budget_of(plan), agreed, rounds_of(plan) - 1, weights, scales)
    learned = {"weights": weights, "scales": scales, "gaps": gaps, "doubts": descent.doubts(state)}
    if plan.federation_fairness:
        counts = count_groups(plan, sites, agreed.columns, weights[0], of_logits)
        learned[_COUNTS] = np.frombuffer(json.dumps(asdict(counts)).encode(), np.uint8)
    return learned


def _begin(plan: Plan, agreed: Agreed, sites: Sites, done: int) -> None:
    encoding = agreed.columns.encoding.to_json()
    sites.broadcast(Begin(plan.model_dump(), encoding, done, len(sites.names)), Done)


def _checkpoint(done: int, sites: Sites, agreed: Agreed, state: _Arrays) -> Checkpoint:
    facts = [agreed.columns.buckets, agreed.groups, agreed.opposites, agreed.group_shares]
    arrays = {PREFIX + name: array for name, array in state.items()}
    arrays["agreed.facts"] = np.frombuffer(json.dumps(facts).encode(), np.uint8)
    arrays["agreed.people_by_slot"] = agreed.people_by_slot
    return Checkpoint(done, sites.names, agreed.columns.encoding, arrays)


def _agreed_in(checkpoint: Checkpoint) -> Agreed:
    buckets, *about_groups = json.loads(checkpoint.arrays["agreed.facts"].tobytes())
    columns = SharedColumns(checkpoint.encoding, buckets)
    return Agreed(columns, checkpoint.arrays["agreed.people_by_slot"], *about_groups)


def _state_in(checkpoint: Checkpoint) -> _Arrays:
    arrays = checkpoint.arrays.items()
    return {name.removeprefix(PREFIX): array for name, array in arrays if name.startswith(PREFIX)}
