"""`evenhand.validate`."""

from typing import TYPE_CHECKING

from evenhand.api.types import FederationSource, FilePath, Progress
from evenhand.config import load_federation
from evenhand.report.validation_files import FILES
from evenhand.studies.arguments import check_binary, check_privacy, output_folder

if TYPE_CHECKING:
    from evenhand.studies.leave_out import Validation


def validate(
    federation: FederationSource,
    out: FilePath | None = None,
    *,
    method: str | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress | None = None,
) -> "Validation":
    """Leaves each site out in turn, and [judges the others' model](validation.md) on all its rows.

    Args:
        federation: As in `train`.
        out: A folder for CSV files, a page and forest plots.
        method: Replaces the federation's `method`.
        seed: For the methods that draw batches.
        force: Replace the files in `out`.
        progress: Called with the sites done and the sites in all.
    """
    settings = load_federation(federation)
    plan = settings.plan(method, seed)
    check_binary(plan, "`validate`", "it pools the AUC and calibration of one risk")
    check_privacy(plan)
    folder = None if out is None else output_folder(out, FILES, force)

    # Imported only now, so that a mistake in the arguments does not wait for the engine to load.
    from evenhand.runtime.float_errors import default_float_errors
    from evenhand.studies.leave_out import leave_each_out

    with default_float_errors(progress) as progress:
        validation = leave_each_out(settings, plan, progress)
        if folder:
            validation.save(folder)
    return validation
