"""`evenhand.frontier`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from evenhand.api.types import FederationSource, FilePath, Progress
from evenhand.config import load_federation
from evenhand.errors import EvenhandError
from evenhand.studies.arguments import EPSILON_FILES, TOLERANCE_FILES, output_folder
from evenhand.studies.frontier_values import frontier_values

if TYPE_CHECKING:
    from evenhand.studies.tolerance_sweep import Frontier

_FILES = (*TOLERANCE_FILES, *EPSILON_FILES)


def frontier(
    federation: FederationSource,
    out: FilePath | None = None,
    *,
    tolerances: Iterable[float] | None = None,
    epsilons: Iterable[float] | None = None,
    method: str | None = None,
    seed: int = 0,
    repeats: int = 3,
    sites: Sequence[str] | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> "Frontier":
    """Shows what each tolerance, or each ε, costs each site in accuracy, on validation rows.

    It sweeps `tolerances`, `epsilons` or both, whichever are given. With neither it sweeps the
    tolerances, and ε too if the federation has `epsilon`. The sweep itself is not private.

    Args:
        federation: As in `train`.
        out: A folder for a CSV file and a chart of each sweep.
        tolerances: The default is seven, from 0.005 to 0.2. A tolerance t gives `selection_ratio`
            the floor 1 - t.
        epsilons: Values of `[privacy] epsilon` to try beside the federation's own. The default is
            five, from 0.25 to 4. Their noise takes no seed.
        method: Replaces the federation's `method`.
        seed: The seed that you will train with. Its held-out rows play no part.
        repeats: How many validation splits to average over.
        sites: As in `compare`.
        force: Replace the files in `out`.
        progress: As in `compare`.
    """
    settings = load_federation(federation)
    plan = settings.plan(method, seed)
    if repeats < 1:
        raise EvenhandError(f"--repeats must be 1 or more, not {repeats}.")
    values = frontier_values(settings, plan, tolerances, epsilons)
    folder = None if out is None else output_folder(out, _FILES, force)

    # Imported only now, so that a mistake in the arguments does not wait for JAX.
    from evenhand.runtime.float_errors import default_float_errors
    from evenhand.studies.frontier_sweeps import sweep

    with default_float_errors(progress) as progress:
        result = sweep(settings, plan, values, repeats, sites, progress)
        if folder:
            result.save(folder)
    return result
