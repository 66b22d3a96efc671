"""Training limits the threads of linear algebra, and its own threads change no result."""

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import evenhand
from evenhand.learning import site_rows
from evenhand.runtime.threads import one_blas_thread, side_by_side
from tests.support import federation, people


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_training_takes_one_thread_and_restores_the_setting():
    seen = set()
    with threadpool_limits(2, "blas"):
        settings = federation(method="local", training={"rounds": 1})
        evenhand.train(settings, progress=lambda *_: seen.update(blas_threads()))
        assert (seen, blas_threads()) == ({1}, {2})


def test_the_limit_lasts_until_the_last_of_two_overlapping_runs_ends():
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas_threads() == {1}
        assert blas_threads() == {2}


def test_work_side_by_side_keeps_its_order_its_errors_and_the_float_settings():
    assert side_by_side(lambda number: number**2, range(50)) == [n**2 for n in range(50)]
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        side_by_side(np.reciprocal, [1.0, 0.0, 2.0])


@pytest.mark.parametrize("method", ["fhn", "local"])
def test_sites_fitted_in_several_blocks_get_the_models_of_one_block(method, monkeypatch):
    def risks():
        run = evenhand.train(federation(method=method, interactions=[["income", "colour"]]))
        return [run.model(site).risk(people(seed=9)) for site in run.sites]

    together = risks()
    monkeypatch.setattr(site_rows, "_NUMBERS_IN_A_BLOCK", 1)
    monkeypatch.setattr(site_rows, "_TIMES_THE_BASIS", 0)
    np.testing.assert_allclose(risks(), together, atol=1e-5)
