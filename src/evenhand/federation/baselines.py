"""The models to compare with that a site can make by itself."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.federation.trained import Basis
from evenhand.federation.unconstrained import free_site, is_constrained
from evenhand.learning import finish
from evenhand.learning.learner import Learner, Schedule, Steering
from evenhand.learning.refit import refit
from evenhand.methods import local, mitigation_of, refusal
from evenhand.methods.base import SiteContext
from evenhand.models.fitted import FittedModel
from evenhand.runtime import stages


def alone(site: SiteContext, models: list[FittedModel]) -> Sequence[FittedModel | None]:
    """What the method `local` gives a site, or None if it could not honour the site's settings."""
    if site.plan.method == "local":
        return models
    stages.begin("Training each site alone, to compare")
    plan = site.plan.model_copy(update={"method": "local"})
    settings = [data.settings for data in site.learner.cohort.sites]
    solo = site.learner.variant(
        [mitigation_of(plan, one) for one in settings], _solo_schedule(site)
    )
    trained = local.train_alone(solo, site.at_every_site(site.initial_weights))
    return [
        None if refusal(plan, settings[i]) else finish.conclude(solo, i, trained[i], exact=True)[0]
        for i in stages.counting(range(len(trained)), "sites")
    ]


def unconstrained(
    site: SiteContext, steering: Steering, handed: np.ndarray, models: list[FittedModel]
) -> tuple[list[FittedModel], Basis]:
    """For where the federation cannot be trained again with no constraints."""
    cohort, plan = site.learner.cohort, site.plan
    # Under any other method, other sites' constraints may have shaped the weights.
    unshaped = plan.method in ("local", "fedavg")
    if unshaped and not any(is_constrained(plan, data) for data in cohort.sites):
        return models, "retrained"
    stages.begin("Refitting with no constraints, to compare")
    schedule = _solo_schedule(site)
    free = replace(cohort, sites=tuple(map(free_site, cohort.sites)))
    plain = Learner(free, ["none"] * len(cohort), schedule)
    basis: Basis = "retrained" if plan.method == "local" else "refitted"
    if plan.method == "local":
        weights = local.train_alone(plain, site.at_every_site(site.initial_weights))
    else:
        steered = site.learner.variant(site.learner.mitigations.tolist(), schedule)
        weights = refit(steered, plain, handed, steering)
    return [finish.as_trained(plain, i, own) for i, own in enumerate(weights)], basis


def _solo_schedule(site: SiteContext) -> Schedule:
    """`fhn-paper` counts its rounds and rates on another scale, which would not suit `local`."""
    is_paper = site.plan.method == "fhn-paper"
    return local.METHOD.defaults if is_paper else local.METHOD.schedule(site.plan)
