"""Training keeps NumPy's and SciPy's linear algebra to one thread.

Its matrices are small, so more threads mostly spin, and slow whatever shares the cores. Their
number would also change the order of sums, and so the last bits of a run.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import scipy.linalg  # noqa: F401  # It has a BLAS of its own, which must be loaded to be limited.
from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_limits = ExitStack()
_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so it stays until the last thread that trains is done."""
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
