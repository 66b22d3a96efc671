"""Progress, on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import progress

from evenhand.cli.console import err, note
from evenhand.runtime.progress import Progress
from evenhand.runtime.stages import watched_by

# A log should show that the job is alive without filling up: a line for each quarter of the work,
# and one after this long a silence.
_LOGGED_PARTS = 4
_QUIET_SECONDS = 10.0
# A full bar would stop the clock, though work remains after the last step.
_NEARLY_FULL = 0.999


@contextmanager
def progress_bar(doing: str, unit: str = "rounds") -> Iterator[Progress]:
    """Yields a function of (done, total). A terminal gets a bar, and a log gets a few lines.

    Where it counts the rounds of one run, it also shows the stages that follow them.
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
        shown = min(done, total * _NEARLY_FULL)
        self.bar.update(self._task, completed=shown, total=total, count=_count(done, total, unit))


class _Log:
    """A line for each part of the first count, for each stage, and after a long silence."""

    def __init__(self, doing: str) -> None:
        self._doing = doing
        self._in_stage = False
        self._part = -1
        self._last_line_at = time.monotonic()

    def begin(self, stage: str) -> None:
        self._doing, self._in_stage = stage, True
        self._say(stage)

    def advance(self, done: int, total: int, unit: str) -> None:
        part = done * _LOGGED_PARTS // max(total, 1)
        is_new_part = part != self._part and not self._in_stage
        self._part = part
        if is_new_part or time.monotonic() - self._last_line_at >= _QUIET_SECONDS:
            self._say(f"{self._doing}: {_count(done, total, unit)}")

    def _say(self, line: str) -> None:
        note(line)
        self._last_line_at = time.monotonic()


def _count(done: int, total: int, unit: str) -> str:
    return f"{done:,}/{total:,} {unit}"
