import numpy as np  # noqa: F401, loads BLAS
from threadpoolctl import threadpool_info, threadpool_limits

from _appkit.blas import one_blas_thread


def fewest_threads():
    return min(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")


def test_the_limit_lasts_until_the_last_of_overlapping_callers_leaves(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2):
        before = fewest_threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert fewest_threads() == 1
        assert fewest_threads() == before
