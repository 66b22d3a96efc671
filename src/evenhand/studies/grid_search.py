"""Choosing among plans by how they do on validation rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.errors import EvenhandError
from evenhand.runtime.progress import StepCounter
from evenhand.studies import validation


class _Figures(NamedTuple):
    """One plan's means over the sites, or why it did not train."""

    accuracy: float | None = None
    excess: float | None = None
    failure: str | None = None

    @property
    def merit(self) -> float:
        """Accuracy alone would favour the least fair plan."""
        return (self.accuracy or 0) - (self.excess or 0)


def grid_search(
    plans: Sequence[Plan], split: Holdings, counter: StepCounter
) -> tuple[Plan, list[dict[str, Any]]]:
    """The best plan on a `validation.split`, and a row of figures for each plan."""
    figures = []
    for plan in plans:
        figures.append(_figures(plan, split))
        counter.advance()
    trained = [position for position, each in enumerate(figures) if each.failure is None]
    if not trained:
        raise EvenhandError(figures[0].failure)
    best = max(trained, key=lambda position: figures[position].merit)
    rows = [each._asdict() | {"chosen": position == best} for position, each in enumerate(figures)]
    return plans[best], rows


def _figures(plan: Plan, split: Holdings) -> _Figures:
    try:
        rows = validation.judge(plan, split)
    except EvenhandError as error:
        # A wide grid holds rates at which training diverges.
        return _Figures(failure=str(error))
    # A site has a row for each constraint, and its worst excess counts.
    by_site = rows.group_by("site", maintain_order=True).agg(pl.max("accuracy", "excess"))
    accuracy, excess = by_site.select("accuracy", "excess").mean().row(0)
    return _Figures(accuracy, excess)
