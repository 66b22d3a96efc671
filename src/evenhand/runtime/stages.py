"""Progress of the stages that follow a run's last round, for whoever is watching."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Watcher(Protocol):
    def begin(self, stage: str) -> None: ...

    def advance(self, done: int, total: int, unit: str) -> None: ...


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_within_stage = ContextVar("within_stage", default=False)


@contextmanager
def watched_by(watcher: Watcher | None) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def begin(name: str) -> None:
    if (watcher := _watcher.get()) and not _within_stage.get():
        watcher.begin(name)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """A stage within which no other is announced."""
    begin(name)
    token = _within_stage.set(True)
    try:
        yield
    finally:
        _within_stage.reset(token)


def advance(done: int, total: int, unit: str) -> None:
    if watcher := _watcher.get():
        watcher.advance(done, total, unit)


def counting(items: Sequence[Item], unit: str) -> Iterator[Item]:
    """Yields the items, and reports before each how many are done."""
    for done, item in enumerate(items):
        advance(done, len(items), unit)
        yield item
