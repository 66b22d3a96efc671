"""Assembles the commands, and turns a user's mistake into one message and exit status 2."""

import io
import pkgutil
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from evenhand.cli import commands
from evenhand.cli.console import note, say
from evenhand.errors import EvenhandError

app = typer.Typer(
    help="Fair, personalised federated learning on tabular data. Start with `evenhand demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"evenhand {version('evenhand')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


for _module in pkgutil.iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{_module.name}").register(app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="evenhand")
    except EvenhandError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}." if error.filename else str(error))


def _refuse(message: str) -> NoReturn:
    note(f"Error: {message}")
    sys.exit(2)
