"""Planners that need no solver. All but `enumerate_class` are heuristics, and claim no bound.

Each takes either confidence set and either kind of class, gives the same plan for the same seed unless the time limit
cuts it short, and returns a member of the set or none. `greedy` alone may return a model outside it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from oom_milp.errors import InputError
from oom_milp.planners.heuristics.finite import FiniteSearch
from oom_milp.planners.heuristics.parametric import ParametricSearch
from oom_milp.planners.heuristics.search import OutOfTime, Point, Search
from oom_milp.planners.protocol import Plan, Request, Status
from oom_milp.pomdp import policy_value
from oom_milp.sets import FiniteClass, Problem

__all__ = ["alternate", "enumerate_class", "greedy", "grid", "multistart", "sample"]

DEFAULT = Request()
LEAST_GAIN = 1e-5  # of a step of local search, in units of the rewards' range
MOST_ALTERNATIONS = 20


def search_of(problem: Problem, request: Request) -> Search:
    if isinstance(problem.models, FiniteClass):
        return FiniteSearch(problem, request, problem.models)
    return ParametricSearch(problem, request, problem.models)


def greedy(problem: Problem, request: Request = DEFAULT) -> Plan:
    """The policy that is best for the plug-in estimate, averaged over ties. Its value is that in the first of them."""
    search = search_of(problem, request)
    point, policy = search.greedy()
    model, status = search.model(point), Status.TIME_LIMIT if search.seconds > request.time_limit else Status.HEURISTIC
    return Plan(status, float(policy_value(model, policy)), None, model, policy, search.seconds)


def sample(problem: Problem, request: Request = DEFAULT, members: int = 2000) -> Plan:
    """The best of some random members."""
    return _plan(problem, request, lambda search: search.sample(_positive("members", members)))


def grid(problem: Problem, request: Request = DEFAULT, points: int = 30_000) -> Plan:
    """The best member on a grid, which is refined round that member."""
    return _plan(problem, request, lambda search: search.grid(_positive("points", points)))


def alternate(problem: Problem, request: Request = DEFAULT) -> Plan:
    """Local search from the plug-in estimate: the best model for the policy, then the best policy for the model."""
    return _plan(problem, request, lambda search: _climb(search, search.fit()))


def multistart(problem: Problem, request: Request = DEFAULT, starts: int = 20) -> Plan:
    """The same local search, from the plug-in estimate, from the request's start and from random models."""

    def climb_all(search: Search) -> None:
        _climb(search, search.fit())
        if request.start is not None:
            _climb(search, search.locate(request.start))
        for point in search.starts(_positive("starts", starts)):
            _climb(search, point)

    return _plan(problem, request, climb_all)


def enumerate_class(problem: Problem, request: Request = DEFAULT) -> Plan:
    """The optimum of a finite class. Of members that tie, the first wins. Values are floats, so it is not certified."""
    if not isinstance(problem.models, FiniteClass):
        raise InputError("the planner 'enumerate' needs a finite class, and this class has parameters; try 'grid'")
    count = len(problem.models.candidates)
    plan = _plan(problem, request, lambda search: search.grid(count))
    if plan.status is Status.TIME_LIMIT:
        return replace(plan, upper_bound=float(problem.reward.extremes()[1]))
    return replace(plan, status=Status.EMPTY_SET if plan.model is None else Status.OPTIMAL, upper_bound=plan.value)


def _positive(name: str, count: int) -> int:
    if count < 1:
        raise InputError(f"{name} is {count}; it must be at least 1")
    return count


def _climb(search: Search, point: Point) -> None:
    value, least = search.offer(np.array([point])), LEAST_GAIN * search.problem.reward.step_range()
    value = value if search.confirms(point) else -np.inf
    for _ in range(MOST_ALTERNATIONS):
        search.check_time()
        if (point := search.model_step(point)) is None:
            return
        before, value = value, search.offer(np.array([point]))
        if value <= before + least:
            return


def _plan(problem: Problem, request: Request, method: Callable[[Search], None]) -> Plan:
    search, status = search_of(problem, request), Status.HEURISTIC
    try:
        method(search)
    except OutOfTime:
        status = Status.TIME_LIMIT
    if search.best is None:
        return Plan(status, None, None, None, None, search.seconds)
    return Plan(status, search.best_value, None, search.model(search.best), search.policy(search.best), search.seconds)
