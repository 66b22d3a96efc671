"""When to save a run's progress: every few seconds, after the last round, and when told to stop."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Self

from evenhand.federation.trained import Checkpoint

# Saving more often loses less work to a kill, and slows training. Saves are at least this far
# apart, and further where they would take more than this share of the time.
_LEAST_SECONDS = 2.0
_MOST_SHARE_OF_TIME = 0.05

_SignalHandler = Callable[[int, FrameType | None], object] | int | None


class Checkpointing:
    """Call `on_round` between rounds, inside a `with` block.

    Half a round cannot be saved, so a first Ctrl-C or SIGTERM waits for the round's end. A second
    one takes effect at once.
    """

    def __init__(self, save: Callable[[Checkpoint], None]) -> None:
        self._save = save
        self._next_save: float | None = None  # None while no rounds are under way
        self._former_handlers: dict[int, _SignalHandler] = {}
        self._held_signal: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._release_signals()

    def on_round(self, done: int, total: int, checkpoint: Callable[[], Checkpoint]) -> None:
        now = time.monotonic()
        if self._next_save is None:
            self._next_save = now + _LEAST_SECONDS
            self._hold_signals()
        stopping = self._held_signal is not None or done == total
        if stopping or now >= self._next_save:
            self._save(checkpoint())
            saved_at = time.monotonic()
            interval = max(_LEAST_SECONDS, (saved_at - now) / _MOST_SHARE_OF_TIME)
            self._next_save = saved_at + interval
        if stopping:
            self._next_save = None  # A baseline's rounds may follow.
            self._release_signals()

    def _hold_signals(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return  # Python lets only the main thread handle signals.
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (None, signal.SIG_IGN):
                self._former_handlers[number] = signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        is_second = self._held_signal is not None
        self._held_signal = number
        if is_second:
            self._release_signals()

    def _release_signals(self) -> None:
        """Puts the program's handlers back, and hands them any signal that was held."""
        while self._former_handlers:
            number, handler = self._former_handlers.popitem()
            signal.signal(number, handler)
        held, self._held_signal = self._held_signal, None
        if held is not None:
            signal.raise_signal(held)
