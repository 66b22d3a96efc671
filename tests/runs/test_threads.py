"""Training limits the threads of linear algebra, and gives the program its own setting back."""

from threadpoolctl import threadpool_info, threadpool_limits

import evenhand
from evenhand.runtime.threads import one_blas_thread
from tests.support import federation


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
