"""A run of `local` that takes no sum: the site is a whole federation by itself."""

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.deploy import wire
from evenhand.federation.coordinator import coordinate
from evenhand.federation.host import SiteHost
from evenhand.federation.local_sites import LocalSites
from evenhand.federation.trained import Earlier


def trained_alone(plan: Plan, holdings: Holdings, earlier: Earlier | None) -> SiteHost:
    if plan.method != "local":
        raise wire.Refused(
            "settings", f"The coordinator asked for {plan.method} at one site alone."
        )
    if plan.federation_fairness:
        raise wire.Refused("settings", "One site alone cannot keep `federation_fairness`.")
    host = SiteHost(plan, holdings, earlier=earlier)
    coordinate(plan, LocalSites(host, holdings), earlier=earlier.encoding if earlier else None)
    host.restore({})  # Its report counts what was sent, and none of this left the site.
    return host
