"""Which method suits each site, and what federating gives it."""

import itertools
import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, get_args

from evenhand.config import Federation, load_federation
from evenhand.config.mistakes import validated
from evenhand.config.plan import MethodName, Plan
from evenhand.errors import EvenhandError
from evenhand.limits import check_limit
from evenhand.studies.options import ALONE, Progress, check_seeds, output_folder

if TYPE_CHECKING:
    from evenhand.studies.comparison import Comparison

FILES = ("methods.csv", "sites.csv", "runs.csv", "grid.csv", "methods.png", "sites.png")

_MAX_GRID_POINTS = 10_000


def compare(
    federation: str | os.PathLike[str] | Mapping[str, Any] | Federation,
    out: str | os.PathLike[str] | None = None,
    *,
    methods: Sequence[str] | None = None,
    seeds: int = 3,
    grid: Mapping[str, Sequence[Any]] | None = None,
    sites: Sequence[str] | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> "Comparison":
    """Trains with each method under seeds 0 to `seeds` - 1, and judges it on held-out rows.

    `methods` defaults to all of them; `local`, training alone, always runs. `grid` maps `model` or
    keys of `[training]` to values to try: each run takes the combination that does best on
    validation rows. `sites` picks the sites that tables and charts show. With `out`, CSV files and
    charts are written there.
    """
    settings = load_federation(federation)
    check_seeds(seeds)
    asked = [methods] if isinstance(methods, str) else methods or get_args(MethodName)
    points = _points(grid or {})
    candidates = {
        method: [_with_point(settings.plan(method), point) for point in points]
        for method in dict.fromkeys([ALONE, *asked])
    }
    folder = None if out is None else output_folder(out, FILES, force)

    from evenhand.runtime.float_errors import default_float_errors
    from evenhand.studies.comparison import run_comparison

    with default_float_errors(progress) as progress:
        comparison = run_comparison(settings, candidates, points, seeds, sites, progress)
        if folder:
            comparison.save(folder)
    return comparison


def _points(grid: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    for key, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise EvenhandError(f"The grid's `{key}` needs a list of values to try.")
    grid = {key: list(dict.fromkeys(values)) for key, values in grid.items()}
    size = math.prod(map(len, grid.values()))
    check_limit("The grid", size, "combinations", _MAX_GRID_POINTS, "Try fewer values.")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _with_point(plan: Plan, point: Mapping[str, Any]) -> Plan:
    training = plan.training.model_dump(exclude_unset=True) | dict(point)
    model = training.pop("model", plan.model)
    return validated(Plan, plan.model_dump() | {"model": model, "training": training}, "The grid")
