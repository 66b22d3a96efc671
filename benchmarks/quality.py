"""Accuracy and held-out gaps with default settings, beside the peers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks import states, systems
from benchmarks.systems import ALONE, DECLEARN, EVENHAND, POOLED, Judged
from benchmarks.tables import print_table
from evenhand.experiments import federations

_LOCAL = "Evenhand, each site alone"
_NOISE = "Sampling noise"
_NOISE_DRAWS = 200
_HEADER = ("System", "Accuracy", "Pooled accuracy")
_MIXED = {"DP": "parity", "EO": "odds", "AOD": "average_odds"}


class Case(NamedTuple):
    title: str
    settings: Callable[..., dict[str, Any]]  # of `seed`
    seeds: int
    gaps: dict[str, str] = _MIXED


CASES = [
    Case("Adult", federations.adult, 20),
    Case("COMPAS", federations.compas, 10),
    Case("Hospitals", lambda seed: federations.hospitals(), 10, {"TPR gap": "opportunity"}),
    Case("ACS, 100 rows a state", partial(states.federation, 100), 4),
    Case("ACS, 500 rows a state", partial(states.federation, 500), 6),
    Case("ACS, 5,000 rows a state", partial(states.federation, 5_000), 4),
]


def run() -> None:
    for case in CASES:
        found = pl.concat(_trials(case))
        title = f"{case.title}, {case.seeds} seed{'s' * (case.seeds > 1)}"
        header, gaps = [*_HEADER, *case.gaps], list(case.gaps.values())
        print_table(title, header, _means(found, gaps))
    header = (*_HEADER, "DP", "Pooled DP")
    print_table("Adult, demographic parity at every site, 1 seed", header, _one_definition())


def _trials(case: Case) -> Iterator[pl.DataFrame]:
    for seed in range(case.seeds):
        settings = case.settings(seed=seed)
        ours = systems.evenhand(settings, seed)
        by_system = {
            EVENHAND: ours.by_site(),
            _LOCAL: systems.evenhand(settings, seed, method="local").by_site(),
            **{name: systems.peer(name, settings, seed).by_site() for name in (ALONE, POOLED)},
            _NOISE: sampling_noise(ours, seed),
        }
        for name, sites in by_system.items():
            yield sites.with_columns(system=pl.lit(name))


def _means(found: pl.DataFrame, gaps: Sequence[str]) -> list[tuple]:
    pooled = (pl.col("accuracy") * pl.col("rows")).sum() / pl.sum("rows")
    return (
        found.group_by("system", maintain_order=True)
        .agg(pl.mean("accuracy"), pl.when(pooled > 0).then(pooled).alias("pooled"), pl.mean(*gaps))
        .rows()
    )


def sampling_noise(ours: Judged, seed: int) -> pl.DataFrame:
    """The gaps that these held-out rows would show if a site's groups had the same rates."""
    rng, counts = np.random.default_rng(seed), ours.counts
    people, site = counts.sum(axis=-1), counts.sum(axis=1, keepdims=True)
    by_label = site[..., 1] / np.maximum(site.sum(axis=-1), 1)
    overall = (site[..., 1].sum(axis=-1) / site.sum(axis=(-2, -1)))[..., None]
    parity = np.array(["demographic_parity" in names for names in ours.constraints])
    rate = np.where(parity[:, None, None], overall, by_label)
    draws = (
        ours._replace(counts=np.stack([people - selected, selected], axis=-1)).by_site()
        for selected in rng.binomial(people, rate, size=(_NOISE_DRAWS, *people.shape))
    )
    means = pl.concat(draws).group_by("site", "rows", maintain_order=True).mean()
    return means.with_columns(accuracy=pl.lit(None, pl.Float64))


def _one_definition() -> Iterator[tuple]:
    """DecLearn trains one model for one definition, and bounds the gap over all rows together."""
    settings = federations.adult("demographic_parity")
    judged = {EVENHAND: systems.evenhand(settings, 0)}
    for name in (ALONE, POOLED, DECLEARN):
        if name == DECLEARN and not systems.DECLEARN_PYTHON:
            continue
        judged[name] = systems.peer(name, settings, 0)
    for name, one in judged.items():
        accuracy, parity = one.by_site().select("accuracy", "parity").mean().row(0)
        yield name, accuracy, one.pooled()["accuracy"], parity, one.pooled()["parity"]
