"""What the published experiments have in common."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import polars as pl

from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.federation.local import simulate
from evenhand.federation.trained import TrainedFederation
from evenhand.report.figures import Series
from evenhand.report.study_tables import Table, figure

Record = dict[str, Any]

DATA_NAMES = {"adult": "Adult", "compas": "COMPAS"}
# The FHN paper's three measures, in its order.
FHN_MEASURES = {
    "pooled_accuracy": "accuracy",
    "average_odds": "average odds difference",
    "parity": "demographic parity gap",
}


class Presentation(NamedTuple):
    tables: list[Table]
    figures: dict[str, bytes]  # PNG files, by what follows the experiment's name in theirs


class Experiment(Protocol):
    """A module. A trial is a case with a seed, and is the unit of work that is saved."""

    SEEDS: int

    def cases(self, quick: bool) -> list[Record]: ...

    def run(self, trial: Record, quick: bool) -> list[Record]: ...

    def present(self, runs: pl.DataFrame) -> Presentation:
        """`runs` has a row for each record, with its trial's keys."""
        ...


def train(settings: Mapping[str, Any], seed: int) -> tuple[TrainedFederation, float]:
    """Also returns the seconds that training took."""
    federation = load_federation(settings)
    holdings = prepare(federation, seed)
    start = time.perf_counter()
    outcome, _ = simulate(federation.plan(seed=seed), holdings, baselines=False)
    return outcome, time.perf_counter() - start


def over_seeds(runs: pl.DataFrame, measure: str, *, signed: bool = False) -> str:
    mean, deviation = runs.select(mean=pl.mean(measure), deviation=pl.std(measure)).row(0)
    return figure(mean, deviation, signed=signed)


def band(label: str, runs: pl.DataFrame, at: str, measure: str, **looks: Any) -> Series:
    """The mean at each value of the column `at`, give or take a standard deviation."""
    points = runs.group_by(at).agg(mean=pl.mean(measure), deviation=pl.std(measure)).sort(at)
    where, mean, deviation = (column.to_numpy() for column in points)
    return Series(label, where, mean, mean - deviation, mean + deviation, **looks)
