"""What a program has set for JAX and NumPy changes no model, and stays as it was set."""

import os
import subprocess
import sys
from typing import get_args

import numpy as np
import polars as pl

import evenhand
from evenhand.config.plan import MethodName
from tests.engine.harness import train, weights
from tests.support import federation, people

FLAGS = {
    "jax_enable_x64": True,
    "jax_numpy_rank_promotion": "raise",
    "jax_numpy_dtype_promotion": "strict",
    "jax_default_matmul_precision": "bfloat16",
    "jax_debug_nans": True,
    "jax_debug_infs": True,
    "jax_default_prng_impl": "rbg",
    "jax_threefry_partitionable": False,
    "jax_transfer_guard": "disallow_explicit",
    "jax_disable_jit": True,
    "jax_disable_most_optimizations": True,
}

PROGRAM = """
import sys, jax
from tests.engine.test_settings import FLAGS, every_methods_weights
for flag in list(FLAGS)[1:]:
    jax.config.update(flag, FLAGS[flag])
sys.stdout.buffer.write(every_methods_weights())
assert {flag: jax.config.values[flag] for flag in FLAGS} == FLAGS
"""


def every_methods_weights():
    training = {"rounds": 4, "knots": 8}
    return b"".join(
        weights(train(method=method, training=training)).tobytes()
        for method in get_args(MethodName)
    )


def test_jax_settings_change_no_model():
    environment = os.environ | {"JAX_ENABLE_X64": "1"}
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, env=environment)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout == every_methods_weights()


def test_numpy_may_be_set_to_raise():
    # So steep a model takes the exponential of its logits below the smallest float.
    steep = people().with_columns(y=pl.col("skill") > 0, skill=pl.col("skill") ** 5)
    settings = federation({"one": steep}, model="logistic", training={"rounds": 4})
    seen = set()
    with np.errstate(all="raise"):
        run = evenhand.train(settings, progress=lambda *_: seen.update(np.geterr().values()))
        assert set(np.geterr().values()) == seen == {"raise"}
    assert run._record.models.to_bytes() == evenhand.train(settings)._record.models.to_bytes()
