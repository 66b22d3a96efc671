"""The models to compare with that a site can make by itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.federation.trained import Basis
from evenhand.federation.unconstrained import is_constrained, unconstrained_site
from evenhand.learning.constraining import constrained
from evenhand.learning.learner import Learner
from evenhand.learning.pretrained import Pretrained
from evenhand.learning.refit import refit
from evenhand.learning.schedule import Schedule
from evenhand.methods import METHODS, local, mitigation_of, refusal
from evenhand.methods.base import SiteContext, SiteState, method_of, training_seed
from evenhand.mitigations.problem import TrainingProblem
from evenhand.models.fitted import FittedModel
from evenhand.models.model import Model, with_named_pairs
from evenhand.runtime import stages


class Alone(NamedTuple):
    models: Sequence[FittedModel | None]  # None where `local` cannot honour the site's settings
    unconstrained: Sequence[FittedModel]


class Unconstrained(NamedTuple):
    models: Sequence[FittedModel | None]
    basis: Basis = "retrained"


def alone(site: SiteContext) -> Alone:
    """What the method `local` gives each site."""
    stages.begin("Training each site alone, to compare")
    plan = site.plan.model_copy(update={"method": "local", "federation_fairness": {}})
    problem = site.learner.problem
    # The pairs that the federation found are no part of what a site has alone.
    encoding = with_named_pairs(replace(site.model.encoding, extra_terms=()), plan)
    model, seed = Model.of(plan, encoding), training_seed(plan, Pretrained())
    if problem.sites.seed == seed:
        problem = problem.with_model(model)
    else:
        problem = TrainingProblem(replace(problem.sites, seed=seed), model)
    settings = [data.settings for data in problem.sites.sites]
    learner = Learner(
        problem, [mitigation_of(plan, own) for own in settings], _schedule_alone(site)
    )
    free = local.train_alone(learner)
    weights, _ = constrained(learner, learner.built(local.site_rows), free, Pretrained())

    def final_model(position: int) -> FittedModel | None:
        if refusal(plan, settings[position]):
            return None
        return learner.repaired(position, weights[position], may_move_weights=True).fitted

    models = [final_model(position) for position in stages.counting(range(len(free)), "sites")]
    return Alone(models, as_models(learner, free))


def unconstrained(
    site: SiteContext, state: SiteState, handed: np.ndarray, models: Sequence[FittedModel]
) -> Unconstrained:
    """For where the federation is not trained again with no constraints.

    `handed` are the weights that the coordinator handed over. `models` are the sites' final ones,
    or after pretraining those that they had before their constraints.
    """
    sites, traits = site.learner.sites, METHODS[site.plan.method]
    if site.pretrained:
        is_shaped = any(data.reserved for data in sites.sites)
    else:
        has_own_constraints = any(is_constrained(site.plan, data) for data in sites.sites)
        is_shaped = has_own_constraints or traits.shares_constraints
    if not is_shaped:
        return Unconstrained(models)

    stages.begin("Refitting with no constraints, to compare")
    schedule = _schedule_alone(site)
    unconstrained_sites = replace(sites, sites=tuple(map(unconstrained_site, sites.sites)))
    plain = Learner(
        TrainingProblem(unconstrained_sites, site.model), ["none"] * len(sites), schedule
    )
    if not traits.federates:
        return Unconstrained(as_models(plain, local.train_alone(plain)))
    if site.pretrained:
        weights = method_of(site.plan).finish(replace(site, learner=plain), state, handed)
        return Unconstrained(as_models(plain, weights))
    mitigated = site.learner.variant(site.learner.mitigation_names, schedule)
    weights = site.model.project(refit(mitigated, plain, handed, state.mitigations))
    return Unconstrained(as_models(plain, weights), "refitted")


def as_models(learner: Learner, unconstrained_weights: np.ndarray) -> list[FittedModel]:
    return [
        learner.as_trained(position, own, shifted=False)
        for position, own in enumerate(unconstrained_weights)
    ]


def _schedule_alone(site: SiteContext) -> Schedule:
    if METHODS[site.plan.method].one_site_a_round:
        return local.METHOD.defaults
    return local.METHOD.schedule(site.plan)
