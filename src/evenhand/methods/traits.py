"""What each method can honour. This loads no training code, so a refusal is quick."""

from dataclasses import dataclass
from typing import get_args

from evenhand.config import SiteSettings
from evenhand.config.plan import Mitigation, Plan
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.mitigations import fairbatch

_ANY: tuple[str, ...] = get_args(Mitigation)


@dataclass(frozen=True)
class Traits:
    mitigations: tuple[str, ...] = _ANY  # that a site may choose; the first is the default
    tracks: bool = False  # it steers by the federation-wide definition `track`
    pools_groups: bool = False  # it needs every site to protect the same groups
    exact: bool = False  # each site finishes alone, and meets its constraints on its training rows


METHODS = {
    "fhn": Traits(exact=True),
    "fhn-paper": Traits(("lagrangian", "none")),
    "local": Traits(exact=True),
    "fedavg": Traits(("none",)),
    "fedavg-finish": Traits(exact=True),
    "fair-fedavg": Traits(),
    "fairfed": Traits(tracks=True, pools_groups=True),
    "fairfed-exp": Traits(tracks=True, pools_groups=True),
    "global-reweighing": Traits(("reweighing",), pools_groups=True),
    "fedfb": Traits(("fairbatch",), tracks=True, pools_groups=True),
}


def mitigation_of(plan: Plan, settings: SiteSettings) -> str:
    return settings.mitigation or METHODS[plan.method].mitigations[0]


def refusal(plan: Plan, settings: SiteSettings) -> str | None:
    """Why the plan's method cannot honour a site's settings, or None if it can."""
    return _method_refusal(plan, settings) or _mitigation_refusal(plan, settings)


def _method_refusal(plan: Plan, settings: SiteSettings) -> str | None:
    method, traits = plan.method, METHODS[plan.method]
    if settings.mitigation and settings.mitigation not in traits.mitigations:
        allowed = " or ".join(traits.mitigations)
        return (
            f"{method} cannot apply the mitigation {settings.mitigation}, only {allowed}. "
            "Remove `mitigation`, or use fhn or fair-fedavg."
        )
    if traits.tracks and plan.track is None:
        return (
            f"{method} steers by one federation-wide definition, and the sites do not share one. "
            'Name it, as in track = "equal_opportunity".'
        )
    if method == "fedfb" and plan.track and fairbatch.aim([plan.track]) is None:
        return f"fedfb has no rule for {plan.track}. Set `track` to another definition."
    if traits.pools_groups and not settings.sensitive:
        return f"{method} counts the groups of every site. Set `sensitive`."
    if traits.pools_groups and len(settings.sensitive) > 1 and not settings.intersect:
        return f"{method} follows one set of groups. Remove `intersect = false`, or use fhn."
    if method == "fhn-paper" and settings.decision.share:
        return "fhn-paper cannot enforce a constraint at `decision.share`. Use fhn."
    return None


def _mitigation_refusal(plan: Plan, settings: SiteSettings) -> str | None:
    mitigation = mitigation_of(plan, settings)
    if mitigation in ("thresholds", "fairrep") and not plan.use_sensitive:
        return (
            f"the mitigation {mitigation} reads a person's group when it predicts. "
            "Set use_sensitive = true, or choose another mitigation."
        )
    nonlinear = [name for name in settings.fairness if not DEFINITIONS[name].is_linear]
    if nonlinear and mitigation not in ("thresholds", "none"):
        return (
            f"{nonlinear[0]} is not a linear constraint, so {mitigation} cannot enforce it. "
            'Set mitigation = "thresholds" and use_sensitive = true, with a method such as fhn.'
        )
    if mitigation in ("reweighing", "fairbatch", "fairrep") and not settings.sensitive:
        return f"the mitigation {mitigation} needs groups. Set `sensitive`."
    if (
        mitigation == "fairbatch"
        and plan.method != "fedfb"
        and not fairbatch.aim(settings.fairness)
    ):
        return (
            f"fairbatch has no rule for {' with '.join(settings.fairness)}. "
            'Set mitigation = "lagrangian".'
        )
    return None
