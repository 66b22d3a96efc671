"""evenhand train"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import note, say, wrote
from evenhand.cli.options import FederationArgument, Method, Seed
from evenhand.errors import EvenhandError


def register(app: typer.Typer) -> None:
    app.command()(train)


def train(
    federation: FederationArgument,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder to write.")],
    method: Method = None,
    seed: Seed = 0,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the unfinished run in --out.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the run in --out, and any --predictions.")
    ] = False,
    from_run: Annotated[
        Path | None,
        typer.Option("--from", metavar="RUN", help="Retrain from it, and change few decisions."),
    ] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.csv", help="Write the held-out rows' decisions. - is standard output."
        ),
    ] = None,
) -> None:
    """Train a model for every site, on this machine."""
    import evenhand
    from evenhand.cli.progress import progress_bar
    from evenhand.store.files import is_standard_output
    from evenhand.store.folder import REPORT, UNFINISHED, RunFolder

    try:
        with progress_bar("Training") as advance:
            run = evenhand.train(
                federation,
                out,
                method=method,
                seed=seed,
                resume=resume,
                force=force,
                from_run=from_run,
                predictions=predictions,
                progress=advance,
            )
    except KeyboardInterrupt:
        if RunFolder(out).holds(UNFINISHED):
            note(f"Stopped, with progress saved in {out}. Continue with --resume.")
        raise
    except EvenhandError as error:
        if isinstance(error.__cause__, OSError) and RunFolder(out).holds(UNFINISHED):
            raise EvenhandError(f"{error} Progress is saved: continue with --resume.") from error
        raise

    from evenhand.api.run import finished_run
    from evenhand.cli.results_table import show

    is_piped = predictions is not None and is_standard_output(predictions)
    with redirect_stdout(sys.stderr if is_piped else sys.stdout):
        show(finished_run(run).results)
        say(f"Report: {out / REPORT}")
    if predictions is not None:
        wrote("Predictions", predictions)
