"""A state that joins a trained federation, against the same state trained from the start."""

from collections.abc import Collection, Iterator
from typing import Any

import polars as pl

from benchmarks import states, systems
from benchmarks.systems import Judged
from benchmarks.tables import print_table
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.federation.local import join_sites, simulate

_ROWS = 500
_SEEDS = 2
_FOLDS = 2
_ACCURACY_TARGET, _GAP_TARGET = 0.01, 0.02
_FROM_THE_START = "From the start"


def run() -> None:
    found = pl.concat(frame for seed in range(_SEEDS) for frame in _trials(seed))
    start = pl.col("accuracy", "gap").filter(pl.col("way") == _FROM_THE_START).first()
    apart = (pl.col("accuracy", "gap") - start.over("seed", "site")).abs().name.suffix("_apart")
    within = (pl.col("accuracy_apart") <= _ACCURACY_TARGET) & (pl.col("gap_apart") <= _GAP_TARGET)
    table = (
        found.with_columns(gap=pl.coalesce("parity", "odds"))
        .with_columns(apart)
        .group_by("way", maintain_order=True)
        .agg(
            pl.mean("accuracy", "parity", "odds", "accuracy_apart", "gap_apart"),
            pl.format("{} of {}", within.sum(), pl.len()).alias("within"),
        )
    )
    header = ("Way", "Accuracy", "DP", "EO", "Accuracy apart", "Gap apart", "Within both targets")
    print_table(f"Joining: ACS states of {_ROWS} rows, {_SEEDS} seeds", header, table.rows())


def _trials(seed: int) -> Iterator[pl.DataFrame]:
    settings, late = states.federation(_ROWS, seed), states.every_other()
    ways = [
        (_FROM_THE_START, systems.evenhand(settings, seed)),
        *(("Joined", _joined(settings, late[fold::_FOLDS], seed)) for fold in range(_FOLDS)),
        ("Alone", systems.evenhand(settings, seed, method="local")),
    ]
    for way, judged in ways:
        sites = judged.by_site().filter(pl.col("site").is_in(late))
        # A fold's states may all share one constraint, and then the other gap is not theirs.
        chose_parity = pl.col("site").is_in(_under(settings, "demographic_parity"))
        yield sites.with_columns(
            parity=pl.when(chose_parity).then("parity"),
            odds=pl.when(~chose_parity).then("odds"),
            way=pl.lit(way),
            seed=seed,
        )


def _under(settings: dict[str, Any], constraint: str) -> list[str]:
    return [name for name, site in settings["sites"].items() if constraint in site["fairness"]]


def _joined(settings: dict[str, Any], newcomers: Collection[str], seed: int) -> Judged:
    federation = load_federation(settings)
    members = [name for name in settings["sites"] if name not in newcomers]
    plan = federation.plan(seed=seed)
    _, checkpoint = simulate(plan, prepare(federation, seed, members), baselines=False)
    joining = prepare(federation, seed, newcomers)
    return Judged.of(join_sites(plan, checkpoint, joining, baselines=False))
