"""evenhand join"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.cli.console import say
from evenhand.cli.options import (
    ColumnNames,
    DecimalMark,
    Fairness,
    Favourable,
    RunArgument,
    Sheet,
    TextEncoding,
    keys_as_options,
    parse_columns,
    parse_fairness,
)


def register(app: typer.Typer) -> None:
    app.command()(join)


def join(
    run: RunArgument,
    site: Annotated[str, typer.Option(metavar="NAME", help="The new site's name.")],
    data: Annotated[Path, typer.Option(metavar="FILE", help="Its rows.")],
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="Its held-out rows.")] = None,
    unlabelled: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its rows that have no outcome yet.")
    ] = None,
    fairness: Fairness = None,
    sensitive: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Whose groups to compare. Repeatable."),
    ] = None,
    favourable: Favourable = None,
    columns: ColumnNames = None,
    encoding: TextEncoding = None,
    sheet: Sheet = None,
    decimal: DecimalMark = None,
    settings: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Any other keys of a site, such as `decision`."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a site that joined under this name.")
    ] = False,
) -> None:
    """Give a new site a model, without the other sites' data.

    Their models do not change. What is not given here comes from the federation's defaults.
    """
    import evenhand
    from evenhand.api.run import finished_run
    from evenhand.cli.progress import progress_bar
    from evenhand.cli.results_table import show
    from evenhand.config import validated
    from evenhand.config.federation import read_toml
    from evenhand.config.settings import SiteKeys
    from evenhand.store.folder import REPORT

    keys: dict[str, Any] = {}
    if settings is not None:
        from_file = validated(SiteKeys, read_toml(settings), str(settings))
        keys = from_file.model_dump(exclude_unset=True)
    from_options = {
        "unlabelled": unlabelled,
        "sensitive": sensitive,
        "favourable": favourable,
        "fairness": parse_fairness(fairness or []),
        "columns": parse_columns(columns),
        "encoding": encoding,
        "sheet": sheet,
        "decimal": decimal,
    }
    keys |= {key: value for key, value in from_options.items() if value}
    with keys_as_options("columns", "favourable"), progress_bar("Joining"):
        joined = evenhand.join(run, site, data, test, force=force, **keys)
    finished = finished_run(joined)
    name = finished.site_name(site)
    show(replace(finished.results, sites={name: finished.results.sites[name]}, warnings=()))
    say(f"Report: {run / REPORT}")
