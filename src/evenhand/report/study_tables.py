"""The tables of a comparison, a frontier or a reproduction, ready to print."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from evenhand.fairness.definitions import DEFINITIONS

NOT_PRIVATE = (
    "These figures come from every site's exact rows on one machine, and are not private. The "
    "noise takes no seed, so they differ from run to run."
)


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def markdown(self) -> str:
        """For Evenhand's own text only: nothing is escaped."""
        lines = [f"| {' | '.join(cells)} |" for cells in (self.header, *self.rows)]
        lines.insert(1, "|---" * len(self.header) + "|")
        return "\n\n".join([f"### {self.title}", "\n".join(lines), self.note]).strip() + "\n"


class Listing(NamedTuple):
    """The CSV file that goes with a chart, and its sites in order."""

    file: str
    sites: Sequence[str]


def by_site_and_constraint(rows: pl.DataFrame, sites: Sequence[str]) -> Iterator[pl.DataFrame]:
    for site in sites:
        yield from rows.filter(site=site).partition_by("constraint", maintain_order=True)


def measure_of(constraint: str) -> str:
    return "ratio" if DEFINITIONS[constraint].is_ratio else "gap"


def fairer_way(constraint: str) -> str:
    return "higher is fairer" if DEFINITIONS[constraint].is_ratio else "lower is fairer"


def fair_range(constraint: str, tolerance: float) -> tuple[float, float]:
    return (tolerance, 1.0) if DEFINITIONS[constraint].is_ratio else (0.0, tolerance)


def listing(file: str, rows: pl.DataFrame) -> Listing:
    return Listing(file, rows["site"].drop_nulls().unique(maintain_order=True).to_list())


def figure(mean: float | None, deviation: float | None = None, *, signed: bool = False) -> str:
    """A mean, with its standard deviation if there is one."""
    if mean is None or math.isnan(mean):
        return "undefined"
    text = f"{mean:+z.3f}" if signed else f"{mean:z.3f}"
    return text if deviation is None else f"{text} ±{deviation:.3f}"
