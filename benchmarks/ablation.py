"""What the hypernetwork adds: `fhn` against averaging followed by the same local finish."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from benchmarks import rules, states, systems
from benchmarks.studies import SEEDS, STUDIES
from benchmarks.systems import Judged, Scored
from benchmarks.tables import print_table
from evenhand.experiments import federations

# The other studies deal their rows to sites at random.
REAL_SITES = ("stroke", "students", "acs", "adult")
_METHODS = ("fhn", "fedavg-finish", "local")
_COMPARED = (*(f"`{method}`" for method in _METHODS), "`fhn` minus `fedavg-finish`")


def run() -> None:
    on_real_sites()
    under_constraints()


def on_real_sites(studies: Iterable[str] = REAL_SITES, seeds: Sequence[int] = SEEDS) -> None:
    title = f"The hypernetwork on studies with real sites and no constraint, {len(seeds)} seeds"
    rows = (row for study in studies for row in _study_rows(study, seeds))
    print_table(title, ("Study", "Measure", *_COMPARED), rows)


def under_constraints(seeds: Sequence[int] = SEEDS) -> None:
    title = f"Held-out accuracy with and without the hypernetwork, {len(seeds)} seeds"
    rows = (_row(*case, seeds) for case in _cases())
    print_table(title, ("Sites", *_COMPARED, "Their gaps"), rows)


def _study_rows(study: str, seeds: Sequence[int]) -> Iterator[tuple]:
    auc, accuracy = np.zeros((2, len(seeds), len(_METHODS)))
    for row, seed in enumerate(seeds):
        settings = STUDIES[study](seed)
        for column, method in enumerate(_METHODS):
            trained = systems.trained(settings, seed, method=method)
            auc[row, column] = Scored.of(trained).auc()
            accuracy[row, column] = Judged.of(trained).by_site()["accuracy"].mean()
    yield study, "AUC", *_compared(auc)
    yield study, "Accuracy", *_compared(accuracy)


def _compared(figures: np.ndarray) -> tuple:
    """From [seed, method]: each method's mean, then the hypernetwork's gain and its deviation."""
    gain = figures[:, 0] - figures[:, 1]
    deviation = f" ±{gain.std(ddof=1):.4f}" if len(gain) > 1 else ""
    return *figures.mean(axis=0), f"{gain.mean():+.4f}{deviation}"


def _cases() -> Iterator[tuple[str, Callable[..., dict[str, Any]]]]:
    yield "Adult, 4 sites", federations.adult
    yield "Hospitals, 4 sites", lambda seed: federations.hospitals()
    half = states.every_other()
    yield "ACS, real labels, 500 rows", partial(federations.acs, 500, states=half)
    for kind, description, rows in (
        ("kinds", "three kinds of rule", 100),
        ("kinds", "three kinds of rule", 500),
        ("kinds", "three kinds of rule", 2_000),
        ("spectrum", "blends of two rules", 500),
        ("unrelated", "a rule for each site", 500),
    ):
        settings = partial(rules.federation, kind, rows, states=half)
        yield f"ACS, {description}, {rows:,} rows", settings


def _row(title: str, settings: Callable[..., dict[str, Any]], seeds: Sequence[int]) -> tuple:
    found = np.array([_trial(settings(seed=seed), seed) for seed in seeds])
    accuracy, gap = found[..., 0], found[..., 1].mean(axis=0)
    return title, *_compared(accuracy), f"{gap[0]:.3f}, {gap[1]:.3f}"


def _trial(settings: dict[str, Any], seed: int) -> list[tuple[float, float]]:
    """For each method, the sites' mean accuracy and the mean gap of what each constrains."""
    found = []
    for method in _METHODS:
        judged = systems.evenhand(settings, seed, method=method)
        tracks_opportunity = "equal_opportunity" in judged.constraints[0]
        gap = pl.col("opportunity") if tracks_opportunity else pl.coalesce("parity", "odds")
        found.append(judged.by_site().select("accuracy", gap).mean().row(0))
    return found
