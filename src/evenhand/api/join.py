"""`evenhand.join`."""

from collections.abc import Mapping
from typing import Any, Unpack

from evenhand.api.run import Run, finished_run
from evenhand.api.types import FilePath, JoinKeys, TableSource
from evenhand.runs.joining import add_site
from evenhand.runtime.float_errors import default_float_errors


def join(
    run: FilePath | Run,
    site: str,
    data: TableSource,
    test: TableSource | None = None,
    *,
    fairness: Mapping[str, float] | None = None,
    force: bool = False,
    **keys: Unpack[JoinKeys],
) -> Run:
    """Gives a new site a model, and returns the run with it. Other sites' models do not change.

    Args:
        run: A run, or its folder, which is updated.
        site: The new site's name.
        data: Its rows.
        test: Its held-out rows, in place of a share of `data`.
        fairness: Its constraints, in place of the federation's.
        force: Replace a site that joined earlier under this name.
        **keys: Any other keys of a `[sites.NAME]` table, such as `decision`.
    """
    site_keys: dict[str, Any] = {"data": data, "test": test, **keys}
    if fairness is not None:
        site_keys["fairness"] = fairness
    with default_float_errors():
        return Run(add_site(finished_run(run), str(site), site_keys, force))
