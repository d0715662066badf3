"""The caller's end of the process in which a user's function runs.

It is a fresh interpreter, since a fork hangs once HiGHS has started its threads. `multiprocessing` would start one by
running the caller's script again, and refuses to do so inside a pool's worker.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import Future
from typing import Any

import cloudpickle

from oom_milp.errors import InputError


class PlannerError(InputError):
    """A user's planner gave no usable answer."""


class NotAMemberError(PlannerError):
    """It returned a model that is not in the set."""


class WorkerProcess:
    def __init__(self, directory: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", f"{__package__}.worker", directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # so that whatever the function starts is stopped with it
        )
        self.stop = weakref.finalize(self, _kill, self._process)

    @property
    def alive(self) -> bool:
        return self.stop.alive and self._process.poll() is None

    def ask(self, question: Any, seconds: float) -> Any:
        """The worker's answer. If none comes in time, the worker is killed."""
        try:
            message = cloudpickle.dumps(question)
        except Exception as error:
            raise PlannerError(f"cannot be sent to another process ({error}); give it as module:function") from None
        reply: Future[tuple[str | None, Any]] = Future()
        threading.Thread(target=_exchange, args=(self._process, message, reply), daemon=True).start()
        try:
            failure, answer = reply.result(min(seconds, threading.TIMEOUT_MAX))
        except TimeoutError:
            self.stop()
            raise PlannerError(f"overran, and was stopped after {seconds:g} s") from None
        except Exception:
            self.stop()
            raise PlannerError(f"ended its process with status {self._process.returncode}") from None
        except BaseException:
            self.stop()
            raise
        if failure is not None:
            raise PlannerError(failure)
        return answer


def _exchange(process: Any, message: bytes, reply: Future[Any]) -> None:
    try:
        pickle.dump(message, process.stdin)
        process.stdin.flush()
        reply.set_result(pickle.load(process.stdout))
    except Exception as error:
        reply.set_exception(error)


def _kill(process: Any) -> None:
    with contextlib.suppress(OSError, AttributeError):  # the group is gone, or the system has no groups
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
    for pipe in (process.stdin, process.stdout):
        with contextlib.suppress(OSError):
            pipe.close()
