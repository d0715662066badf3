"""What the heuristics need from a class of models, and the best member that one has found so far.

A point stands for a model: an index in a finite class, and a vector in a parametric one.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from oom_milp.planners.protocol import Request
from oom_milp.pomdp import POMDP, Policy
from oom_milp.sets import Problem

Point = Any
BATCH_ENTRIES = 10**6  # in a batch's largest array: it bounds the memory, and the time between looks at the clock
TIE = 1e-12  # misfits that differ by less than this are equal


class OutOfTime(Exception):
    """The time limit has passed."""


class Search(ABC):
    def __init__(self, problem: Problem, request: Request) -> None:
        self.problem, self.request = problem, request
        self.began = time.perf_counter()
        self.rng = np.random.default_rng(request.seed)
        self.best: Point | None = None
        self.best_value = -np.inf

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.began

    def check_time(self) -> None:
        if self.seconds > self.request.time_limit:
            raise OutOfTime

    def in_batches(self, measure: Callable[[np.ndarray], np.ndarray], points: np.ndarray, cost: int) -> np.ndarray:
        """`measure(points)`, where one point takes arrays of `cost` entries."""
        size, parts = max(1, BATCH_ENTRIES // cost), []
        for first in range(0, len(points), size):
            if first:
                self.check_time()
            parts.append(measure(points[first : first + size]))
        return np.concatenate(parts) if parts else np.zeros(0)

    @property
    def policy_cost(self) -> int:
        S, A, O, H = self.problem.sizes
        return S * A * (O**H + H * (S + O))

    @property
    def tree_cost(self) -> int:
        _, A, O, H = self.problem.sizes
        return min(self.policy_cost + (A * O) ** H, BATCH_ENTRIES // 16)

    def offer(self, members: np.ndarray) -> float:
        """Keep the best of these members, if it is the best so far. Returns its optimal value, or -inf."""
        values = self.optimal_values(members)
        for index in np.argsort(-values, kind="stable"):
            if values[index] <= self.best_value:
                return float(values[index])
            if self.confirms(members[index]):
                self.best, self.best_value = members[index], float(values[index])
                return self.best_value
        return -np.inf

    @abstractmethod
    def model(self, point: Point) -> POMDP: ...

    @abstractmethod
    def locate(self, model: POMDP) -> Point: ...

    @abstractmethod
    def confirms(self, point: Point) -> bool:
        """The last word on whether a point is a member."""

    @abstractmethod
    def optimal_values(self, points: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def policy(self, point: Point) -> Policy:
        """A policy that is optimal at the point."""

    @abstractmethod
    def fit(self) -> Point:
        """The plug-in estimate, which need not be a member. Out of time, it is the best fit so far."""

    @abstractmethod
    def greedy(self) -> tuple[Point, Policy]:
        """The plug-in estimate, and the policy that is best on average over the estimates that tie with it."""

    @abstractmethod
    def starts(self, count: int) -> np.ndarray:
        """Random points from which to search."""

    @abstractmethod
    def model_step(self, point: Point) -> Point | None:
        """The member, as far as a search from `point` can tell, in which that point's optimal policy earns most."""

    @abstractmethod
    def sample(self, count: int) -> None:
        """Offer this many random members."""

    @abstractmethod
    def grid(self, count: int) -> None:
        """Offer the members of an even grid of at most this many points."""
