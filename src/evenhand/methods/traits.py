"""What each method is and can honour. This loads no JAX, so a refusal is quick."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

from evenhand.config import SiteSettings
from evenhand.config.names import quoted
from evenhand.config.plan import MitigationName, Plan
from evenhand.errors import EvenhandError
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.mitigations import mitigation_class

if TYPE_CHECKING:
    from evenhand.dataset.holdings import Holdings, SiteData


@dataclass(frozen=True)
class Traits:
    # Those that a site may choose. The first is the default.
    mitigations: tuple[str, ...] = get_args(MitigationName)
    # Each site's weights are its own to repair, so it meets its constraints on its training rows.
    exact: bool = False
    # It learns its prior from the rows and trains with no constraint. Each site then sets prices.
    pretrains: bool = False
    # Sites learn from each other.
    federates: bool = True
    # It pursues the federation-wide definition `track`.
    tracks: bool = False
    # It needs every site to protect the same groups.
    pools_groups: bool = False
    # The coordinator runs the mitigation for all the sites together.
    pools_mitigation: bool = False
    # A round trains one site at a fixed threshold, so rounds and rates are on a scale of their own.
    one_site_a_round: bool = False
    # Why it cannot run under `[privacy] epsilon`, if it cannot.
    why_not_private: str = ""

    @property
    def shares_constraints(self) -> bool:
        """Whether one site's constraints can shape another's weights."""
        return self.federates and any(mitigation_class(name).acts for name in self.mitigations)


_SITES_WEIGHTS = "its coordinator sees each site's trained weights"
_STEERED = (
    "a site's mitigation steers its steps by all of its rows, so no one row's part is bounded"
)
_POOLED = "it names groups exactly, and sums weights in which no one row's part is bounded"

METHODS = {
    "fhn": Traits(exact=True, pretrains=True),
    "fhn-paper": Traits(
        ("lagrangian", "none"), one_site_a_round=True, why_not_private=_SITES_WEIGHTS
    ),
    "local": Traits(exact=True, pretrains=True, federates=False),
    "fedavg": Traits(("none",)),
    "fedavg-finish": Traits(exact=True, pretrains=True),
    "fair-fedavg": Traits(why_not_private=_STEERED),
    "fairfed": Traits(tracks=True, pools_groups=True, why_not_private=_STEERED),
    "fairfed-exp": Traits(tracks=True, pools_groups=True, why_not_private=_STEERED),
    "global-reweighing": Traits(
        ("reweighing",), pools_groups=True, pools_mitigation=True, why_not_private=_POOLED
    ),
    "fedfb": Traits(
        ("fairbatch",),
        tracks=True,
        pools_groups=True,
        pools_mitigation=True,
        why_not_private=_POOLED,
    ),
}


def mitigation_of(plan: Plan, settings: SiteSettings) -> str:
    return settings.mitigation or METHODS[plan.method].mitigations[0]


def refusal(plan: Plan, settings: SiteSettings) -> str | None:
    """Why the plan's method cannot honour a site's settings, or None if it can."""
    return (
        privacy_refusal(plan)
        or bound_refusal(plan)
        or _shared_bound_refusal(plan, settings)
        or _method_refusal(plan, settings)
        or _mitigation_refusal(plan, settings)
    )


def check_honoured(plan: Plan, holdings: "Holdings") -> None:
    """Raises with the first site's `refusal`, if any has one."""
    for site in holdings.sites:
        if reason := refusal(plan, site.settings):
            raise EvenhandError(f"Site {quoted(site.name)}: {reason}")


def privacy_refusal(plan: Plan) -> str | None:
    if plan.is_private and plan.federation_fairness and not METHODS[plan.method].federates:
        return (
            f"Under `[privacy] epsilon`, {plan.method} sends nothing from any row, so it cannot "
            "honour `federation_fairness`. Use fhn, or remove either key."
        )
    if not (plan.is_private and (reason := METHODS[plan.method].why_not_private)):
        return None
    *others, last = (name for name, traits in METHODS.items() if not traits.why_not_private)
    return (
        f"{plan.method} cannot honour `[privacy] epsilon`, since {reason}. Use "
        f"{', '.join(others)} or {last}, or remove `epsilon`."
    )


