import numpy  # noqa: F401
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from pond_keras.utils.threads import one_blas_thread

pytestmark = pytest.mark.one_backend


def blas_threads():
    return min(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")


def test_the_limit_holds_until_its_last_user_leaves_in_any_order():
    with threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == 1
        second.__exit__(None, None, None)
        assert blas_threads() == 2
