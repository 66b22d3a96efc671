"""evenhand init"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.console import say, visible, warn
from evenhand.cli.options import (
    Classes,
    ColumnNames,
    DecimalMark,
    Fairness,
    Favourable,
    Sheet,
    TextEncoding,
    Unit,
    Weight,
    keys_as_options,
    parse_classes,
    parse_columns,
    parse_fairness,
)


def register(app: typer.Typer) -> None:
    app.command()(init)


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
    classes: Classes = None,
    site_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Splits one table into sites.")
    ] = None,
    fairness: Fairness = None,
    favourable: Favourable = None,
    unit: Unit = None,
    weight: Weight = None,
    columns: ColumnNames = None,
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
    import evenhand
    from evenhand.store.files import is_standard_output

    with keys_as_options("positive", "classes", "favourable", "drop", "columns", "missing"):
        drafted = evenhand.init(
            files,
            label=label,
            sensitive=sensitive,
            positive=positive or None,
            classes=parse_classes(classes or []),
            site_column=site_column,
            fairness=parse_fairness(fairness or []),
            favourable=favourable,
            unit=unit,
            weight=weight,
            columns=parse_columns(columns),
            drop=drop or None,
            missing=missing or None,
            encoding=encoding,
            sheet=sheet,
            decimal=decimal,
            out=out,
            force=force,
        )
    if is_standard_output(out):
        return  # The file holds the notes too.
    for note in drafted.notes:
        say(f"Note: {visible(note)}")
    for line in drafted.outlook:
        say(visible(line))
    warn(drafted.out_of_reach)
    say(f"Wrote {visible(out)}. Check its `fairness`, then run:")
    say(f"  evenhand train {visible(shlex.quote(str(out)))} --out run")
