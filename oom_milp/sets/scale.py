"""The rewards' scale: the unit of every default gap, so that results follow the user's own units.

It is the range of one step's reward under good play: from what the best action guarantees, to the most that can be
earned. An action that is barred by a penalty is never the best, and so does not count. An outcome that the class makes
rare counts only as much as its chance.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from oom_milp.pomdp import Reward
from oom_milp.sets.classes import ModelClass

PENALTY = 1000  # a loss of this many times the least one is a penalty


class RewardScale(NamedTuple):
    step: float  # the widest range of a step under good play
    least_loss: float  # of a step, from its best reward to its next best
    ceiling: float  # the sum of the steps' best rewards

    @staticmethod
    @lru_cache(maxsize=8)
    def of(models: ModelClass, reward: Reward) -> RewardScale:
        steps = [_scale_of(*outcomes) for outcomes in _steps(models, reward)]
        if reward.trajectory is not None:
            steps.append(_trajectory_scale(reward.trajectory))
        ranges, losses, tops = zip(*steps, strict=True)
        return RewardScale(max(ranges), max(losses), sum(tops))

    def at(self, value: float | None) -> float:
        """The scale of a problem whose optimum is about `value`; with None, one that no penalty enters.

        A state may be penalised whatever is done there. Whether good play stays out of it shows only in the value.
        """
        if self.step <= PENALTY * self.least_loss:
            return self.step
        return min(self.step, max(self.least_loss, 0 if value is None else self.ceiling - float(value)))


def _steps(models: ModelClass, reward: Reward) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each step: the most chance[o, s] of any model and policy, and the least and most rewards [o, s, a]."""
    (S, _, _, H), (states, transition, emission), steps = models.sizes, models.largest_entries, []
    for h in range(H):
        low = high = reward.step[h][:, None] + (np.zeros((S, 1)) if reward.state is None else reward.state[h])
        if reward.transition is not None and h < H - 1:
            possible = transition[h][..., None] * emission[h + 1][:, None] > 0
            low = low + np.where(possible, reward.transition[h], np.inf).min((2, 3)).T
            high = high + np.where(possible, reward.transition[h], -np.inf).max((2, 3)).T
        steps.append((states * emission[h].max(0).T, low, high))
        if h < H - 1:
            states = np.minimum(states @ transition[h].max(0), 1)
    return steps


def _scale_of(chance: np.ndarray, low: np.ndarray, high: np.ndarray) -> RewardScale:
    possible = chance > 0
    guaranteed = np.where(possible[:, :, None], low, np.inf).min(1).max(1)  # [o]
    order = np.argsort(-chance[possible], kind="stable")
    best, worst = high.max(2)[possible][order], guaranteed[np.nonzero(possible)[0]][order]
    # The range among the outcomes of at least some chance, times that chance.
    ranges = (np.maximum.accumulate(best) - np.minimum.accumulate(worst)) * chance[possible][order]
    return RewardScale(float(ranges.max()), _least_loss(np.append(low[possible], high[possible])), float(best.max()))


def _trajectory_scale(table: np.ndarray) -> RewardScale:
    guaranteed = table
    while guaranteed.ndim:
        guaranteed = guaranteed.max(-1).min(-1)
    return RewardScale(float(table.max() - guaranteed), _least_loss(table), float(table.max()))


def _least_loss(rewards: np.ndarray) -> float:
    losses = rewards.max() - rewards
    real = losses[losses > 1e-14 * abs(rewards.max())]  # and not just 0.3 against 0.1 + 0.2
    return float(real.min()) if real.size else 0.0
