"""How a long job tells its caller how far it has come."""

from collections.abc import Callable
from typing import TypeAlias

# Called with the steps done and the steps in all. What it returns is ignored.
Progress: TypeAlias = Callable[[int, int], object]


class StepCounter:
    """Reports the start to `progress`, and then each step."""

    def __init__(self, total: int, progress: Progress | None, done: int = 0) -> None:
        self._total, self._progress = total, progress
        self.done = done
        self.advance(0)

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        if self._progress:
            self._progress(self.done, self._total)
