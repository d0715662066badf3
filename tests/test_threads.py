import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from oom_milp.threads import one_blas_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_uses_nest_and_restore_the_callers_setting_even_after_an_error():
    @one_blas_thread
    def fail():
        with one_blas_thread:
            assert blas_threads() == {1}
        assert blas_threads() == {1}
        raise KeyError

    with one_blas_thread:  # loads every library
        pass
    with threadpool_limits(2, "blas"):
        with pytest.raises(KeyError):
            fail()
        assert blas_threads() == {2}


def test_it_covers_scipys_blas_when_scipy_is_imported_later(monkeypatch):
    code = """
from oom_milp.threads import one_blas_thread
with one_blas_thread:
    import scipy.linalg, threadpoolctl
    print({library["num_threads"] for library in threadpoolctl.threadpool_info()})
"""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "{1}\n"
