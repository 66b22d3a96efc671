"""Making a run by training every site in this process: in memory, or in a folder that resumes."""

from collections.abc import Callable
from pathlib import Path

from evenhand.config import Federation
from evenhand.config.plan import Plan
from evenhand.dataset.prepare import prepare
from evenhand.errors import EvenhandError
from evenhand.federation.trained import Checkpoint, TrainedFederation
from evenhand.runs.checkpointing import Checkpointing
from evenhand.runs.finished import FinishedRun, FreshRun
from evenhand.runs.predictions import Predictions
from evenhand.runs.record import Record
from evenhand.runs.retraining import StartingPoint, starting_point
from evenhand.runs.stored import StoredRun
from evenhand.runtime import stages
from evenhand.runtime.progress import Progress
from evenhand.store.checkpoints import checkpoint_bytes, read_checkpoint
from evenhand.store.folder import MANIFEST, UNFINISHED, RunFolder
from evenhand.store.manifest import Manifest, changes

# Enough to show what went wrong, in a message that stays short when every site's data changed.
_CHANGES_NAMED = 5


def train_in_memory(
    federation: Federation,
    plan: Plan,
    progress: Progress | None,
    from_run: FinishedRun | None = None,
    predictions_file: Path | None = None,
) -> FinishedRun:
    start = starting_point(federation, plan, prepare(federation, plan.seed), from_run)
    predictions = predictions_file and Predictions(federation, start.holdings, predictions_file)
    trained, checkpoint = _simulate(plan, start, progress)
    record = Record.of(start.manifest, plan, start.holdings, trained)
    run = FreshRun(record, checkpoint)
    if predictions:
        predictions.write(run)
    return run


def train_in_folder(
    federation: Federation,
    plan: Plan,
    folder: RunFolder,
    resume: bool,
    progress: Progress | None,
    from_run: FinishedRun | None = None,
    predictions_file: Path | None = None,
) -> FinishedRun:
    """Saves checkpoints as it goes. Call it with the folder open for writing."""
    start = starting_point(federation, plan, prepare(federation, plan.seed), from_run)
    predictions = predictions_file and Predictions(federation, start.holdings, predictions_file)
    run = _finished_in(folder, plan, start, resume, progress)
    if predictions:
        predictions.write(run)
    return run


def _finished_in(
    folder: RunFolder, plan: Plan, start: StartingPoint, resume: bool, progress: Progress | None
) -> FinishedRun:
    manifest, saved = start.manifest, None
    if resume and folder.holds(UNFINISHED):
        saved = _checkpoint_to_resume(folder, manifest)
    elif resume and folder.finished:
        _check_unchanged(folder, folder.read_json(MANIFEST), manifest)
        return StoredRun(folder.path)

    def save(checkpoint: Checkpoint) -> None:
        folder.commit({UNFINISHED: checkpoint_bytes(checkpoint, manifest)})

    with Checkpointing(save) as checkpointing:
        trained, checkpoint = _simulate(plan, start, progress, saved, checkpointing)
    record = Record.of(manifest, plan, start.holdings, trained)
    stages.begin("Writing the report")
    return FreshRun(record.supplant(folder, checkpoint), checkpoint, folder)


def _checkpoint_to_resume(folder: RunFolder, manifest: Manifest) -> Checkpoint | None:
    """None starts again, since another version may have read or trained differently."""
    checkpoint, started_as = read_checkpoint(folder, UNFINISHED)
    _check_unchanged(folder, started_as, manifest)
    same_version = started_as["versions"]["evenhand"] == manifest["versions"]["evenhand"]
    return checkpoint if same_version else None


def _check_unchanged(folder: RunFolder, before: Manifest, now: Manifest) -> None:
    reasons = list(dict.fromkeys(changes(before, now)))
    if reasons:
        raise EvenhandError(
            f"Cannot resume {folder.path}: {'; '.join(reasons[:_CHANGES_NAMED])}. Go back to what "
            "the run was started with, or start again with --force."
        )


def _simulate(
    plan: Plan,
    start: StartingPoint,
    progress: Progress | None,
    saved: Checkpoint | None = None,
    checkpointing: Checkpointing | None = None,
) -> tuple[TrainedFederation, Checkpoint]:
    # Imported only now, so that a mistake in the data does not wait for the engine to load.
    from evenhand.federation.local import simulate
    from evenhand.runtime.threads import one_blas_thread

    def on_round(done: int, total: int, checkpoint: Callable[[], Checkpoint]) -> None:
        if progress is not None:
            progress(done, total)
        if checkpointing is not None:
            checkpointing.on_round(done, total, checkpoint)

    on_baseline_round = checkpointing.on_round if checkpointing else None
    with one_blas_thread():
        trained, checkpoint = simulate(
            plan,
            start.holdings,
            resume=saved,
            on_round=on_round,
            on_baseline_round=on_baseline_round,
            earlier=start.earlier,
        )
    stages.begin("Judging the models")
    return trained, checkpoint
