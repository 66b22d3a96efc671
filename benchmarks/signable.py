"""What `unlabelled` rows do for the verdict, and `weight` for a biased sample."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

import evenhand
from benchmarks.studies import SEEDS, Settings
from benchmarks.tables import print_table
from evenhand.experiments import federations

PARITY, TOLERANCE = "demographic_parity", 0.05
_LABELLED, _UNLABELLED = 500, 12_000
_LEAST_FRESH, _MOST_FRESH = 5_000, 30_000
_SURVEYED = 6_000


def run(seeds: Sequence[int] = SEEDS) -> None:
    header = ("Keys", "`met`", "`violated`", "Accuracy", "Mean gap", "Within", "Within, of `met`")
    title = f"Large ACS states at parity {TOLERANCE}; the last four columns are on fresh rows"
    print_table(title, header, _table(_with_unlabelled, seeds))
    print_table("The same states, in a biased sample", header, _table(_with_weight, seeds))


def _large_states(seed: int) -> tuple[Settings, pl.DataFrame]:
    """The settings, and the rows in a random order, numbered within each state."""
    settings = federations.acs(None)
    del settings["sites"]
    rows = settings.pop("data")
    rows = rows.filter(pl.len().over("STATE") >= _LABELLED + _UNLABELLED + _LEAST_FRESH)
    rows = rows[np.random.default_rng([seed, 3]).permutation(rows.height)]
    numbered = rows.with_columns(place=pl.int_range(pl.len()).over("STATE"))
    return settings | {"fairness": {PARITY: TOLERANCE}}, numbered


def _between(rows: pl.DataFrame, first: int, count: int) -> pl.DataFrame:
    return rows.filter(pl.col("place").is_between(first, first + count - 1)).drop("place")


def _with_unlabelled(rows: pl.DataFrame, seed: int) -> dict[str, Settings]:
    labelled = {"data": _between(rows, 0, _LABELLED)}
    unlabelled = _between(rows, _LABELLED, _UNLABELLED).drop("PINCP")
    return {"Labelled rows alone": labelled, "`unlabelled`": labelled | {"unlabelled": unlabelled}}


def _with_weight(rows: pl.DataFrame, seed: int) -> dict[str, Settings]:
    """Women with a high income answer three times as often as everyone else."""
    asked = _between(rows, 0, _SURVEYED)
    chance = np.where((asked["SEX"] == 2) & asked["PINCP"].cast(bool), 0.9, 0.3)
    answers = np.random.default_rng([seed, 4]).random(asked.height) < chance
    sample = asked.with_columns(weight=1 / chance).filter(answers)
    return {
        "No `weight`": {"data": sample.drop("weight")},
        "`weight`": {"data": sample, "weight": "weight"},
    }


def _table(systems, seeds: Sequence[int]) -> Iterator[tuple]:
    by_system: dict[str, list[tuple]] = {}
    for seed in seeds:
        settings, rows = _large_states(seed)
        fresh = _between(rows, _LABELLED + _UNLABELLED, _MOST_FRESH)
        for name, keys in systems(rows, seed).items():
            trained = evenhand.train(settings | keys, seed=seed)
            by_system.setdefault(name, []).extend(_by_state(trained, fresh))
    for name, states in by_system.items():
        verdict, accuracy, gap = map(np.array, zip(*states, strict=True))
        met, within = verdict == "met", gap <= TOLERANCE
        yield (
            name,
            f"{met.sum()} of {len(met)}",
            f"{(verdict == 'violated').sum()}",
            f"{accuracy.mean():.4f}",
            gap.mean(),
            f"{within.mean():.0%}",
            f"{within[met].sum()} of {met.sum()}",
        )


def _by_state(trained: evenhand.Run, fresh: pl.DataFrame) -> Iterator[tuple[str, float, float]]:
    for (state,), rows in fresh.partition_by("STATE", as_dict=True).items():
        decided, is_male = trained.model(state).predict(rows), (rows["SEX"] == 1).to_numpy()
        yield (
            trained.results["sites"][state]["fairness"][PARITY]["verdict"],
            (decided == rows["PINCP"].to_numpy()).mean(),
            abs(decided[is_male].mean() - decided[~is_male].mean()),
        )
