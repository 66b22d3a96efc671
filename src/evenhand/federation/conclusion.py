"""Each site's final model, beside those that its report compares it with."""

import numpy as np

from evenhand.federation import baselines
from evenhand.federation.disclosure import Disclosures
from evenhand.federation.trained import Basis, Curve, TrainedFederation, TrainedSite
from evenhand.learning import finish
from evenhand.methods import METHODS
from evenhand.methods.base import SiteContext, SiteState, method_of
from evenhand.models.model import check_finite
from evenhand.runtime import stages


def conclude_sites(
    site: SiteContext,
    state: SiteState,
    handed: np.ndarray,
    disclosures: Disclosures,
    *,
    alone: bool,
    refit: bool,
) -> TrainedFederation:
    """`alone` and `refit` ask for the two baselines."""
    learner, plan = site.learner, site.plan
    stages.begin("Finishing each site's model")
    weights = method_of(plan).finish(site, state, handed)
    check_finite(weights)
    concluded = [
        finish.conclude(learner, i, weights[i], exact=METHODS[plan.method].exact)
        for i in stages.counting(range(len(weights)), "sites")
    ]
    models = [model for model, _ in concluded]
    solo = baselines.alone(site, models) if alone else None
    free = None
    basis: Basis = "retrained"
    if refit:
        free, basis = baselines.unconstrained(site, state.steering, handed, models)
    rounds, readings = state.history
    sites = tuple(
        TrainedSite(
            data,
            models[i],
            str(learner.mitigations[i]),
            solo[i] if solo else None,
            free[i] if free else None,
            Curve(rounds, *readings[:, :, i].T),
            disclosures.of(i),
            concluded[i][1] + _untracked(site, i),
        )
        for i, data in enumerate(learner.cohort.sites)
    )
    return TrainedFederation(site.architecture.encoding, learner.cohort.design, sites, basis)


def _untracked(site: SiteContext, position: int) -> tuple[str, ...]:
    others = set(site.learner.cohort.sites[position].settings.fairness) - {site.plan.track}
    if site.plan.method != "fedfb" or not others:
        return ()
    names = " and ".join(sorted(others))
    return (f"fedfb steers by {site.plan.track} alone, so {names} is judged but not pursued.",)
