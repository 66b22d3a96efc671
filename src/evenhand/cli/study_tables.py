"""Prints the tables of `compare`, `frontier` and `reproduce`."""

from collections.abc import Iterable

import rich.box
import rich.table

from evenhand.cli.console import out, say, visible
from evenhand.report.study_tables import Table

# On a narrow screen a row's name stays whole up to this length, and the other columns wrap.
_UNBROKEN_NAME = 20


def show(tables: Iterable[Table]) -> None:
    for table in tables:
        out.print(visible(table.title), style="bold")
        out.print(_laid_out(table))
        if table.note:
            out.print(table.note, style="dim")
        say("")


def _laid_out(table: Table) -> rich.table.Table:
    grid = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    longest_name = max((len(row[0]) for row in table.rows), default=0)
    for position, heading in enumerate(table.header):
        min_width = min(longest_name, _UNBROKEN_NAME) if position == 0 else 0
        grid.add_column(visible(heading), overflow="fold", min_width=min_width)
    for row in table.rows:
        grid.add_row(*map(visible, row))
    return grid
