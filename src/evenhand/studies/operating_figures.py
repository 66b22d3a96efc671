"""What a site's decisions come to at its operating point, and which figure it goes by."""

from typing import Literal

import numpy as np

from evenhand.dataset.holdings import SiteData
from evenhand.evidence.decisions import logits_of
from evenhand.evidence.performance import share
from evenhand.federation.trained import TrainedFederation, TrainedSite
from evenhand.studies.paired import Counted

Objective = Literal["accuracy", "bad_rate", "error_cost"]


def objective_of(site: SiteData) -> Objective:
    """At a fixed share, accuracy would reward a model for falling short of it."""
    decision = site.settings.decision
    if decision.share is not None:
        return "bad_rate"
    return "accuracy" if decision.cost_ratio is None else "error_cost"


def decided_positive(trained: TrainedFederation, site: TrainedSite) -> np.ndarray:
    """For each held-out row."""
    return logits_of(site.model, trained.design_of(site), site.data.test) > site.model.threshold


def losses(site: SiteData, decided: np.ndarray, objective: Objective) -> Counted:
    """The objective on the held-out rows, as a rate of which less is better."""
    label, everyone = site.test.label, np.ones(len(decided))
    if objective == "bad_rate":
        selected = decided == site.favours_positive
        return Counted(selected & (label != site.favours_positive), selected)
    cost_of_a_miss = site.settings.decision.cost_ratio or 1.0
    return Counted((decided != label) * np.where(label, cost_of_a_miss, 1.0), everyone)


def operating_figures(site: SiteData, decided: np.ndarray) -> dict[str, float | None]:
    weight = np.ones(len(decided)) if site.test.weight is None else site.test.weight

    def rate(counted: Counted) -> float | None:
        return share(weight @ counted.part, weight @ counted.whole)

    objective = objective_of(site)
    return {
        "share_favourable": share(weight @ (decided == site.favours_positive), weight.sum()),
        "bad_rate": rate(losses(site, decided, "bad_rate")),
        "error_cost": rate(losses(site, decided, objective)) if objective == "error_cost" else None,
    }
