"""`evenhand init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.options import Fairness, parse_fairness


def register(app: typer.Typer) -> None:
    @app.command()
    def init(
        files: Annotated[
            list[Path], typer.Argument(metavar="FILE...", help="One table for each site.")
        ],
        label: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
        sensitive: Annotated[
            list[str],
            typer.Option(metavar="COLUMN", help="A column of groups. Repeat it for several."),
        ],
        positive: Annotated[
            list[str] | None,
            typer.Option(metavar="VALUE", help="A positive label value. Repeat it for several."),
        ] = None,
        site_column: Annotated[
            str | None, typer.Option(metavar="COLUMN", help="Splits one table into sites.")
        ] = None,
        fairness: Fairness = None,
        columns: Annotated[
            str | None, typer.Option(metavar="A,B,...", help="Names, for files with no header.")
        ] = None,
        encoding: Annotated[
            str | None, typer.Option(metavar="NAME", help="The text encoding, if not UTF-8.")
        ] = None,
        sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The Excel sheet.")] = None,
        decimal: Annotated[
            str | None, typer.Option(metavar="MARK", help="The decimal mark, where unclear.")
        ] = None,
        out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path(
            "federation.toml"
        ),
        force: Annotated[bool, typer.Option("--force", help="Replace that file.")] = False,
    ) -> None:
        """Look at your tables and write a commented federation file."""
        from evenhand.api.init import init as draft
        from evenhand.cli.console import say, visible

        drafted = draft(
            files,
            label=label,
            sensitive=sensitive,
            positive=positive or None,
            site_column=site_column,
            fairness=parse_fairness(fairness or []),
            columns=[name.strip() for name in columns.split(",")] if columns else None,
            encoding=encoding,
            sheet=sheet,
            decimal=decimal,
            out=out,
            force=force,
        )
        for note in drafted.notes:
            say(f"Note: {visible(note)}")
        say(f"Wrote {visible(out)}. Check its `fairness`, then run:")
        say(f"  evenhand train {visible(shlex.quote(str(out)))} --out run")
