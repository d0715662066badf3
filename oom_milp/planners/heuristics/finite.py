"""Search over a finite class.

An experiment may plan after every episode. So what the data cannot change is worked out once for each class, when it
is first needed: the operators, and the optimal values and policies. The class keeps each episode's probabilities.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from oom_milp.planners.heuristics.search import TIE, Search
from oom_milp.planners.heuristics.stack import Stack
from oom_milp.planners.heuristics.tree import mixture_policy, optimal_values, policy_values
from oom_milp.planners.protocol import Request
from oom_milp.pomdp import POMDP, Names, Policy, Reward, optimal_policy
from oom_milp.sets import FiniteClass, MomentSet, Problem
from oom_milp.sets.classes import flat

DOUBT = 1e-9  # a margin this small is settled in exact arithmetic
ACTIONS_KEPT = 10**7  # in all the policies that are remembered


class _Solutions(NamedTuple):
    reward: Reward
    values: np.ndarray  # NaN until needed
    policy: Callable[[tuple[int, ...]], Policy]  # for the uniform mixture of these candidates


class _Memory:
    """What is known of one class, whatever the data."""

    def __init__(self, models: FiniteClass) -> None:
        self.stack = Stack.of(models.sizes, np.array([flat(candidate) for candidate in models.candidates]))
        self._solutions: _Solutions | None = None

    def solutions(self, reward: Reward) -> _Solutions:
        """Those of the latest reward alone are kept."""
        stack = self.stack

        def policy(tied: tuple[int, ...]) -> Policy:
            if len(tied) == 1:
                return optimal_policy(stack.model(tied[0], reward, Names()))
            return mixture_policy(stack[np.array(tied)], reward)

        if self._solutions is None or self._solutions.reward is not reward:
            kept = min(ACTIONS_KEPT // stack.sizes.observations**stack.sizes.horizon, 4 * len(stack))
            self._solutions = _Solutions(reward, np.full(len(stack), np.nan), lru_cache(kept)(policy))
        return self._solutions


_MEMORIES: WeakKeyDictionary[FiniteClass, _Memory] = WeakKeyDictionary()


class FiniteSearch(Search):
    def __init__(self, problem: Problem, request: Request, models: FiniteClass) -> None:
        super().__init__(problem, request)
        if models not in _MEMORIES:
            _MEMORIES[models] = _Memory(models)
        self.models, memory, data = models, _MEMORIES[models], problem.confidence
        self.stack, self.solutions = memory.stack, memory.solutions(problem.reward)
        if isinstance(data, MomentSet):
            self.misfits, margins = self.stack.against_moments(data)
            self.margins, self.doubt = margins.min(1), DOUBT
            conditioned = margins[:, : problem.sizes.horizon].min(1) >= -DOUBT
            self.misfits[~conditioned & conditioned.any()] = np.inf
        else:
            logs = models.log_likelihoods(data.observations, data.actions, data.counts)
            self.misfits, self.margins = -logs / max(data.episodes, 1), logs - data.threshold
            self.doubt = DOUBT * (1 + abs(data.threshold))

    @cached_property
    def members(self) -> np.ndarray:
        """The candidates that are not plainly outside the set."""
        return np.flatnonzero(self.margins >= -self.doubt)

    def model(self, point: int) -> POMDP:
        return self.stack.model(point, self.problem.reward, self.problem.names)

    def locate(self, model: POMDP) -> int:
        return self.models.locate(model)

    def confirms(self, point: int) -> bool:
        return self.margins[point] > self.doubt or self.problem.confidence.contains_exactly(self.model(point).exact())

    def optimal_values(self, points: np.ndarray) -> np.ndarray:
        reward, values, _ = self.solutions

        def solve(batch: np.ndarray) -> np.ndarray:
            values[batch] = optimal_values(self.stack[batch], reward)
            return batch

        self.in_batches(solve, points[np.isnan(values[points])], self.tree_cost)
        return values[points]

    def policy(self, point: int) -> Policy:
        return self.solutions.policy((int(point),))

    def _tied(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self.misfits <= self.misfits.min() + TIE).tolist())

    def fit(self) -> int:
        return self._tied()[0]

    def greedy(self) -> tuple[int, Policy]:
        return self.fit(), self.solutions.policy(self._tied())

    def starts(self, count: int) -> np.ndarray:
        return self.rng.permutation(self.members)[:count]

    def model_step(self, point: int) -> int | None:
        policy, reward = self.policy(point), self.problem.reward
        values = self.in_batches(lambda n: policy_values(self.stack[n], reward, policy), self.members, self.policy_cost)
        return next(filter(self.confirms, self.members[np.argsort(-values, kind="stable")]), None)

    def sample(self, count: int) -> None:
        self.offer(self.starts(count))

    def grid(self, count: int) -> None:
        stride = -(-len(self.stack) // count)
        self.offer(self.members[self.members % stride == 0])
