"""How far the report's model with no constraint is from a run that has no constraints.

It uses `fair-fedavg`, since under the default method the two are the same model.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.tables import print_table
from evenhand.config import load_federation
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.evidence.decisions import decide
from evenhand.experiments import federations
from evenhand.federation.coordinator import coordinate
from evenhand.federation.host import SiteHost
from evenhand.federation.local import LocalSites, simulate
from evenhand.federation.trained import TrainedFederation


def run() -> None:
    header = ("Data", "Model", "Accuracy", "Share selected, by group", "Decisions that differ")
    print_table("Apart from a run with no constraints, in points", header, _rows())


def _rows() -> Iterator[tuple]:
    parity = federations.acs(700) | {"fairness": {"demographic_parity": 0.05}, "sites": {}}
    for title, settings, free_settings in (
        ("ACS, 46 states of 700 rows, parity 0.05", parity, parity | {"fairness": {}}),
        ("Adult, 4 sites", federations.adult(), federations.adult("none")),
    ):
        plan, holdings = _inputs(settings)
        trained, _ = simulate(plan, holdings)
        host = SiteHost(plan, holdings)
        coordinate(plan, LocalSites(host, holdings))
        free, _ = simulate(*_inputs(free_settings), baselines=False)
        for name, compared, model in (
            ("Released", trained, "model"),
            ("`retrained`", trained, "unconstrained"),
            ("`refitted`", host.trained(alone=False), "unconstrained"),
        ):
            yield title, name, *(f"{100 * apart:.1f}" for apart in _apart(compared, model, free))


def _inputs(settings: dict[str, Any]) -> tuple[Plan, Holdings]:
    federation = load_federation(settings | {"method": "fair-fedavg"})
    return federation.plan(), prepare(federation, 0)


def _apart(compared: TrainedFederation, model: str, free: TrainedFederation) -> np.ndarray:
    by_site = []
    for site, other in zip(compared.sites, free.sites, strict=True):
        rows = site.data.test
        ours = decide(getattr(site, model), compared.design, site.data, rows).decided
        theirs = decide(other.model, free.design, other.data, rows).decided
        accuracy = abs((ours == rows.label).mean() - (theirs == rows.label).mean())
        groups = [rows.joint.codes == code for code in range(len(rows.joint.groups))]
        selected = np.mean([abs(ours[group].mean() - theirs[group].mean()) for group in groups])
        by_site.append([accuracy, selected, (ours != theirs).mean()])
    return np.mean(by_site, axis=0)
