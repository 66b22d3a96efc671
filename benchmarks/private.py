"""What `[privacy] epsilon` costs. The noise takes no seed, so the figures move between runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import new_people, studies, systems, training
from benchmarks.new_people import PARITY, Case
from benchmarks.studies import SEEDS, Settings
from benchmarks.systems import Judged, Scored
from benchmarks.tables import print_table
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.evidence.decisions import logits_of
from evenhand.federation import private_coordinator
from evenhand.federation.local_sites import LocalSites
from evenhand.federation.private_host import PrivateHost
from evenhand.private_fit.columns import SharedColumns
from evenhand.private_fit.host_rows import HostRows

EPSILONS = (4.0, 1.0, 0.5, 0.1, 0.01)
STUDIES = ("acs 500", "acs 100", "adult", "stroke", "students", "credit", "readmission")
_TOLERANCE = 0.05
_DRAWS_ON_ACS, _DRAWS_ON_ADULT = 6, 10


def run() -> None:
    by_epsilon()
    by_draw()
    shared_model()
    _time()


def by_epsilon(
    names: Sequence[str] = STUDIES,
    epsilons: Sequence[float] = EPSILONS,
    seeds: Sequence[int] = SEEDS,
) -> None:
    title = f"Accuracy, AUC and sites within a parity of {_TOLERANCE}, {len(seeds)} seeds"
    header = ("Study", "No privacy", *(f"ε = {epsilon:g}" for epsilon in epsilons), "`local`")
    changes = [{}, *map(_private, epsilons), {"method": "local"}]
    cases = (Case(name, PARITY, _TOLERANCE) for name in names)
    rows = ((case.data, *(_cell(case, keys, seeds) for keys in changes)) for case in cases)
    print_table(title, header, rows)


def by_draw(draws: int = _DRAWS_ON_ACS) -> None:
    """The first study at ε = 1 again and again, to show how much the noise moves a cell."""
    case = Case(STUDIES[0], PARITY, _TOLERANCE)
    rows = ((draw + 1, _cell(case, _private(1), SEEDS)) for draw in range(draws))
    print_table(f"{case.data} at ε = 1, with other draws of the noise", ("Draw", "Figures"), rows)


def shared_model(draws: int = _DRAWS_ON_ADULT) -> None:
    title = f"Adult at ε = 1: AUC of one model over all test rows, {draws} draws of the noise"
    print_table(title, ("System", "Mean", "Least", "Most"), _on_adult(draws))


def _private(epsilon: float) -> Settings:
    return {"privacy": {"epsilon": epsilon}}


def _cell(case: Case, changes: Settings, seeds: Sequence[int]) -> str:
    found = []
    for seed in seeds:
        trained = systems.trained(case.settings(seed), seed, **changes)
        accuracy, _, within = new_people.figures(case, Judged.of(trained))
        found.append((accuracy, Scored.of(trained).auc(), within))
    return "{:.4f}, {:.3f}, {:.0%}".format(*np.mean(found, axis=0))


def _on_adult(draws: int) -> Iterator[tuple]:
    settings = studies.adult(0)
    for name, scored in {
        "`fedavg`: the shared model as it is": partial(_as_it_is, settings),
        "The shared model of `fhn`": partial(_shared_under_fhn, settings),
        systems.PRIVATE_EBM: partial(systems.private_peer, settings),
    }.items():
        aucs = [roc_auc_score(*map(np.concatenate, scored())) for _ in range(draws)]
        yield name, *(f"{figure(aucs):.4f}" for figure in (np.mean, min, max))


def _as_it_is(settings: Settings) -> Scored:
    trained = systems.trained(settings, 0, method="fedavg", **_private(1))
    return Scored(
        [site.data.test.label for site in trained.sites],
        [logits_of(site.model, trained.design_of(site), site.data.test) for site in trained.sites],
    )


def _shared_under_fhn(settings: Settings) -> Scored:
    """Here the models of the groups take a part of the budget. No site has touched the weights."""
    federation = load_federation(settings | _private(1))
    holdings = prepare(federation, 0)
    sites = LocalSites(PrivateHost(federation.plan(), holdings, {}), holdings)
    last = private_coordinator.coordinate(federation.plan(), sites)
    shared = private_coordinator.shared_model(last)
    held_out = tuple(replace(site, train=site.test) for site in holdings.sites)
    rows = HostRows(replace(holdings, sites=held_out))
    matrix = rows.matrix(SharedColumns.from_json(shared.columns))
    return Scored([rows.label], [matrix @ shared.weights[0]])


def _time() -> None:
    header = ("Study", "Seconds with no privacy", "At ε = 1", "Ratio")
    print_table("`evenhand train`, as a whole process", header, map(_time_of, ("adult", "acs 500")))


def _time_of(name: str) -> tuple:
    settings = Case(name, PARITY, _TOLERANCE).settings(0)
    exact, private = (training.cost(settings | keys).seconds for keys in ({}, _private(1)))
    return name, f"{exact:.1f}", f"{private:.1f}", f"{private / exact:.1f}"
