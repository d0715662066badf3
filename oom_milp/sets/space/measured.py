"""What can be measured at many points of a class at once, within a time limit."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from oom_milp.pomdp import POMDP, Policy, optimal_value, policy_value
from oom_milp.sets.problem import Problem
from oom_milp.sets.statement.statement import Measures

BATCH_ENTRIES = 10**6  # in a batch's largest array: it bounds the memory, and the time between looks at the clock
TIE = 1e-12  # misfits that differ by less than this are equal


class OutOfTime(Exception):
    """The time limit has passed."""


class Clock:
    def __init__(self, time_limit: float = math.inf) -> None:
        self.time_limit, self._began = time_limit, time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def is_out(self) -> bool:
        return self.seconds > self.time_limit

    def check(self) -> None:
        if self.is_out():
            raise OutOfTime


class Space(ABC):
    """A point stands for a model: an index in a finite class, and a vector in a parametric one.

    Values leave out `shift`, a constant that every episode earns and that could swamp their differences.
    """

    def __init__(self, problem: Problem, clock: Clock | None = None) -> None:
        self.problem, self.statement, self.clock = problem, problem.statement, clock or Clock()
        self.reward, self.shift = problem.reward.centred
        S, A, O, H = problem.sizes
        tables = H * A * S * (S + O)
        # How many numbers it takes to measure one point, to value a policy there, and to find its best policy.
        self.cost, self.policy_cost = tables + self.statement.cost(S), tables + S * A * O**H
        self.tree_cost = min(self.policy_cost + (A * O) ** H, BATCH_ENTRIES // 16)

    @abstractmethod
    def model(self, points: Any) -> POMDP:
        """The model at a point, or the batch at several."""

    def centred(self, points: Any) -> POMDP:
        return replace(self.model(points), reward=self.reward)

    def in_batches(self, function: Callable[[np.ndarray], Any], points: np.ndarray, cost: int) -> list[Any]:
        size, parts = max(1, BATCH_ENTRIES // cost), []
        for first in range(0, len(points), size):
            if first:
                self.clock.check()
            parts.append(function(points[first : first + size]))
        return parts

    def measure(self, points: np.ndarray) -> Measures:
        parts = self.in_batches(lambda batch: self.statement.measure(self.model(batch)), points, self.cost)
        misfits, margins, owners = zip(*parts, strict=True)
        return Measures(np.concatenate(misfits), np.concatenate(margins), owners[0])

    def is_prior(self, measures: Measures) -> np.ndarray:
        """[column]: whether that inequality is known before any data."""
        return np.array([each.is_prior for each in self.statement.constraints], bool)[measures.owners]

    def optimal_values(self, points: np.ndarray) -> np.ndarray:
        return np.concatenate([[], *self.in_batches(lambda x: optimal_value(self.centred(x)), points, self.tree_cost)])

    def policy_values(self, points: np.ndarray, policy: Policy) -> np.ndarray:
        parts = self.in_batches(lambda batch: policy_value(self.centred(batch), policy), points, self.policy_cost)
        return np.concatenate([[], *parts])
