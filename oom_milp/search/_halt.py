"""One flag that a time limit or Ctrl-C raises, and that even compiled loops can read."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np


class Halted(Exception):
    """Work was abandoned because the flag went up."""


class Halt:
    def __init__(self, time_limit: float = math.inf) -> None:
        self.flag, self.interrupted = np.zeros(1, np.uint8), False
        self._start, self._time_limit = time.perf_counter(), time_limit

    def __bool__(self) -> bool:
        return bool(self.flag[0])

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start

    @property
    def remaining(self) -> float:
        return max(self._time_limit - self.seconds, 0.0)

    def check(self) -> None:
        if self:
            raise Halted

    def _interrupt(self, *_: object) -> None:
        self.interrupted, self.flag[0] = True, 1

    @contextmanager
    def armed(self) -> Iterator[Halt]:
        """Inside, Ctrl-C raises the flag and not an exception, which could strike between two linked updates."""
        with ExitStack() as stack:
            if self.remaining < threading.TIMEOUT_MAX:
                timer = threading.Timer(self.remaining, self.flag.fill, [1])
                timer.start()
                stack.callback(timer.cancel)
            in_main_thread = threading.current_thread() is threading.main_thread()
            if in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, self._interrupt))
            yield self
