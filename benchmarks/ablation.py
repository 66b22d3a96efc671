"""What the hypernetwork adds: `fhn` against averaging followed by the same local finish."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from benchmarks import rules, states, systems
from benchmarks.tables import print_table
from evenhand.experiments import federations

_SEEDS = 3
_METHODS = ("fhn", "fedavg-finish", "local")


def run() -> None:
    header = ("Sites", *(f"`{m}`" for m in _METHODS), "`fhn` minus `fedavg-finish`", "Their gaps")
    title = f"Held-out accuracy with and without the hypernetwork, {_SEEDS} seeds"
    print_table(title, header, (_row(*case) for case in _cases()))


def _cases() -> Iterator[tuple[str, Callable[..., dict[str, Any]]]]:
    yield "Adult, 4 sites", federations.adult
    yield "Hospitals, 4 sites", lambda seed: federations.hospitals()
    unseen = states.unseen()
    yield "ACS, real labels, 500 rows", partial(federations.acs, 500, states=unseen)
    for kind, description, rows in (
        ("kinds", "three kinds of rule", 100),
        ("kinds", "three kinds of rule", 500),
        ("kinds", "three kinds of rule", 2_000),
        ("spectrum", "blends of two rules", 500),
        ("unrelated", "a rule for each site", 500),
    ):
        settings = partial(rules.federation, kind, rows, states=unseen)
        yield f"ACS, {description}, {rows:,} rows", settings


def _row(title: str, settings: Callable[..., dict[str, Any]]) -> tuple:
    found = np.array([_trial(settings(seed=seed), seed) for seed in range(_SEEDS)])
    accuracy, gap = found[..., 0], found[..., 1].mean(axis=0)
    gain = accuracy[:, 0] - accuracy[:, 1]
    spread = f"{gain.mean():+.3f} ±{gain.std(ddof=1):.3f}"
    return title, *accuracy.mean(axis=0), spread, f"{gap[0]:.3f}, {gap[1]:.3f}"


def _trial(settings: dict[str, Any], seed: int) -> list[tuple[float, float]]:
    """For each method, the sites' mean accuracy and the mean gap of what each constrains."""
    found = []
    for method in _METHODS:
        judged = systems.evenhand(settings, seed, method=method)
        tracks_opportunity = "equal_opportunity" in judged.constraints[0]
        gap = pl.col("opportunity") if tracks_opportunity else pl.coalesce("parity", "odds")
        found.append(judged.by_site().select("accuracy", gap).mean().row(0))
    return found
