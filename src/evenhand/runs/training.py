"""The steps of `train`, once its arguments are known to be sound."""

from collections.abc import Callable
from itertools import islice

from evenhand.api.run import Run, finished, load
from evenhand.config import Federation
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.errors import EvenhandError
from evenhand.federation.trained import Checkpoint, TrainedFederation
from evenhand.runs.checkpointing import Checkpointing
from evenhand.runs.record import Record
from evenhand.runtime import stages
from evenhand.store.checkpoints import checkpoint_bytes, read_checkpoint
from evenhand.store.folder import MANIFEST, UNFINISHED, RunFolder
from evenhand.store.manifest import Manifest, changes, describe

Progress = Callable[[int, int], None]

_CHANGES_NAMED = 5


def train_in_memory(federation: Federation, plan: Plan, progress: Progress | None) -> Run:
    holdings = prepare(federation, plan.seed)
    outcome, checkpoint = _simulate(plan, holdings, progress)
    return finished(Record.of(federation, plan, holdings, outcome), checkpoint)


def train_in_folder(
    federation: Federation, plan: Plan, folder: RunFolder, resume: bool, progress: Progress | None
) -> Run:
    holdings = prepare(federation, plan.seed)
    manifest = describe(federation, plan, holdings)
    start = None
    if resume and folder.holds(UNFINISHED):
        saved, started_as = read_checkpoint(folder, UNFINISHED)
        _check_unchanged(folder, started_as, manifest)
        # Another version may have read or trained differently. The same inputs repeat its work.
        if started_as["versions"]["evenhand"] == manifest["versions"]["evenhand"]:
            start = saved
    elif resume and folder.finished:
        _check_unchanged(folder, folder.read_json(MANIFEST), manifest)
        return load(folder.path)

    def save(checkpoint: Checkpoint) -> None:
        folder.commit({UNFINISHED: checkpoint_bytes(checkpoint, manifest)})

    with Checkpointing(save) as saving:
        outcome, checkpoint = _simulate(plan, holdings, progress, start, saving)
    record = Record.of(federation, plan, holdings, outcome)
    stages.begin("Writing the report")
    return finished(record.supplant(folder, checkpoint), checkpoint, folder)


def _simulate(
    plan: Plan,
    holdings: Holdings,
    progress: Progress | None,
    start: Checkpoint | None = None,
    saving: Checkpointing | None = None,
) -> tuple[TrainedFederation, Checkpoint]:
    # Imported only now, so that a mistake in the data does not wait for JAX.
    from evenhand.federation.local import simulate

    def on_round(done: int, total: int, checkpoint: Callable[[], Checkpoint]) -> None:
        if progress is not None:
            progress(done, total)
        if saving is not None:
            saving.on_round(done, total, checkpoint)

    on_baseline_round = saving.on_round if saving else None
    trained = simulate(
        plan, holdings, resume=start, on_round=on_round, on_baseline_round=on_baseline_round
    )
    stages.begin("Judging the models")
    return trained


def _check_unchanged(folder: RunFolder, before: Manifest, now: Manifest) -> None:
    if reasons := list(islice(dict.fromkeys(changes(before, now)), _CHANGES_NAMED)):
        raise EvenhandError(
            f"Cannot resume {folder.path}: {'; '.join(reasons)}. Go back to what the run was "
            "started with, or start again with --force."
        )
