"""The heuristics over a finite class."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from oom_milp.planners.heuristics.heuristic import Heuristic
from oom_milp.pomdp import POMDP, Policy, Reward, optimal_policy
from oom_milp.sets import FiniteClass
from oom_milp.sets.space import CandidateSpace


@lru_cache(maxsize=32)
def _policy_for(models: FiniteClass, reward: Reward, tied: tuple[int, ...]) -> Policy:
    """The best for the uniform mixture of some candidates. A run asks for the same one in round after round."""
    return optimal_policy(models.batch(reward).pick(list(tied)))


class FiniteHeuristic(Heuristic):
    space: CandidateSpace

    def locate(self, model: POMDP) -> int:
        return self.space.models.locate(model)

    def confirms(self, point: int) -> bool:
        return point in self.space.members and self.space.is_member(point)

    def policy(self, point: int) -> Policy:
        return _policy_for(self.space.models, self.space.reward, (int(point),))

    def fit(self) -> int:
        return int(self.space.best_fits()[0])

    def greedy(self) -> tuple[int, Policy]:
        tied = self.space.best_fits().tolist()
        return tied[0], _policy_for(self.space.models, self.space.reward, tuple(tied))

    def starts(self, count: int) -> np.ndarray:
        return self.rng.permutation(self.space.members)[:count]

    def model_step(self, point: int) -> int | None:
        members = self.space.members
        values = self.space.policy_values(members, self.policy(point))
        return next(filter(self.confirms, members[np.argsort(-values, kind="stable")]), None)

    def sample(self, count: int) -> None:
        self.offer(self.starts(count))

    def grid(self, count: int) -> None:
        stride = -(-len(self.space.points) // count)
        self.offer(self.space.members[self.space.members % stride == 0])
