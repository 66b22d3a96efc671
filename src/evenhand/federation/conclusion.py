"""Each site's final model, beside the two that its report compares it with."""

import numpy as np

from evenhand.federation.disclosure import Disclosures
from evenhand.federation.outcome import Curve, TrainedSite
from evenhand.learning import finish
from evenhand.learning.learner import Learner, Schedule
from evenhand.learning.models import check_finite
from evenhand.learning.scorer import Scorer
from evenhand.methods import METHODS, local
from evenhand.methods.base import SiteContext, SiteState


def conclude_sites(
    site: SiteContext,
    state: SiteState,
    handed: np.ndarray,
    weights: np.ndarray,
    disclosures: Disclosures,
    baselines: bool,
) -> tuple[TrainedSite, ...]:
    check_finite(weights)
    learner, plan = site.learner, site.plan
    exact = METHODS[plan.method].exact
    concluded = [finish.conclude(learner, i, own, exact=exact) for i, own in enumerate(weights)]
    models = [model for model, _ in concluded]
    nothing = [None] * len(models)
    alone, unconstrained = _baselines(site, handed, models) if baselines else (nothing, nothing)
    rounds, readings = state.history
    return tuple(
        TrainedSite(
            data,
            models[i],
            str(learner.mitigations[i]),
            alone[i],
            unconstrained[i],
            Curve(rounds, *readings[:, :, i].T),
            disclosures.of(i),
            concluded[i][1] + _untracked(site, i),
        )
        for i, data in enumerate(learner.cohort.sites)
    )


def _baselines(
    site: SiteContext, handed: np.ndarray, models: list[Scorer]
) -> tuple[list[Scorer], list[Scorer]]:
    """The same constraints with no federation, and the same federation with no constraints."""
    cohort, method = site.learner.cohort, site.plan.method
    sites = range(len(cohort))
    initial = site.at_every_site(site.initial_weights)
    usual = site.schedule if method != "fhn-paper" else Schedule()
    plain = site.learner.variant(["none"] * len(cohort), usual)
    if method == "local":
        alone, weights = models, local.train_alone(plain, initial)
    else:
        solo = site.learner.variant(_own_mitigations(site.learner), usual)
        trained = local.train_alone(solo, initial)
        alone = [finish.conclude(solo, i, trained[i], exact=True)[0] for i in sites]
        weights = finish.release(plain, handed)
    unconstrained = [
        models[i] if _is_unconstrained(site.learner, i) else finish.as_trained(plain, i, weights[i])
        for i in sites
    ]
    return alone, unconstrained


def _own_mitigations(learner: Learner) -> list[str]:
    return [data.settings.mitigation or "lagrangian" for data in learner.cohort.sites]


def _is_unconstrained(learner: Learner, position: int) -> bool:
    mitigation = learner.mitigations[position]
    enforces = mitigation in ("lagrangian", "thresholds")
    return mitigation == "none" or (enforces and learner.constraints[position] is None)


def _untracked(site: SiteContext, position: int) -> tuple[str, ...]:
    others = set(site.learner.cohort.sites[position].settings.fairness) - {site.plan.track}
    if site.plan.method != "fedfb" or not others:
        return ()
    names = " and ".join(sorted(others))
    return (f"fedfb steers by {site.plan.track} alone, so {names} is judged but not pursued.",)
