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

# A case, a trial or a trial's figures, as a part of one row of the CSV file.
Row = dict[str, Any]

# Enough for `--quick` to pass through every step, and far too few to learn anything.
QUICK_ROUNDS = 4
DATA_NAMES = {"adult": "Adult", "compas": "COMPAS"}
# The FHN paper's three measures, in its order.
FHN_MEASURES = {
    "pooled_accuracy": "accuracy",
    "average_odds": "average odds difference",
    "parity": "demographic parity gap",
}


class Presentation(NamedTuple):
    tables: list[Table]
    figures: dict[str, bytes]  # PNG files, by the suffix that the experiment's name gets


class Experiment(Protocol):
    """What each experiment's module provides.

    A trial is a case with a seed. It is the unit of work that is saved.
    """

    SEEDS: int  # By default. More would steady the means, at as many times the work.

    def cases(self, quick: bool) -> list[Row]: ...

    def run(self, trial: Row, quick: bool) -> list[Row]: ...

    def present(self, runs: pl.DataFrame) -> Presentation:
        """`runs` holds every row that `run` returned, with its trial's keys."""
        ...


def train(settings: Mapping[str, Any], seed: int) -> tuple[TrainedFederation, float]:
    """Trains with no baselines. Also returns the seconds that it took."""
    federation = load_federation(settings)
    holdings = prepare(federation, seed)
    start = time.perf_counter()
    trained, _ = simulate(federation.plan(seed=seed), holdings, baselines=False)
    return trained, time.perf_counter() - start


def over_seeds(runs: pl.DataFrame, measure: str, *, signed: bool = False) -> str:
    """The measure's mean and standard deviation, as text."""
    mean, deviation = runs.select(mean=pl.mean(measure), deviation=pl.std(measure)).row(0)
    return figure(mean, deviation, signed=signed)


def band(label: str, runs: pl.DataFrame, at: str, measure: str, **looks: Any) -> Series:
    """The mean at each value of the column `at`, give or take a standard deviation."""
    points = runs.group_by(at).agg(mean=pl.mean(measure), deviation=pl.std(measure)).sort(at)
    mean, deviation = points["mean"].to_numpy(), points["deviation"].to_numpy()
    return Series(label, points[at].to_numpy(), mean, mean - deviation, mean + deviation, **looks)
