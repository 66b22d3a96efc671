"""The last stretch, which each site runs alone: from the federation's weights to its own model."""

from dataclasses import replace

import numpy as np

from evenhand.constraints import operating_point
from evenhand.constraints.bounds import constraints_of
from evenhand.constraints.repair import Problem, repair
from evenhand.learning.learner import Learner, Steering
from evenhand.mitigations import thresholds
from evenhand.models.fitted import FittedModel
from evenhand.runtime import stages
from evenhand.solvers.momentum import Prior

_ROUNDS = 16
_FIRST_TURN = 2**32  # Past any round's, so the finish draws its own batches.
# Lets a site's weights stray about 0.2 logits from the anchor unless its rows insist. So a small
# site leans on the others, and a large one hardly at all.
_PULL = 25.0
_SIZEABLE = 10
_OUT_OF_REACH = (
    "No useful model was found that meets this site's constraints on its training rows; {}. "
    "Loosen the tolerance, merge tiny groups with `groups`, or drop a constraint."
)
_BUT_FOR_TINY_GROUPS = f"this one meets them only among the rates of {_SIZEABLE} rows or more"


def near(anchor: np.ndarray, share: float = 0) -> Prior:
    return Prior(anchor, np.full(len(anchor), _PULL), share)


def settle(
    learner: Learner,
    weights: np.ndarray,
    prior: Prior,
    steering: Steering | None,
    rounds: int = _ROUNDS,
) -> np.ndarray:
    """Solves each site's own problem, and averages the last iterates. No steering, no fairness."""
    mean = weights
    for done in stages.counting(range(rounds), "rounds"):
        turn = _FIRST_TURN + done
        if steering and learner.steers:
            weights, _, steering = learner.train_and_steer(weights, steering, prior, turn)
        else:
            weights = learner.train(weights, learner.plain_lesson(), prior, turn)
        mean = mean + (weights - mean) / max(done - 2 * rounds // 3 + 1, 1)
    return mean


def personalise(learner: Learner, anchor: np.ndarray, steering: Steering) -> np.ndarray:
    """Fits each site's rows and constraints while staying near what the federation learned."""
    return settle(learner, anchor, near(anchor), steering)


def as_trained(learner: Learner, position: int, weights: np.ndarray) -> FittedModel:
    """The site's model at its operating point, with nothing done about its constraints."""
    cohort = learner.cohort
    site, joint = cohort.sites[position], cohort.rows[position].joint
    groups: tuple[str, ...] = ()
    offsets = np.zeros((0, weights.shape[-1]), np.float32)
    if learner.shifts is not None and learner.mitigations[position] == "fairrep":
        groups, offsets = joint.groups, -learner.shifts[position, : len(joint.groups)] @ weights
    model = cohort.architecture.scorer(
        weights, operating_point.fixed_threshold(site), groups, offsets
    )
    if site.settings.decision.share is None:
        return model
    logits = model.logits(cohort.site_design(position), joint.codes)
    return replace(model, threshold=operating_point.threshold(site, logits))


def conclude(
    learner: Learner, position: int, weights: np.ndarray, *, exact: bool
) -> tuple[FittedModel, tuple[str, ...]]:
    """The site's final model, and a warning if its constraints were out of reach.

    `exact` lets the site move the weights, which a model shared by all sites must not.
    """
    model = as_trained(learner, position, weights)
    cohort, mitigation = learner.cohort, learner.mitigations[position]
    site, rows = cohort.sites[position], cohort.rows[position]
    constraints = learner.constraints[position]
    if constraints is None or not (
        mitigation == "thresholds" or (exact and mitigation == "lagrangian")
    ):
        return model, ()
    design, share = cohort.site_design(position), site.settings.decision.share
    problem = Problem(design, rows.label, rows.joint.codes, constraints, share)
    random = np.random.default_rng([cohort.keys[position], _FIRST_TURN])
    if mitigation == "thresholds":
        offsets = np.zeros((len(rows.joint.groups), weights.shape[-1]), np.float32)
        offsets[:, 0] = thresholds.group_offsets(site, rows, problem.logits(model), model.threshold)
        closest = replace(model, groups=rows.joint.groups, group_offsets=offsets)
    else:
        closest = repair(model, problem, random)
    if site.settings.guarantee and (unmargined := constraints_of(site, rows, with_margin=False)):
        problem = replace(problem, constraints=unmargined)
    if problem.holds(closest):
        return closest, ()
    sizeable = constraints_of(site, rows, least_rows=_SIZEABLE)
    if mitigation == "lagrangian" and sizeable and len(sizeable.family) < len(constraints.family):
        # A near miss for the sake of a handful of rows costs much, and meets nothing.
        eased = replace(problem, constraints=sizeable)
        if eased.holds(repaired := repair(model, eased, random)):
            return repaired, (_OUT_OF_REACH.format(_BUT_FOR_TINY_GROUPS),)
    if mitigation == "lagrangian" and (nearly := problem.constraints.give_or_take_a_row()):
        # So does one for the sake of a fraction of a row.
        eased = replace(problem, constraints=nearly)
        repaired = repair(model, eased, random)
        if eased.holds(repaired) and problem.cost(repaired) < problem.cost(closest):
            return repaired, (_OUT_OF_REACH.format("this one misses them by one row at most"),)
    return closest, (_OUT_OF_REACH.format("this is the closest"),)
