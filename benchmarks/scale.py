"""Large federations as whole processes, how cost grows, and refusal past the limits."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks import training
from benchmarks.tables import COST_HEADER, cost_cells, print_table
from evenhand import limits
from evenhand.experiments import federations

_BASE = {"sites": 100, "rows": 1_000, "columns": 10}
_CAP_MEGABYTES = 2_000
_GROUPED_ROWS = 20_000


def run() -> None:
    print_table("Large federations", ("Federation", *COST_HEADER), _large())
    header = ("Federation", *COST_HEADER, "Times the seconds", "Times the memory")
    print_table("Ten times the size", header, _tenfold())
    header = ("Constraint", "Groups", *COST_HEADER, "Times the CPU seconds")
    print_table(f"Many groups over {_GROUPED_ROWS:,} rows", header, _many_groups())
    title = f"Refusals, with memory capped at {_CAP_MEGABYTES:,} MB"
    print_table(title, ("Input", *COST_HEADER, "Message"), _refusals())


def _large() -> Iterator[tuple]:
    everything = federations.acs(None, detailed=True)
    title = f"All {everything['data'].height:,} ACS rows, with `OCCP` and `POBP` as categories"
    yield title, *cost_cells(training.cost(everything))
    for title, sizes in (
        ("10,000 sites of 200 rows", [200] * 10_000),
        ("One site of 500,000 rows and 99 of 200", [500_000] + [200] * 99),
        ("As many rows at 100 equal sites", [5_198] * 100),
    ):
        yield title, *cost_cells(training.cost(_drawn_from_acs(sizes)))


def _drawn_from_acs(sizes: Sequence[int]) -> dict[str, Any]:
    settings = federations.acs(None)
    people = settings["data"].sample(sum(sizes), with_replacement=True, seed=0)
    site = np.repeat(np.arange(len(sizes)), sizes)
    constraints = ({"demographic_parity": 0.01}, {"equalized_odds": 0.01})
    sites = {str(i): {"fairness": constraints[i % 2]} for i in range(len(sizes))}
    return settings | {"data": people.with_columns(STATE=site), "sites": sites}


def _tenfold() -> Iterator[tuple]:
    base = None
    for grown in (None, *_BASE):
        size = {name: count * (10 if name == grown else 1) for name, count in _BASE.items()}
        cost = training.cost(_generated(**size))
        base = base or cost
        ratios = cost.seconds / base.seconds, cost.megabytes / base.megabytes
        title = "{sites:,} sites of {rows:,} rows, {columns} columns".format(**size)
        yield title, *cost_cells(cost), *(f"{ratio:.1f}" for ratio in ratios)


def _generated(sites: int, rows: int, columns: int) -> dict[str, Any]:
    """Half of the columns are numbers, and half have ten categories."""
    rng, count, half = np.random.default_rng(0), sites * rows, columns // 2
    group = rng.random(count) < 0.4
    numbers = rng.normal(size=(half, count)) + 0.5 * group
    codes = rng.integers(10, size=(half, count))
    signal = rng.normal(size=half) @ numbers + rng.normal(size=10)[codes].sum(axis=0)
    coded = {f"code {i}": column for i, column in enumerate(codes)}
    frame = pl.DataFrame({f"number {i}": column for i, column in enumerate(numbers)} | coded)
    label = rng.random(count) < expit(2 * (signal - signal.mean()) / signal.std())
    frame = frame.with_columns(y=label, group=group, site=np.arange(count) // rows)
    return _settings(frame) | {"categorical": list(coded)}


def _many_groups() -> Iterator[tuple]:
    thresholds = {"mitigation": "thresholds", "use_sensitive": True}
    for title, definition, keys in (
        ("Demographic parity", "demographic_parity", {}),
        ("Equalized odds", "equalized_odds", {}),
        ("Equalized odds by `thresholds`", "equalized_odds", thresholds),
    ):
        base = None
        for groups in (40, 200, limits.MAX_GROUPS):
            cost = training.cost(_grouped(groups) | {"fairness": {definition: 0.05}} | keys)
            base = base or cost
            yield title, groups, *cost_cells(cost), f"{cost.cpu_seconds / base.cpu_seconds:.1f}"


def _grouped(groups: int) -> dict[str, Any]:
    """One site, whose groups differ in every column."""
    rng = np.random.default_rng(0)
    group = rng.integers(groups, size=_GROUPED_ROWS)
    numbers = rng.normal(size=(6, _GROUPED_ROWS)) + 0.4 * rng.normal(size=(6, groups))[:, group]
    label = rng.random(_GROUPED_ROWS) < expit(numbers[:4].sum(axis=0))
    frame = pl.DataFrame({f"number {i}": column for i, column in enumerate(numbers)})
    names = pl.Series([f"g{code}" for code in group])
    return _settings(frame.with_columns(y=label, group=names, site=0))


def _settings(data: pl.DataFrame | str) -> dict[str, Any]:
    return {
        "data": data,
        "site_column": "site",
        "label": "y",
        "sensitive": ["group"],
        "fairness": {"demographic_parity": 0.02},
    }


def _refusals() -> Iterator[tuple]:
    row = pl.col("row")
    rows_of_wide = 2 * limits.MAX_CELLS // 1_000
    with TemporaryDirectory() as temporary:
        for title, rows, site, group, columns in (
            ("rows", limits.MAX_ROWS + 1, row % 3, row % 2, 0),
            ("columns", 100, row % 3, row % 2, limits.MAX_COLUMNS),
            ("cells", rows_of_wide, row % 3, row % 2, 1_000),
            ("sites", 10 * limits.MAX_SITES, row // 5, row % 2, 0),
            ("groups", 100 * limits.MAX_GROUPS, row % 3, pl.format("g{}", row // 50), 0),
        ):
            path = Path(temporary, f"{title}.parquet")
            pl.LazyFrame().select(row=pl.int_range(rows, dtype=pl.Int32)).select(
                *(pl.lit(True).alias(f"x{i}") for i in range(columns + 1)),
                y=row // 7 % 2 == 0,
                site=site,
                group=group,
            ).sink_parquet(path)
            cost = training.cost(_settings(str(path)), status=2, cap_megabytes=_CAP_MEGABYTES)
            message = cost.errors.strip().splitlines()[-1].rpartition(": ")[2]
            yield f"Too many {title}", *cost_cells(cost), message
