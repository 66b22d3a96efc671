"""`evenhand init`."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.options import DecimalMark, Fairness, Sheet, TextEncoding, parse_fairness
from evenhand.errors import EvenhandError

_KEYS_WITH_AN_OPTION = "`(positive|drop|columns|missing|encoding|sheet|decimal)`"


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
        drop: Annotated[
            list[str] | None,
            typer.Option(metavar="COLUMN", help="A column that is no feature. Repeatable."),
        ] = None,
        missing: Annotated[
            list[str] | None,
            typer.Option(metavar="MARK", help="Another mark for a missing value. Repeatable."),
        ] = None,
        encoding: TextEncoding = None,
        sheet: Sheet = None,
        decimal: DecimalMark = None,
        out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path(
            "federation.toml"
        ),
        force: Annotated[bool, typer.Option("--force", help="Replace that file.")] = False,
    ) -> None:
        """Look at your tables and write a commented federation file."""
        from evenhand.api.init import init as draft
        from evenhand.cli.console import say, visible

        try:
            drafted = draft(
                files,
                label=label,
                sensitive=sensitive,
                positive=positive or None,
                site_column=site_column,
                fairness=parse_fairness(fairness or []),
                columns=[name.strip() for name in columns.split(",")] if columns else None,
                drop=drop or None,
                missing=missing or None,
                encoding=encoding,
                sheet=sheet,
                decimal=decimal,
                out=out,
                force=force,
            )
        except EvenhandError as error:
            if key := re.search(_KEYS_WITH_AN_OPTION, str(error)):
                raise EvenhandError(f"{error} This command takes it as --{key[1]}.") from error
            raise
        for note in drafted.notes:
            say(f"Note: {visible(note)}")
        say(f"Wrote {visible(out)}. Check its `fairness`, then run:")
        say(f"  evenhand train {visible(shlex.quote(str(out)))} --out run")
