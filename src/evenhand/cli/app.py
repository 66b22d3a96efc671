"""Assembles the commands, and turns a user's mistake into one message and exit status 2."""

import atexit
import gc
import io
import os
import sys
import traceback
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from evenhand.cli.console import note, say
from evenhand.errors import EvenhandError

# In the order of --help, which is the order in which a user meets them.
COMMANDS = (
    "demo", "init", "train", "predict", "export", "join", "report", "audit", "monitor", "compare",
    "frontier", "validate", "reproduce", "deploy",
)  # fmt: skip

# Far above Python's default, so that loading the libraries sets off few collections.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000

# Exit statuses. 1 is kept for a finding, such as a violated constraint.
_MISTAKE = 2
_INTERNAL_ERROR = 70  # EX_SOFTWARE
_CLOSED_PIPE = 141  # as a shell reports SIGPIPE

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
    pass  # It only declares the options that come before a command.


for _name in COMMANDS:
    import_module(f"evenhand.cli.commands.{_name}").register(app)


def main() -> None:
    """The process's entry point."""
    # The libraries' objects live to the end. Searching them for garbage, while they load and again
    # at exit, would take a good part of a short run.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    run_command()


def run_command() -> None:
    """Runs the command in `sys.argv`. No accident may end with exit status 1."""
    try:
        _run_and_flush()
    except BrokenPipeError:
        # Python flushes once more at exit, and would complain of the pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_CLOSED_PIPE)
    except EvenhandError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        _refuse("Out of memory. Free some, use a larger machine, or give fewer rows or columns.")
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException:  # A panic in Polars is no Exception.
        traceback.print_exc()
        sys.exit(_INTERNAL_ERROR)


def _run_and_flush() -> None:
    try:
        app(prog_name="evenhand")
    except SystemExit as stop:
        # Typer and Rich both answer a closed pipe with status 1.
        if isinstance(stop.__context__, BrokenPipeError):
            raise stop.__context__ from None
        sys.stdout.flush()
        raise


def _refuse(message: str) -> NoReturn:
    note(f"Error: {message}")
    sys.exit(_MISTAKE)
