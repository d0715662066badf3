"""What the heuristics need from a class of models, and the best member that one has found so far."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from oom_milp.planners.protocol import Request
from oom_milp.pomdp import POMDP, Policy, optimal_policy
from oom_milp.sets.space import Space

Point = Any


class Heuristic(ABC):
    def __init__(self, space: Space, request: Request) -> None:
        self.space, self.request, self.rng = space, request, np.random.default_rng(request.seed)
        self.best: Point | None = None
        self.best_value = -np.inf

    def offer(self, members: np.ndarray) -> float:
        """Keep the best of these members, if it is the best so far. Returns its optimal value, or -inf."""
        values = self.space.optimal_values(members)
        for index in np.argsort(-values, kind="stable"):
            if values[index] <= self.best_value:
                return float(values[index])
            if self.confirms(members[index]):
                self.best, self.best_value = members[index], float(values[index])
                return self.best_value
        return -np.inf

    def policy(self, point: Point) -> Policy:
        """A policy that is optimal at the point."""
        return optimal_policy(self.space.centred(point))

    @abstractmethod
    def locate(self, model: POMDP) -> Point: ...

    @abstractmethod
    def confirms(self, point: Point) -> bool:
        """The last word on whether a point is a member."""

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
