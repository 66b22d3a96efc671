"""`evenhand.compare`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from evenhand.api.types import FederationSource, FilePath, Progress
from evenhand.config import load_federation
from evenhand.studies.arguments import check_privacy, check_seeds, output_folder
from evenhand.studies.candidates import ALONE, candidates_by_method

if TYPE_CHECKING:
    from evenhand.studies.method_comparison import Comparison

_FILES = ("methods.csv", "sites.csv", "runs.csv", "grid.csv", "methods.png", "sites.png")


def compare(
    federation: FederationSource,
    out: FilePath | None = None,
    *,
    methods: Sequence[str] | None = None,
    seeds: int = 3,
    grid: Mapping[str, Any] | None = None,
    sites: Sequence[str] | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> "Comparison":
    """Shows what each method gives each site on held-out rows, against training alone.

    Args:
        federation: As in `train`.
        out: A folder for CSV files and charts.
        methods: The default is all of them. `local`, training alone, always runs. One that cannot
            honour the federation, or its `epsilon`, is skipped.
        seeds: Each method trains under the seeds 0 to `seeds` - 1.
        grid: Lists of values to try for `model` or keys of `[training]`. Each run takes the
            combination that does best on validation rows.
        sites: The sites that tables and charts show. The default is the first 12.
        force: Replace the files in `out`.
        progress: Called with the runs done and the runs in all.
    """
    settings = load_federation(federation)
    check_seeds(seeds)
    methods = [methods] if isinstance(methods, str) else methods
    candidates = candidates_by_method(settings, methods, grid or {})
    check_privacy(settings.plan(ALONE))  # Any other method that cannot honour ε is only skipped.
    folder = None if out is None else output_folder(out, _FILES, force)

    # Imported only now, so that a mistake in the arguments does not wait for JAX.
    from evenhand.runtime.float_errors import default_float_errors
    from evenhand.studies.method_comparison import compare_methods

    with default_float_errors(progress) as progress:
        comparison = compare_methods(settings, candidates, seeds, sites, progress)
        if folder:
            comparison.save(folder)
    return comparison
