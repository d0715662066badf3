"""Keeping BLAS to one thread. The matrices are small, so on a busy machine its threads only wait for one another."""

from __future__ import annotations

import threading
from contextlib import ContextDecorator
from functools import cache
from importlib import import_module
from typing import Any


@cache
def _libraries() -> Any:
    """Found once, since that takes milliseconds."""
    from threadpoolctl import ThreadpoolController

    import_module("scipy.linalg")  # SciPy has a BLAS of its own, and only a loaded library can be limited
    return ThreadpoolController().select(user_api="blas")


class _OneBlasThread(ContextDecorator):
    """A decorator and a context manager. Uses may nest or overlap; the last to end restores the caller's setting."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _libraries().limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()