def cautions(plan: Plan, site: "SiteData") -> Iterator[str]:
    """What the plan's method accepts of a site's settings, but does not pursue."""
    traits, others = METHODS[plan.method], set(site.settings.fairness) - {plan.track}
    if traits.tracks and traits.pools_mitigation and others:
        names = " and ".join(sorted(others))
        yield f"{plan.method} steers by {plan.track} alone, so {names} is judged but not pursued."
    name = mitigation_of(plan, site.settings)
    mitigation = mitigation_class(name)
    steers = mitigation.meets_tolerance and (traits.exact or not mitigation.sets_prices)
    if site.unlabelled and not steers:
        yield (
            f"Unlabelled rows only judge this model: {plan.method} with the mitigation {name} "
            "cannot steer by them."
        )
    if site.settings.weight and plan.is_private and traits.federates:
        yield (
            "Under `epsilon` each person counts once in the shared model. `weight` applies to all "
            "that the site does by itself."
        )


def bound_refusal(plan: Plan) -> str | None:
    if plan.federation_fairness and not METHODS[plan.method].exact:
        *others, last = (name for name, traits in METHODS.items() if traits.exact)
        return (
            f"{plan.method} cannot honour `federation_fairness`, since it has no finish in which a "
            f"site could move its model to meet a bound. Use {', '.join(others)} or {last}, or "
            "remove `federation_fairness`."
        )
    return None


def _shared_bound_refusal(plan: Plan, settings: SiteSettings) -> str | None:
    if not plan.federation_fairness:
        return None
    mitigation = mitigation_class(name := mitigation_of(plan, settings))
    if mitigation.acts and not mitigation.sets_prices:
        return (
            f"the mitigation {name} cannot go with `federation_fairness`, since it does not work "
            'by prices, to which the shared ones are added. Set mitigation = "lagrangian".'
        )
    if not settings.sensitive:
        return '`federation_fairness` needs groups to compare. Add `sensitive = ["column"]`.'
    if "selection_ratio" in plan.federation_fairness and settings.favourable is None:
        return (
            "`selection_ratio` under `federation_fairness` needs `favourable`, the label value "
            "that is good for the person."
        )
    return None


def _method_refusal(plan: Plan, settings: SiteSettings) -> str | None:
    method, traits = plan.method, METHODS[plan.method]
    if settings.mitigation and settings.mitigation not in traits.mitigations:
        allowed = " or ".join(traits.mitigations)
        return (
            f"{method} cannot apply the mitigation {settings.mitigation}, only {allowed}. "
            "Remove `mitigation`, or use fhn or fair-fedavg."
        )
    if traits.tracks:
        if plan.track is None:
            return (
                f"{method} steers by one federation-wide definition, and the sites do not share "
                'one. Name it, as in track = "equal_opportunity".'
            )
        mitigation = mitigation_class(mitigation_of(plan, settings))
        if traits.pools_mitigation and not mitigation.has_rule_for([plan.track]):
            return f"{method} has no rule for {plan.track}. Set `track` to another definition."
    if traits.pools_groups and not settings.sensitive:
        return f"{method} counts the groups of every site. Set `sensitive`."
    if traits.pools_groups and len(settings.sensitive) > 1 and not settings.intersect:
        return f"{method} follows one set of groups. Remove `intersect = false`, or use fhn."
    if method == "global-reweighing" and settings.weight:
        return (
            f"{method} adds noise to its counts that hides a row only if each counts once, so it "
            "cannot take `weight`. Use fair-fedavg with the mitigation reweighing."
        )
    if traits.one_site_a_round and settings.decision.share:
        return f"{method} cannot enforce a constraint at `decision.share`. Use fhn."
    return None


def _mitigation_refusal(plan: Plan, settings: SiteSettings) -> str | None:
    name = mitigation_of(plan, settings)
    mitigation = mitigation_class(name)
    if mitigation.reads_group and not plan.use_sensitive:
        return (
            f"the mitigation {name} reads a person's group when it predicts. "
            "Set use_sensitive = true, or choose another mitigation."
        )
    nonlinear = [each for each in settings.fairness if not DEFINITIONS[each].is_linear]
    if nonlinear and mitigation.needs_linear:
        return (
            f"{nonlinear[0]} is not a linear constraint, so {name} cannot enforce it. "
            'Set mitigation = "thresholds" and use_sensitive = true, with a method such as fhn.'
        )
    if mitigation.needs_groups and not settings.sensitive:
        return f"the mitigation {name} needs groups. Set `sensitive`."
    runs_at_the_site = not METHODS[plan.method].pools_mitigation
    if runs_at_the_site and not mitigation.has_rule_for(settings.fairness):
        return (
            f"{name} has no rule for {' with '.join(settings.fairness)}. "
            'Set mitigation = "lagrangian".'
        )
    return None
