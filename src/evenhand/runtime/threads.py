"""The threads that training uses. Their number changes no result."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from typing import TypeVar

import scipy.linalg  # noqa: F401  # It has a BLAS of its own, which must be loaded to be limited.
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKERS = 2  # Python's lock is held between NumPy's calls, so more would mostly wait for it.

_lock = threading.Lock()
_limits = ExitStack()
_users = 0


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item, for work that is done in NumPy and on no other item's data."""
    if len(items) < 2:
        return [work(item) for item in items]
    context = copy_context()  # It holds NumPy's treatment of floating-point errors.
    with ThreadPoolExecutor(_WORKERS) as pool:
        return list(pool.map(lambda item: context.copy().run(work, item), items))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On matrices this small, more would mostly spin, and would change the order of sums.

    The limit is the whole process's, so it stays until the last thread that trains is done.
    """
    global _users
    with _lock:
        if not _users:
            _limits.enter_context(threadpool_limits(1, "blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()
