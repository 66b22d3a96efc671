"""`evenhand.demo`."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from evenhand.api.run import Run, finished_run, load
from evenhand.api.train import train
from evenhand.api.types import FilePath, Progress
from evenhand.config.names import quoted, suggestion
from evenhand.config.plan import MethodName
from evenhand.errors import EvenhandError
from evenhand.store.folder import RunFolder

TEMPLATE = "template"
NOTE = "Synthetic data: four lenders that do not exist, with applicants drawn at random."


def demo(
    out: FilePath = "evenhand-demo",
    *,
    method: str | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress | None = None,
    trainer: Callable[..., Run] = train,
) -> Run:
    """Trains four synthetic lenders, and leaves their files in the run's `template` folder.

    Args:
        out: The run folder to write.
        method: The default is `fhn`.
        seed: As in `train`.
        force: Replace the run that is in `out`.
        progress: As in `train`.
        trainer: Called in place of `train`, as the deployed demo needs.
    """
    method = method or "fhn"
    if method not in get_args(MethodName):
        raise EvenhandError(
            f"{quoted(method)} is no method. {suggestion(method, get_args(MethodName))}"
        )
    folder = RunFolder(out)
    # Trained elsewhere, so that a stopped demo leaves no unfinished run that lacks its data.
    with folder.starting(force=force), tempfile.TemporaryDirectory(prefix="evenhand-") as scratch:
        # Imported only now, so that a mistake in the arguments does not wait for JAX.
        from evenhand.drafting.demo_files import write_demo_files

        template, scratch_run = Path(scratch, TEMPLATE), RunFolder(Path(scratch, "run"))
        federation = write_demo_files(template, method)
        run = trainer(federation, scratch_run.path, method=method, seed=seed, progress=progress)

        extras = {f"{TEMPLATE}/{file.name}": file.read_bytes() for file in template.iterdir()}
        extras |= {name: scratch_run.read(name) for name in scratch_run.ledgers()}
        finished = finished_run(run)
        finished.record.noting(note=NOTE).supplant(folder, finished.checkpoint, extras)
    return load(out)
