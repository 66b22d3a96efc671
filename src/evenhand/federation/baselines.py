"""The models to compare with that a site can make by itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.federation.trained import Basis
from evenhand.federation.unconstrained import is_constrained, unconstrained_site
from evenhand.learning.learner import Learner, MitigationStates
from evenhand.learning.refit import refit
from evenhand.learning.schedule import Schedule
from evenhand.methods import METHODS, local, mitigation_of, refusal
from evenhand.methods.base import SiteContext
from evenhand.mitigations.problem import TrainingProblem
from evenhand.models.fitted import FittedModel
from evenhand.runtime import stages


class Unconstrained(NamedTuple):
    models: Sequence[FittedModel | None]
    basis: Basis = "retrained"


def alone(site: SiteContext, models: list[FittedModel]) -> Sequence[FittedModel | None]:
    """What the method `local` gives each site, or None if it cannot honour the site's settings."""
    if not METHODS[site.plan.method].federates:
        return models
    stages.begin("Training each site alone, to compare")
    plan = site.plan.model_copy(update={"method": "local"})
    settings = [data.settings for data in site.learner.sites.sites]
    mitigations = [mitigation_of(plan, of_site) for of_site in settings]
    learner = site.learner.variant(mitigations, _schedule_alone(site))
    weights = local.train_alone(learner, site.at_every_site(site.initial_weights))

    def final_model(position: int) -> FittedModel | None:
        if refusal(plan, settings[position]):
            return None
        return learner.repaired(position, weights[position], may_move_weights=True).fitted

    return [final_model(position) for position in stages.counting(range(len(weights)), "sites")]


def unconstrained(
    site: SiteContext, states: MitigationStates, handed: np.ndarray, models: list[FittedModel]
) -> Unconstrained:
    """For where the federation cannot be trained again with no constraints.

    `handed` are the weights that the coordinator handed over, and `models` the sites' final ones.
    """
    sites, traits = site.learner.sites, METHODS[site.plan.method]
    has_own_constraints = any(is_constrained(site.plan, data) for data in sites.sites)
    if not has_own_constraints and not traits.shares_constraints:
        return Unconstrained(models)

    stages.begin("Refitting with no constraints, to compare")
    schedule = _schedule_alone(site)
    unconstrained_sites = replace(sites, sites=tuple(map(unconstrained_site, sites.sites)))
    plain = Learner(
        TrainingProblem(unconstrained_sites, site.model), ["none"] * len(sites), schedule
    )
    if traits.federates:
        mitigated = site.learner.variant(site.learner.mitigation_names, schedule)
        weights = refit(mitigated, plain, handed, states)
    else:
        weights = local.train_alone(plain, site.at_every_site(site.initial_weights))
    free_models = [plain.as_trained(position, own) for position, own in enumerate(weights)]
    return Unconstrained(free_models, "refitted" if traits.federates else "retrained")


def _schedule_alone(site: SiteContext) -> Schedule:
    if METHODS[site.plan.method].one_site_a_round:
        return local.METHOD.defaults
    return local.METHOD.schedule(site.plan)
