"""When to save a run's progress: every few seconds, after the last round, and when told to stop."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

from evenhand.federation.trained import Checkpoint

_LEAST_SECONDS = 2.0
_MOST_SHARE_OF_TIME = 0.05


class Checkpointing:
    """Call `on_round` between rounds, inside a `with` block.

    Half a round cannot be saved, so a first Ctrl-C or SIGTERM waits for the round's end.
    """

    def __init__(self, save: Callable[[Checkpoint], None]) -> None:
        self._save = save
        self._due: float | None = None
        self._handlers: dict[int, Any] = {}
        self._held: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._release_signals()

    def on_round(self, done: int, total: int, checkpoint: Callable[[], Checkpoint]) -> None:
        now = time.monotonic()
        if self._due is None:
            self._due = now + _LEAST_SECONDS
            self._hold_signals()
        stopping = self._held is not None or done == total
        if stopping or now >= self._due:
            self._save(checkpoint())
            saved = time.monotonic()
            self._due = saved + max(_LEAST_SECONDS, (saved - now) / _MOST_SHARE_OF_TIME)
        if stopping:
            self._due = None  # A baseline's rounds may follow.
            self._release_signals()

    def _hold_signals(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._handlers[number] = signal.signal(number, self._hold)

    def _hold(self, number: int, _: FrameType | None) -> None:
        repeated, self._held = self._held is not None, number
        if repeated:
            self._release_signals()

    def _release_signals(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
        held, self._held = self._held, None
        if held is not None:
            signal.raise_signal(held)
