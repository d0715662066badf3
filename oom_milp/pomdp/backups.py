"""Dynamic programming over alpha-vectors: the exact backup, and two cheap ones that bound it from either side.

A plan is an action now and, for each next observation, a plan of the next step. Its value is linear in the belief.
Trajectory rewards have no place here.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from oom_milp.pomdp.centring import nearest_zero
from oom_milp.pomdp.deadline import Deadline
from oom_milp.pomdp.envelope import BATCH_ENTRIES, Work, envelope
from oom_milp.pomdp.model import POMDP

MOST_VECTOR_ENTRIES = 10**7


class Plans(NamedTuple):
    """Some plans of one step, chosen between once its observation is known."""

    values: np.ndarray  # [k, s]: all that is still to be earned, but for the reward on that observation
    actions: np.ndarray  # [k]
    after: np.ndarray  # [k, o], a plan of the next step

    def worth(self, model: POMDP, h: int, joint: np.ndarray) -> np.ndarray:
        """[n, o, k] from joint[n, o, s]."""
        return joint @ self.values.T + joint.sum(2)[:, :, None] * model.reward.step[h][:, self.actions]


class Outlook:
    """What each action at step h leads to, given the plans of step h + 1; None after the last step."""

    def __init__(self, model: POMDP, h: int, later: Plans | None) -> None:
        S, A, O, _ = model.sizes
        self.model, self.h = model, h
        self.now = np.zeros((A, S)) if model.reward.state is None else model.reward.state[h].T
        self.ahead = np.zeros((A, O, 1, S))  # [a, next o, k, s]: the part of plan k's value that comes with that o
        if later is not None:
            values = later.values + model.reward.step[h + 1][:, later.actions, None]
            seen = model.emission[h + 1].swapaxes(1, 2)[:, :, None] * values
            self.ahead = (seen.reshape(A, -1, S) @ model.transition[h].swapaxes(1, 2)).reshape(seen.shape)

    def plans(self, actions: np.ndarray, after: np.ndarray) -> Plans:
        parts = self.ahead[actions[:, None], np.arange(after.shape[1]), after]
        return Plans(self.now[actions] + parts.sum(1), actions, after)

    def best_after(self, beliefs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """[n, o]: the best plans to go on with, after actions[n] at beliefs[n, s]."""
        after = np.zeros((len(beliefs), self.ahead.shape[1]), int)
        for action, tables in enumerate(self.ahead):
            rows = np.flatnonzero(actions == action)
            for part in np.array_split(rows, 1 + len(rows) * tables[..., 0].size // BATCH_ENTRIES):
                after[part] = (beliefs[part] @ tables.swapaxes(1, 2)).argmax(2).T
        return after

    def action_values(self, beliefs: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """[n, a] at beliefs[n, s], which follow observations[n] and need not sum to 1."""
        A, O, K, S = self.ahead.shape
        future = (self.ahead.reshape(-1, S) @ beliefs.T).reshape(A, O, K, -1).max(2).sum(1).T
        return future + beliefs @ self.now.T + beliefs.sum(1)[:, None] * self.model.reward.step[self.h, observations]

    def lower(self, beliefs: np.ndarray, observations: np.ndarray) -> Plans:
        """The plans that are best at these beliefs: real plans, so a lower bound everywhere."""
        actions = self.action_values(beliefs, observations).argmax(1)
        rows = np.unique(np.column_stack([actions, self.best_after(beliefs, actions)]), axis=0)
        return self.plans(rows[:, 0], rows[:, 1:])

    def upper(self) -> Plans:
        """The fast informed bound, one vector an action: each state is revealed one step late."""
        A, O = self.ahead.shape[:2]
        return Plans(self.now + self.ahead.max(2).sum(1), np.arange(A), np.zeros((A, O), int))

    def exact(self, possible: np.ndarray) -> Generator[Work, None, Plans]:
        """Plans among which one is best at any belief on the `possible` states, by incremental pruning.

        It yields the work done as it goes, and infinity if the vectors outgrow their room.
        """
        afters = []
        for tables in self.ahead[..., possible]:
            sums, after = np.zeros((1, tables.shape[2])), np.zeros((1, 0), int)
            for table in tables:
                options = yield from envelope(table)
                if sums.size * len(options) > MOST_VECTOR_ENTRIES:
                    yield math.inf
                pairs = (sums[:, None] + table[options]).reshape(-1, sums.shape[1])
                kept = np.arange(len(pairs)) if 1 in (len(sums), len(options)) else (yield from envelope(pairs))
                sums, after = pairs[kept], np.column_stack([after[kept // len(options)], options[kept % len(options)]])
            afters.append(after)
        plans = self.plans(np.arange(len(afters)).repeat(list(map(len, afters))), np.concatenate(afters))
        # Observations whose rewards favour the same actions can share one envelope.
        step = self.model.reward.step[self.h]
        bonuses = np.unique(step - nearest_zero(step)[:, None], axis=0)
        useful = np.zeros(len(plans.actions), bool)
        for bonus in bonuses:
            useful[(yield from envelope(plans.values[:, possible] + bonus[plans.actions, None]))] = True
        yield math.inf if useful.sum() * self.ahead[:, :, 0].size > 3 * MOST_VECTOR_ENTRIES else 3e-4
        return Plans(*(part[useful] for part in plans))


def upper_bounds(model: POMDP, first: int, stop: int, later: Plans | None, deadline: Deadline) -> dict[int, Plans]:
    """The fast informed bound at steps `first` to `stop` - 1, given the plans of step `stop`."""
    bounds = {}
    for h in reversed(range(first, stop)):
        deadline.require()
        bounds[h] = later = Outlook(model, h, later).upper()
    return bounds
