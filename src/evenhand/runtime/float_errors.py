"""NumPy's own treatment of floating-point errors, whatever the program has set.

Training underflows as a matter of course, so under `seterr(all="raise")` it would stop.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from evenhand.runtime.progress import Progress


@contextmanager
def default_float_errors(progress: Progress | None = None) -> Iterator[Progress | None]:
    """Yields the program's `progress`, which still runs under the program's settings."""
    program_settings = np.errstate(**np.geterr())
    with np.errstate(all="warn", under="ignore"):
        yield None if progress is None else program_settings(progress)
