"""`evenhand.frontier`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from evenhand.api.types import FederationSource, FilePath, Progress
from evenhand.config import load_federation
from evenhand.errors import EvenhandError
from evenhand.studies.arguments import (
    EPSILON_FILES,
    RECORD_FILES,
    TOLERANCE_FILES,
    check_binary,
    output_folder,
)
from evenhand.studies.frontier_values import frontier_values

if TYPE_CHECKING:
    from evenhand.studies.frontier_result import Frontier

_FILES = (*TOLERANCE_FILES, *RECORD_FILES, *EPSILON_FILES)


def frontier(
    federation: FederationSource,
    out: FilePath | None = None,
    *,
    tolerances: Iterable[float] | None = None,
    epsilons: Iterable[float] | None = None,
    drop_each: bool = False,
    method: str | None = None,
    seed: int = 0,
    repeats: int = 3,
    sites: Sequence[str] | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> "Frontier":
    """Searches for a less discriminatory model, and shows what each tolerance or ε costs.

    It sweeps `tolerances`, `epsilons` or both, whichever are given. With neither it sweeps the
    tolerances, and ε too if the federation has `epsilon`. The sweep itself is not private.

    Args:
        federation: As in `train`.
        out: A folder for the CSV files, the charts and `frontier.html`, the search's record.
        tolerances: The default is seven, from 0.005 to 0.2. A tolerance t gives `selection_ratio`
            the floor 1 - t.
        epsilons: Values of `[privacy] epsilon` to try beside the federation's own. The default is
            five, from 0.25 to 4. Their noise takes no seed.
        drop_each: Also retrains without each of the features that most stand in for the groups.
        method: Replaces the federation's `method`.
        seed: The seed that you will train with. Only `held_out` and the page use its held-out rows.
        repeats: How many validation splits to average over.
        sites: As in `compare`.
        force: Replace the files in `out`.
        progress: As in `compare`.
    """
    settings = load_federation(federation)
    plan = settings.plan(method, seed)
    check_binary(plan, "`frontier`", "it compares models at the threshold of one score")
    if repeats < 1:
        raise EvenhandError(f"--repeats must be 1 or more, not {repeats}.")
    values = frontier_values(settings, plan, tolerances, epsilons, drop_each)
    folder = None if out is None else output_folder(out, _FILES, force)

    # Imported only now, so that a mistake in the arguments does not wait for JAX.
    from evenhand.runtime.float_errors import default_float_errors
    from evenhand.studies.frontier_sweeps import sweep

    with default_float_errors(progress) as progress:
        result = sweep(settings, plan, values, repeats, sites, progress)
        if folder:
            result.save(folder)
    return result
