"""Training every site on this machine."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from evenhand.api.run import Run
from evenhand.config import Federation, load_federation
from evenhand.errors import EvenhandError
from evenhand.store.folder import RunFolder


def train(
    federation: str | os.PathLike[str] | Mapping[str, Any] | Federation,
    out: str | os.PathLike[str] | None = None,
    *,
    method: str | None = None,
    seed: int = 0,
    resume: bool = False,
    force: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Run:
    """Trains a model for each site, and judges it on the site's held-out rows.

    `federation` is a federation file, or its keys in a mapping, where `data` and `test` may be
    pandas or Polars frames. `out` is the run folder; without it the run stays in memory. `resume`
    continues the unfinished run in `out`, and `force` replaces the run there. `progress` is called
    with the rounds done and the rounds in all.
    """
    settings = load_federation(federation)
    plan = settings.plan(method, seed)
    if resume and force:
        raise EvenhandError("--resume continues a run and --force replaces it. Give only one.")
    if resume and out is None:
        raise EvenhandError("`resume` needs `out`, the folder of the run to continue.")

    # Imported only now, so that a mistake in the settings does not wait for NumPy.
    from evenhand.runs.training import train_in_folder, train_in_memory
    from evenhand.runtime.float_errors import default_float_errors

    with default_float_errors(progress) as progress:
        if out is None:
            return train_in_memory(settings, plan, progress)
        folder = RunFolder(out)
        with folder.writing() if resume and folder.started else folder.starting(force=force):
            return train_in_folder(settings, plan, folder, resume, progress)
