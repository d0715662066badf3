"""How long a round lasts: until the visits to some state may have doubled."""

from __future__ import annotations

from collections import Counter

import numpy as np

from oom_milp.pomdp import Policy


class Schedule:
    """It counts the iterations that were played with each policy, as far as its first `steps` steps go.

    A *branch* is a sequence of observations with the actions that a policy takes along it. A state's visits are a sum
    over branches, so they at most double if no branch's iterations do. Counting `by_branch` spares a policy that only
    recombines known branches from starting again with short rounds.
    """

    def __init__(self, steps: int, by_branch: bool) -> None:
        self.steps, self.by_branch, self.played = steps, by_branch, Counter[Policy]()

    def add(self, policy: Policy, iterations: int) -> None:
        self.played[self._beginning(policy)] += iterations

    def length(self, policy: Policy) -> int:
        own = self._beginning(policy)
        if not self.by_branch:
            return max(self.played[own], 1)
        return max(int(np.min(sum(count * _agreement(own, other) for other, count in self.played.items()))), 1)

    def _beginning(self, policy: Policy) -> Policy:
        return Policy(policy.actions[: self.steps])


def _agreement(one: Policy, other: Policy) -> np.ndarray:
    """For each sequence of observations, whether both play the same actions all along it."""
    agree = np.array(True)
    for own, others in zip(one.actions, other.actions, strict=True):
        agree = agree[..., None] & (own == others)
    return agree
