"""What each tolerance costs each site in accuracy."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from evenhand.config import Federation, load_federation
from evenhand.errors import EvenhandError
from evenhand.studies.options import Progress, output_folder

if TYPE_CHECKING:
    from evenhand.studies.frontier import Frontier

TOLERANCES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2)
FILES = ("frontier.csv", "frontier.png")


def frontier(
    federation: str | os.PathLike[str] | Mapping[str, Any] | Federation,
    out: str | os.PathLike[str] | None = None,
    *,
    tolerances: Sequence[float] | None = None,
    method: str | None = None,
    seed: int = 0,
    repeats: int = 3,
    sites: Sequence[str] | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> "Frontier":
    """Trains at each tolerance, and judges on validation rows taken from the training rows.

    The rows that `train` holds out under the same `seed` play no part. Figures are means over
    `repeats` validation splits. A tolerance t gives `selection_ratio` the floor 1 - t. `sites`
    picks the sites that the tables and chart show. With `out`, a CSV and a chart are written there.
    """
    settings = load_federation(federation)
    plan = settings.plan(method, seed)
    tried = sorted(set(TOLERANCES if tolerances is None else tolerances))
    if not tried or not all(0 <= tolerance < 1 for tolerance in tried):
        raise EvenhandError("Each --tolerance must be at least 0 and below 1, such as 0.05.")
    if repeats < 1:
        raise EvenhandError(f"--repeats must be 1 or more, not {repeats}.")
    if not any(site.fairness for site in settings.all_settings()):
        raise EvenhandError(
            f"{settings.origin} has no constraint whose tolerance could vary. Add one, such as "
            "fairness = { demographic_parity = 0.02 }."
        )
    folder = None if out is None else output_folder(out, FILES, force)

    from evenhand.runtime.float_errors import default_float_errors
    from evenhand.studies.frontier import sweep

    with default_float_errors(progress) as progress:
        found = sweep(settings, plan, tried, repeats, sites, progress)
        if folder:
            found.save(folder)
    return found
