"""Progress, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich import progress

from evenhand.cli.console import err, note
from evenhand.runtime.stages import watched_by

_LOGGED_LINES = 4
_QUIET_SECONDS = 10.0


@contextmanager
def progress_bar(doing: str, unit: str = "rounds") -> Iterator[Callable[[int, int], None]]:
    """Yields a function of (done, total). A terminal gets a bar, and a log gets a few lines.

    Counting the rounds of one run, it goes on to show the stages that follow them.
    """
    display = _Bar(doing) if err.is_terminal else _Log(doing)
    shown = display.bar if isinstance(display, _Bar) else nullcontext()
    with shown, watched_by(display if unit == "rounds" else None):
        yield lambda done, total: display.advance(done, total, unit)


class _Bar:
    def __init__(self, doing: str) -> None:
        self.bar = progress.Progress(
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
        self._task = self.bar.add_task(doing, total=None, count="")

    def begin(self, stage: str) -> None:
        self.bar.remove_task(self._task)
        self._task = self.bar.add_task(stage, total=None, count="")

    def advance(self, done: int, total: int, unit: str) -> None:
        # A full bar would stop the clock, though work remains after the last step.
        shown = min(done, total * 0.999)
        self.bar.update(self._task, completed=shown, total=total, count=_count(done, total, unit))


class _Log:
    """A line for each quarter of the first count, for each stage, and after a long silence."""

    def __init__(self, doing: str) -> None:
        self._doing, self._in_stage = doing, False
        self._part, self._spoke = -1, time.monotonic()

    def begin(self, stage: str) -> None:
        self._doing, self._in_stage = stage, True
        self._say(stage)

    def advance(self, done: int, total: int, unit: str) -> None:
        part = done * _LOGGED_LINES // max(total, 1)
        new_part, self._part = part != self._part and not self._in_stage, part
        if new_part or time.monotonic() - self._spoke >= _QUIET_SECONDS:
            self._say(f"{self._doing}: {_count(done, total, unit)}")

    def _say(self, line: str) -> None:
        note(line)
        self._spoke = time.monotonic()


def _count(done: int, total: int, unit: str) -> str:
    return f"{done:,}/{total:,} {unit}"
