"""AUC and calibration with no constraint, beside LightGBM and ridge logistic regression."""

from collections.abc import Iterable, Sequence

import numpy as np

from benchmarks import systems
from benchmarks.studies import SEEDS, STUDIES
from benchmarks.systems import Scored
from benchmarks.tables import print_table

# The keys that each system changes from the defaults.
OURS = {
    "fhn": {},
    "fedavg-finish": {"method": "fedavg-finish"},
    "local": {"method": "local"},
    "mlp": {"model": "mlp"},
}
_ALONE = (systems.LIGHTGBM_ALONE, systems.RIDGE_ALONE)
_POOLED = (systems.LIGHTGBM_POOLED, systems.RIDGE_POOLED)
PEERS = (*_ALONE, *_POOLED)

# By study and then by system, the means over seeds.
Figures = dict[str, dict[str, float]]


def run(
    studies: Iterable[str] = STUDIES, seeds: Sequence[int] = SEEDS, ours: Sequence[str] = (*OURS,)
) -> None:
    aucs: Figures = {}
    slopes: Figures = {}
    for study in studies:
        trials = [trial(study, seed, ours) for seed in seeds]
        for figures, measure in ((aucs, Scored.auc), (slopes, Scored.calibration_slope)):
            figures[study] = {
                system: np.mean([measure(scored[system]) for scored in trials])
                for system in (*ours, *PEERS)
            }

    over = f"{len(seeds)} seed{'s' * (len(seeds) > 1)}"
    names = [f"`{system}`" for system in ours]
    header = ("Study", *names, *PEERS)
    print_table(f"AUC within a site, with no constraint, {over}", header, _rows(aucs))
    for kind, peers in (("pooled peer", _POOLED), ("peer alone", _ALONE)):
        print_table(f"AUC minus the better {kind}'s", ("Study", *names), _leads(aucs, ours, peers))
    print_table(f"Calibration slope, {over}", header, _rows(slopes))


def trial(study: str, seed: int, ours: Sequence[str] = (*OURS,)) -> dict[str, Scored]:
    settings = STUDIES[study](seed)
    scored = {name: Scored.of(systems.trained(settings, seed, **OURS[name])) for name in ours}
    return scored | {name: systems.risk_peer(name, settings, seed) for name in PEERS}


def _rows(figures: Figures) -> list[tuple]:
    return [(study, *by_system.values()) for study, by_system in figures.items()]


def _leads(aucs: Figures, ours: Sequence[str], peers: Sequence[str]) -> list[tuple]:
    leads = {
        study: [auc[system] - max(auc[peer] for peer in peers) for system in ours]
        for study, auc in aucs.items()
    }
    leads["Mean"] = np.mean([*leads.values()], axis=0)
    return [(study, *(f"{lead:+.4f}" for lead in row)) for study, row in leads.items()]
