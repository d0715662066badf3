"""The time limit of a search on a known model."""

from __future__ import annotations

import time

from oom_milp.errors import InputError

TIME_LIMIT = 20.0  # seconds


class OutOfReach(InputError):
    """A search that the time limit or the memory does not allow."""


class Deadline:
    def __init__(self, time_limit: float, task: str) -> None:
        if not time_limit > 0:
            raise InputError(f"`time_limit` is {time_limit}; it must be positive")
        self.time_limit, self.task, self.end = time_limit, task, time.monotonic() + time_limit

    def left(self) -> float:
        return self.end - time.monotonic()

    def require(self, seconds: float = 0.0) -> None:
        """Give up unless that many seconds are left."""
        if self.left() < seconds:
            raise OutOfReach(f"{self.task} is expected to take longer than the `time_limit` of {self.time_limit:g} s")
