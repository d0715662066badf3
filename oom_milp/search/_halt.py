"""One flag that a time limit or Ctrl-C raises, and that even compiled loops can read.

Python runs a signal handler only in the main thread, and only between its own instructions. So long compiled work
belongs in another thread or process, while the main thread waits for it in short steps and looks at the halt.
"""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager

import numpy as np

POLL_SECONDS = 0.02


class Halted(Exception):
    """Work was abandoned because the flag went up."""


class Halt:
    """True once `time_limit` seconds have passed, or after a Ctrl-C while it is armed."""

    def __init__(self, time_limit: float = math.inf) -> None:
        self.flag, self.interrupted = np.zeros(1, np.uint8), False
        self._start, self._time_limit = time.perf_counter(), time_limit
        self._paused_at: float | None = None

    def __bool__(self) -> bool:
        if not self.remaining:
            self.flag[0] = 1
        return bool(self.flag[0])

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start if self._paused_at is None else self._paused_at

    @property
    def remaining(self) -> float:
        return max(self._time_limit - self.seconds, 0.0)

    def check(self) -> None:
        if self:
            raise Halted

    def wait(self, jobs: Sequence[futures.Future]) -> None:
        """Wait for jobs that read the flag, and raise it on time. A job's exception is raised here."""
        while not self and futures.wait(jobs, POLL_SECONDS).not_done:
            pass
        for job in jobs:
            job.result()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The time spent inside is not counted, so the time limit cannot pass there."""
        outer, seconds = self._paused_at, self.seconds
        self._paused_at = seconds
        try:
            yield
        finally:
            self._start, self._paused_at = time.perf_counter() - seconds, outer

    def _interrupt(self, *_: object) -> None:
        self.interrupted, self.flag[0] = True, 1

    @contextmanager
    def armed(self) -> Iterator[Halt]:
        """Inside, Ctrl-C raises the flag and not an exception, which could strike between two linked updates."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield self
            return
        signal.signal(signal.SIGINT, self._interrupt)
        try:
            yield self
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
