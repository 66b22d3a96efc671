"""evenhand demo"""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import say
from evenhand.cli.options import Force, Method, Seed


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder to write.")] = Path(
        "evenhand-demo"
    ),
    method: Method = None,
    seed: Seed = 0,
    force: Force = False,
    deployed: Annotated[
        bool,
        typer.Option(
            "--deployed", help="Run the coordinator and each site as a process, on loopback."
        ),
    ] = False,
) -> None:
    """Train four synthetic lenders, with no files and no network."""
    import evenhand
    from evenhand.api.demo import NOTE, TEMPLATE
    from evenhand.api.run import finished_run
    from evenhand.cli.progress import progress_bar
    from evenhand.cli.results_table import show
    from evenhand.store.files import unwinding_on_termination
    from evenhand.store.folder import REPORT

    trainer: Callable[..., evenhand.Run] = evenhand.train
    if deployed:
        from evenhand.deploy.loopback.demo import run_deployed

        trainer = run_deployed
    with unwinding_on_termination(), progress_bar("Training") as advance:
        run = evenhand.demo(
            out, method=method, seed=seed, force=force, progress=advance, trainer=trainer
        )

    say(NOTE)
    show(finished_run(run).results)
    template = out / TEMPLATE
    predict = ["evenhand", "predict", out, template / "village-coop.csv", "--site", "village-coop"]
    say(f"Report:   {out / REPORT}")
    say(f"Template: {template / 'federation.toml'}")
    say(f"Try next: {shlex.join(map(str, predict))} --explain --out decisions.csv")
