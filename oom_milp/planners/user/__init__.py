"""A user's function as a planner.

The function takes `(problem)` or `(problem, request)`, and returns a model, `(model, policy)` or a `Plan`. A model is
a `POMDP` or a dict of its tables. A policy is a `Policy` or a function of the observations so far; without one, the
model's optimal policy is played. Only the tables and the actions are kept: the value is worked out afresh under the
problem's reward, and any bound or status is dropped.

The function runs in a process of its own, on a copy of the problem. So it can be stopped when it overruns, and it can
neither change its caller's data, nor end its caller, nor write to its caller's standard output.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from oom_milp.errors import InputError
from oom_milp.planners.protocol import Plan, Request, Status
from oom_milp.planners.user.process import NotAMemberError, PlannerError, WorkerProcess
from oom_milp.pomdp import POMDP, Policy, checks, optimal_policy, policy_value
from oom_milp.sets import Problem

__all__ = ["PlannerError", "UserPlanner"]

GRACE_SECONDS = 1.0  # past the time limit, for a planner that keeps to it to hand in its answer
LOADING_SECONDS = 60.0


class UserPlanner:
    """One process serves every call until the function overruns or kills it; the next call then starts another."""

    def __init__(self, function: str | Callable[..., Any]) -> None:
        self.function, self.directory = function, os.getcwd()
        self.name = function if isinstance(function, str) else getattr(function, "__name__", type(function).__name__)
        self._process: WorkerProcess | None = None
        try:
            self._running()
        except PlannerError as error:
            raise InputError(f"planner {self.name} cannot be loaded: it {error}") from None

    def _running(self) -> WorkerProcess:
        if self._process is None or not self._process.alive:
            self._process = WorkerProcess(self.directory)
            try:
                self._process.ask(self.function, LOADING_SECONDS)
            except PlannerError:
                self.close()
                raise
        return self._process

    def answer(self, problem: Problem, request: Request) -> Plan:
        """What the function returns, whether or not it is a member. Raises PlannerError if there is no such answer."""
        process, began = self._running(), time.perf_counter()
        question = (problem, replace(request, gap=request.gap_for(problem, None), certificate=None, on_progress=None))
        tables, actions = process.ask(question, request.time_limit + GRACE_SECONDS)
        seconds = time.perf_counter() - began
        if tables is None:
            return Plan(Status.HEURISTIC, None, None, None, None, seconds)
        try:
            model = _checked_model(problem, tables)
            policy = optimal_policy(model) if actions is None else Policy(actions).checked(problem.sizes)
        except InputError as error:
            raise PlannerError(f"returned a bad answer: {error}") from None
        return Plan(Status.HEURISTIC, float(policy_value(model, policy)), None, model, policy, seconds)

    def __call__(self, problem: Problem, request: Request = Request()) -> Plan:  # noqa: B008 (it is frozen)
        """A plan whose model, if it has one, is a member of the set."""
        try:
            plan = self.answer(problem, request)
            if plan.model is not None and (fault := problem.fault(plan.model)):
                raise NotAMemberError(f"returned a model that is {fault}")
        except PlannerError as error:
            raise type(error)(f"planner {self.name} {error}") from None
        return plan

    def close(self) -> None:
        """End the process. That also happens when the planner is no longer referred to."""
        if self._process is not None:
            self._process.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_process": None}

    def __repr__(self) -> str:
        return f"UserPlanner({self.name})"


def _checked_model(problem: Problem, tables: tuple[np.ndarray, ...]) -> POMDP:
    S, A, O, H = problem.sizes
    layouts: dict[str, dict[str, tuple[int, ...]]] = {
        "initial": {"[s]": (S,)},
        "transition": {"[h][a][s][s']": (H - 1, A, S, S)},
        "emission": {"[h][previous a][s][o]": (H, A, S, O)},
    }
    initial, transition, emission = (
        checks.stochastic(name, checks.shaped(name, checks.numbers(name, table), layout))
        for (name, layout), table in zip(layouts.items(), tables, strict=True)
    )
    return POMDP(initial, transition, emission, problem.reward, problem.names)
