"""`evenhand.frontier`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from evenhand.api.types import FederationSource, FilePath, Progress
from evenhand.config import load_federation
from evenhand.errors import EvenhandError
from evenhand.studies.arguments import output_folder

if TYPE_CHECKING:
    from evenhand.studies.tolerance_sweep import Frontier

# Closer together at the tight end, where a change of tolerance tends to cost the most.
_TOLERANCES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2)
_FILES = ("frontier.csv", "frontier.png")


def frontier(
    federation: FederationSource,
    out: FilePath | None = None,
    *,
    tolerances: Iterable[float] | None = None,
    method: str | None = None,
    seed: int = 0,
    repeats: int = 3,
    sites: Sequence[str] | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> "Frontier":
    """Shows what each tolerance costs each site in accuracy, on validation rows.

    Args:
        federation: As in `train`.
        out: A folder for a CSV file and a chart.
        tolerances: The default is seven, from 0.005 to 0.2. A tolerance t gives `selection_ratio`
            the floor 1 - t.
        method: Replaces the federation's `method`.
        seed: The seed that you will train with. Its held-out rows play no part.
        repeats: How many validation splits to average over.
        sites: As in `compare`.
        force: Replace the files in `out`.
        progress: As in `compare`.
    """
    settings = load_federation(federation)
    plan = settings.plan(method, seed)
    to_try = sorted(set(_TOLERANCES if tolerances is None else tolerances))
    if not to_try or not all(0 <= tolerance < 1 for tolerance in to_try):
        raise EvenhandError("Each --tolerance must be at least 0 and below 1, such as 0.05.")
    if repeats < 1:
        raise EvenhandError(f"--repeats must be 1 or more, not {repeats}.")
    if not any(site.fairness for site in settings.all_settings()):
        raise EvenhandError(
            f"{settings.origin} has no constraint whose tolerance could vary. Add one, such as "
            "fairness = { demographic_parity = 0.02 }."
        )
    folder = None if out is None else output_folder(out, _FILES, force)

    # Imported only now, so that a mistake in the arguments does not wait for JAX.
    from evenhand.runtime.float_errors import default_float_errors
    from evenhand.studies.tolerance_sweep import sweep_tolerances

    with default_float_errors(progress) as progress:
        result = sweep_tolerances(settings, plan, to_try, repeats, sites, progress)
        if folder:
            result.save(folder)
    return result
