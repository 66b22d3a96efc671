"""`evenhand.train`."""

import os
from pathlib import Path

from evenhand.api.run import Run, finished_run
from evenhand.api.types import FederationSource, FilePath, Progress
from evenhand.config import Federation, load_federation
from evenhand.config.federation import SOURCE_KEYS
from evenhand.errors import EvenhandError
from evenhand.store.files import is_standard_output
from evenhand.store.folder import RunFolder
from evenhand.store.outputs import check_named_as_csv, check_replaceable


def train(
    federation: FederationSource,
    out: FilePath | None = None,
    *,
    method: str | None = None,
    seed: int = 0,
    resume: bool = False,
    force: bool = False,
    from_run: FilePath | Run | None = None,
    predictions: FilePath | None = None,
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
        force: Replace the run that is in `out`, and `predictions` even if it is no earlier output.
        from_run: An earlier run, or its folder, to retrain from. Few decisions change unless the
            new rows call for it, and no row that it trained on is held out.
        predictions: A CSV file, outside the run folder, for the held-out rows' decisions.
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
    file = None if predictions is None else Path(predictions)
    if file is not None and not is_standard_output(file):
        _check_place(file, settings, [out, earlier.path if earlier else None])
        _check_writable(file, force)
    with default_float_errors(progress) as progress:
        if out is None:
            return Run(train_in_memory(settings, plan, progress, earlier, file))
        folder = RunFolder(out)
        continuing = resume and folder.started
        with folder.writing() if continuing else folder.starting(force=force):
            return Run(train_in_folder(settings, plan, folder, resume, progress, earlier, file))


def _check_place(file: Path, federation: Federation, runs: list[FilePath | None]) -> None:
    target, another = file.resolve(), "Choose another --predictions."
    for run in filter(None, runs):
        if target.is_relative_to(Path(run).resolve()):
            raise EvenhandError(
                f"{file} is in the run folder {run}, which holds no rows. {another}"
            )
        if Path(run).resolve().is_relative_to(target):
            raise EvenhandError(f"{file} would be a folder, with the run in it. {another}")
    entries = (federation, *federation.sites.values())
    inputs = [getattr(entry, key) for entry in entries for key in SOURCE_KEYS]
    for source in (Path(federation.origin), *inputs):
        if isinstance(source, Path) and source.resolve() == target:
            raise EvenhandError(f"{file} is an input of this run. {another}")
    check_named_as_csv(file, "it", "--predictions writes")


def _check_writable(file: Path, force: bool) -> None:
    """Now, and not once the training is over."""
    if file.is_dir():
        raise EvenhandError(f"--predictions {file} is a folder. Name a file.")
    folder = next(parent for parent in file.resolve().parents if parent.exists())
    is_device = file.exists() and not file.is_file()
    if not is_device and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise EvenhandError(f"Cannot write {file} in {folder}. Choose another --predictions.")
    check_replaceable(file, force, "--predictions")
