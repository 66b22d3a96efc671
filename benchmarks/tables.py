"""Results as Markdown, ready for docs/benchmarks.md."""

import math
from collections.abc import Iterable, Sequence

from benchmarks.process import Cost

COST_HEADER = ("Seconds", "CPU seconds", "Peak MB")


def cost_cells(cost: Cost) -> tuple[str, str, str]:
    digits = 2 if cost.seconds < 2 else 1
    return f"{cost.seconds:.{digits}f}", f"{cost.cpu_seconds:.{digits}f}", f"{cost.megabytes:,.0f}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as soon as it is made, so a slow part shows its progress."""
    print(f"\n### {title}\n")
    _print_row(header)
    print("|---" * len(header) + "|")
    for row in rows:
        _print_row(row)


def _print_row(cells: Sequence[object]) -> None:
    print(f"| {' | '.join(_format(cell) for cell in cells)} |", flush=True)


def _format(cell: object) -> str:
    if isinstance(cell, float):
        return "" if math.isnan(cell) else f"{cell:.3f}"
    return "" if cell is None else str(cell)
