"""The one way in which steps are compiled and run, whatever the program has set for JAX."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, TypeVar, cast

import jax

Arrays = TypeVar("Arrays")
Step = Callable[..., Any]

_OPTIONS = {
    # XLA would hand each small sum to a library's thread pool, which costs several times the sum.
    # The option is experimental, so pyproject.toml holds JAX to the releases that have it.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # XLA's defaults. `jax_disable_most_optimizations` would change them, and so the rounding.
    "xla_backend_optimization_level": 3,
    "xla_llvm_disable_expensive_passes": False,
}


@contextmanager
def _default_settings() -> Iterator[None]:
    """For this thread and this block only, so the program's own settings stay as they are."""
    with (
        jax.enable_x64(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision(None),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.transfer_guard("allow"),
        jax.disable_jit(False),
        jax.no_tracing(False),
    ):
        yield


def compiled(step: Step, static: Sequence[str] = ()) -> Step:
    """`jax.jit`. A compiled step takes NumPy's arrays as well as JAX's."""
    jitted = jax.jit(step, static_argnames=static, compiler_options=_OPTIONS)
    return wraps(step)(_default_settings()(jitted))


def compiled_for_each(*static: str) -> Callable[[Step], Step]:
    """`compiled`, once for each value of the named arguments."""
    return partial(compiled, static=static)


def on_device(arrays: Arrays) -> Arrays:
    """Copies an array, or a tuple of them, to where compiled steps run."""
    with _default_settings():
        return cast(Arrays, jax.device_put(arrays))


def shared_length(length: int) -> int:
    """Rounds up by at most a quarter, so that runs of similar size share compiled code."""
    multiple = 1 << max(length.bit_length() - 3, 0)
    return length + -length % multiple


def pick(array: jax.Array, index: jax.Array) -> jax.Array:
    """`array[index]`, without the bounds checks that would double its cost."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
