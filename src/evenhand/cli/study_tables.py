"""Prints the tables of `compare`, `frontier` and `reproduce`."""

from collections.abc import Iterable

from rich import box, table

from evenhand.cli.console import out, say, visible
from evenhand.report.study_tables import Table


def show(tables: Iterable[Table]) -> None:
    for one in tables:
        grid = table.Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
        )
        for heading in one.header:
            grid.add_column(visible(heading), overflow="fold")
        for row in one.rows:
            grid.add_row(*map(visible, row))
        out.print(visible(one.title), style="bold")
        out.print(grid)
        if one.note:
            out.print(one.note, style="dim")
        say("")
