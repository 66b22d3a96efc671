"""Prints the tables of `compare`, `frontier` and `reproduce`."""

from collections.abc import Iterable

from rich import box, table

from evenhand.cli.console import out, say, visible
from evenhand.report.study_tables import Table

_WHOLE_NAME = 20


def show(tables: Iterable[Table]) -> None:
    for one in tables:
        grid = table.Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
        )
        for position, heading in enumerate(one.header):
            # The first column names the row, so the others give way.
            names = max((len(row[0]) for row in one.rows), default=0) if position == 0 else 0
            grid.add_column(visible(heading), overflow="fold", min_width=min(names, _WHOLE_NAME))
        for row in one.rows:
            grid.add_row(*map(visible, row))
        out.print(visible(one.title), style="bold")
        out.print(grid)
        if one.note:
            out.print(one.note, style="dim")
        say("")
