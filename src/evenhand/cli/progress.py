"""Progress, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress

from evenhand.cli.console import err, note

_LOGGED_LINES = 4


@contextmanager
def progress_bar(doing: str, unit: str = "rounds") -> Iterator[Callable[[int, int], None]]:
    """Yields a function of (done, total). A terminal gets a bar, and a log gets a few lines."""
    if not err.is_terminal:
        yield _log(doing, unit)
        return
    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[count]}", markup=False),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=err,
        transient=True,
        refresh_per_second=5,
    )
    task = bar.add_task(doing, total=None, count="")

    def advance(done: int, total: int) -> None:
        # A full bar would stop the clock, though work remains after the last step.
        shown = min(done, total * 0.999)
        bar.update(task, completed=shown, total=total, count=f"{done:,}/{total:,} {unit}")

    with bar:
        yield advance


def _log(doing: str, unit: str) -> Callable[[int, int], None]:
    logged = -1

    def advance(done: int, total: int) -> None:
        nonlocal logged
        part = done * _LOGGED_LINES // max(total, 1)
        if part != logged:
            logged = part
            note(f"{doing}: {done:,}/{total:,} {unit}")

    return advance
