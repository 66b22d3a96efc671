"""The one way in which steps are compiled."""

from functools import partial

import jax

# XLA would hand each small sum to a library's thread pool, which costs several times the sum.
# The option is experimental, so pyproject.toml holds JAX to the releases that have it.
_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": ""}

compiled = partial(jax.jit, compiler_options=_OPTIONS)
