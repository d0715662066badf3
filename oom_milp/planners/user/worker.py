"""The process in which a user's function runs.

The first message is the function or its address, and each later one is a problem and a request. Each reply is a
failure or None, and then an answer of plain arrays.
"""

from __future__ import annotations

import contextlib
import importlib
import inspect
import os
import pickle
import pkgutil
import queue
import random
import reprlib
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from oom_milp.errors import InputError
from oom_milp.planners.protocol import Plan, Request
from oom_milp.planners.user.process import PlannerError
from oom_milp.pomdp import POMDP, Policy
from oom_milp.sets import Problem

LONGEST_MESSAGE = 300
TABLES = ("initial", "transition", "emission", "action_emission")


def load(spec: Any, directory: str) -> Callable[[Problem, Request], Any]:
    function = spec
    if isinstance(spec, str):
        place, _, name = spec.rpartition(":")
        if place.endswith(".py"):
            path = Path(directory, place)
            if not path.is_file():
                raise PlannerError(f"names the file {place}, which does not exist")
            sys.path.insert(0, str(path.parent))
            function = getattr(importlib.import_module(path.stem), name)
        else:
            function = pkgutil.resolve_name(spec)
    if not callable(function):
        raise PlannerError(f"is {reprlib.repr(function)}, not a function")
    signature = inspect.signature(function)
    second = [*signature.parameters.values()][1:2]
    # In `mine(problem, tries=100)` the second parameter is not the request.
    wants_request = any(
        p.name == "request" or (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD) for p in second
    )
    try:
        signature.bind(*[None] * (1 + wants_request))
    except TypeError:
        raise PlannerError(f"takes {signature}, where (problem) or (problem, request) is needed") from None
    return function if wants_request else lambda problem, _: function(problem)


def call(function: Callable[[Problem, Request], Any], problem: Problem, request: Request) -> tuple[Any, Any]:
    """The tables and the actions of the function's answer; either may be None."""
    sizes = problem.sizes
    random.seed(request.seed)
    np.random.seed(request.seed % 2**32)
    match answer := function(problem, request):
        case Plan(model=None):
            return None, None
        case Plan(model=model, policy=policy) | (model, policy):
            pass
        case _:
            model, policy = answer, None
    if not isinstance(model, POMDP | Mapping) or not (policy is None or callable(policy)):
        raise PlannerError(f"returned {reprlib.repr(answer)}, not a model, a (model, policy) pair or a Plan")
    try:
        if isinstance(model, Mapping):
            given = {name: model.get(name) for name in TABLES}
            reward = np.zeros(sizes.observations)
            model = POMDP.of(horizon=sizes.horizon, actions=sizes.actions, reward=reward, **given)
        if policy is not None and not isinstance(policy, Policy):
            policy = Policy.of(sizes, policy)
    except (InputError, KeyError) as error:
        raise PlannerError(f"returned a bad answer: {error}") from None
    tables = tuple(np.array(table, float) for table in (model.initial, model.transition, model.emission))
    return tables, None if policy is None else tuple(np.array(np.asarray(step).tolist()) for step in policy.actions)


def describe(error: BaseException) -> str:
    if isinstance(error, PlannerError):
        return str(error)
    ours = (str(Path(__file__).parents[2]), sys.prefix, sys.base_prefix, "<frozen")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"raised {type(error).__name__}{place}: {error}"[:LONGEST_MESSAGE].removesuffix(": ")


def listen(questions: IO[bytes], waiting: queue.SimpleQueue[bytes]) -> None:
    """Pass messages on. When the caller is gone, end this process and all that it started, even in mid-call."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            waiting.put(pickle.load(questions))
    with contextlib.suppress(OSError, AttributeError):
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)


def serve(directory: str) -> None:
    questions, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path.insert(0, directory)
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=listen, args=(questions, waiting), daemon=True).start()
    function = None
    while True:
        message, failure, answer = waiting.get(), None, None
        try:
            if function is None:
                function = load(pickle.loads(message), directory)
            else:
                answer = call(function, *pickle.loads(message))
        except BaseException as error:
            failure = describe(error)
        pickle.dump((failure, answer), replies)
        replies.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
