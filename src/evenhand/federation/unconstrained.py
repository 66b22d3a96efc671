"""The same federation with nothing done for fairness, against which a constraint's cost is told.

That is more than `fairness = {}`. Some mitigations, and the methods that pool groups, act with
no tolerance to meet, and a guarantee keeps half of a site's rows from training.
"""

import json
from dataclasses import replace

import numpy as np

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings, SiteData, united
from evenhand.encoding.features import Encoding
from evenhand.federation.trained import Checkpoint
from evenhand.methods import METHODS, mitigation_of
from evenhand.mitigations import mitigation_class

_NO_CONSTRAINTS: dict[str, object] = {"fairness": {}, "mitigation": "none", "guarantee": None}
_PREFIX = "unconstrained."
_HEADER = _PREFIX + "header"


def is_constrained(plan: Plan, site: SiteData) -> bool:
    """Whether anything that the site does in training is done for fairness."""
    mitigation = mitigation_class(mitigation_of(plan, site.settings))
    return (
        METHODS[plan.method].pools_groups
        or bool(plan.federation_fairness)
        or site.reserved is not None
        or mitigation.acts_without_constraint
        or (mitigation.acts and bool(site.settings.fairness))
    )


def unconstrained_plan(plan: Plan) -> Plan:
    """A method that pools groups is a rule for fairness on top of plain averaging."""
    method = "fedavg" if METHODS[plan.method].pools_groups else plan.method
    return plan.model_copy(update={"method": method, "federation_fairness": {}})


def unconstrained_holdings(holdings: Holdings) -> Holdings:
    return replace(holdings, sites=tuple(map(unconstrained_site, holdings.sites)))


def unconstrained_site(site: SiteData) -> SiteData:
    train = site.train if site.reserved is None else united(site.train, site.reserved)
    settings = site.settings.model_copy(update=_NO_CONSTRAINTS)
    return replace(site, settings=settings, train=train, reserved=None, unlabelled=None)


def with_baseline(checkpoint: Checkpoint, baseline: Checkpoint | None) -> Checkpoint:
    """The checkpoint, with that of the unconstrained federation among its arrays."""
    if baseline is None:
        return checkpoint
    header = json.dumps({"round": int(baseline.round), "encoding": baseline.encoding.to_json()})
    arrays = {_PREFIX + name: array for name, array in baseline.arrays.items()}
    arrays[_HEADER] = np.frombuffer(header.encode(), np.uint8)
    return replace(checkpoint, arrays=checkpoint.arrays | arrays)


def baseline_in(checkpoint: Checkpoint) -> Checkpoint | None:
    """What `with_baseline` added. None for a run that has not come so far, or is from 0.1."""
    if _HEADER not in checkpoint.arrays:
        return None
    header = json.loads(checkpoint.arrays[_HEADER].tobytes())
    arrays = {
        name.removeprefix(_PREFIX): array
        for name, array in checkpoint.arrays.items()
        if name.startswith(_PREFIX) and name != _HEADER
    }
    return Checkpoint(
        header["round"], checkpoint.sites, Encoding.from_json(header["encoding"]), arrays
    )
