"""`evenhand.train`."""

from evenhand.api.run import Run, finished_run
from evenhand.api.types import FederationSource, FilePath, Progress
from evenhand.config import load_federation
from evenhand.errors import EvenhandError
from evenhand.store.folder import RunFolder


def train(
    federation: FederationSource,
    out: FilePath | None = None,
    *,
    method: str | None = None,
    seed: int = 0,
    resume: bool = False,
    force: bool = False,
    from_run: FilePath | Run | None = None,
    progress: Progress | None = None,
) -> Run:
    """Trains a model for each site on this machine, and judges it on the site's held-out rows.

    Args:
        federation: A federation file, or its keys in a mapping, where `data` and `test` may be
            frames.
        out: The run folder to write. Without it the run stays in memory.
        method: Replaces the federation's `method`.
        seed: The same seed gives the same split and models.
        resume: Continue the unfinished run in `out`.
        force: Replace the run that is in `out`.
        from_run: An earlier run, or its folder, to retrain from. Few decisions change unless the
            new rows call for it, and no row that it trained on is held out.
        progress: Called with the rounds done and the rounds in all.
    """
    settings = load_federation(federation)
    plan = settings.plan(method, seed)
    if resume and force:
        raise EvenhandError("--resume continues a run and --force replaces it. Give only one.")
    if resume and out is None:
        raise EvenhandError("`resume` needs `out`, the folder of the run to continue.")

    # Imported only now, so that a mistake in the settings does not wait for NumPy.
    from evenhand.runs.simulation import train_in_folder, train_in_memory
    from evenhand.runtime.float_errors import default_float_errors

    earlier = None if from_run is None else finished_run(from_run)
    with default_float_errors(progress) as progress:
        if out is None:
            return Run(train_in_memory(settings, plan, progress, earlier))
        folder = RunFolder(out)
        continuing = resume and folder.started
        with folder.writing() if continuing else folder.starting(force=force):
            return Run(train_in_folder(settings, plan, folder, resume, progress, earlier))
