"""Assembles the commands, and turns a user's mistake into one message and exit status 2."""

import pkgutil
import sys
from importlib import import_module

import typer

from evenhand.cli import commands
from evenhand.errors import EvenhandError

app = typer.Typer(
    help="Fair, personalised federated learning on tabular data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _options() -> None:
    pass


for _module in pkgutil.iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{_module.name}").register(app)


def main() -> None:
    try:
        app(prog_name="evenhand")
    except (EvenhandError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
