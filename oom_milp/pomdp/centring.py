"""Rewards less a constant for each step, which lowers the value of every policy by the same amount.

Tolerances are relative to values, so a large constant in the rewards would hide the differences between policies.
Neither the range nor the mean of the rewards can give that constant, because a huge penalty would set them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from oom_milp.pomdp.beliefs import move, observe
from oom_milp.pomdp.graph import NEVER, PolicyGraph
from oom_milp.pomdp.model import POMDP

FAR = 1e3  # rewards are off centre if they are this many times larger than the differences between them
ROUNDING = 2 * np.finfo(float).eps  # relative to a reward as it was given


def nearest_zero(table: np.ndarray) -> np.ndarray:
    """The smallest entry, by size, of each table[i]. Subtracting it at most doubles the size of any other."""
    rows = table.reshape(len(table), -1)
    return rows[np.arange(len(rows)), abs(rows).argmin(1)]


def search_centred(model: POMDP, search: Callable[[POMDP], PolicyGraph]) -> PolicyGraph:
    """The policy that `search` finds on centred rewards.

    The first centre is the reward nearest zero. That may be one that good policies avoid, such as a penalty on top
    of a large constant. If the policy's own rewards are far from it, the search is repeated around those.
    """
    tables = _tables(model)
    first = _less(model, [nearest_zero(table) for table in tables])
    policy = search(first)
    centres, coarse = _centres(first, policy)
    if not coarse:
        return policy
    # Subtract from the given rewards, as the first subtraction has rounded them.
    return search(_less(model, [nearest_zero(table) + centre for table, centre in zip(tables, centres, strict=True)]))


def centred_on(model: POMDP, policy: PolicyGraph) -> POMDP:
    """The model less any large constant in the rewards that `policy` earns."""
    model = _less(model, _centres(model, policy)[0])
    if model.reward.trajectory is None:
        return model
    return replace(model, reward=replace(model.reward, trajectory=model.reward.trajectory - policy.value(model)))


def _tables(model: POMDP) -> list[np.ndarray]:
    """The rewards [h, o, a] and [h, s, a]."""
    S, A, _, H = model.sizes
    return [model.reward.step, np.zeros((H, S, A)) if model.reward.state is None else model.reward.state]


def _less(model: POMDP, centres: list[np.ndarray]) -> POMDP:
    step, state = (
        _difference(table, centre[:, None, None]) for table, centre in zip(_tables(model), centres, strict=True)
    )
    return replace(model, reward=replace(model.reward, step=step, state=state))


def _difference(table: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """0 where the two differ only by rounding, which a relative tolerance would take for a real difference."""
    return np.where(abs(table - centre) <= ROUNDING * abs(centre), 0, table - centre)


def _centres(model: POMDP, policy: PolicyGraph) -> tuple[list[np.ndarray], bool]:
    """For each table and step, the policy's likeliest reward if its others are close to that, and else 0.

    Also whether any of these is far larger than a difference between rewards, which it may then have hidden.
    """
    H, centres, gaps = model.sizes.horizon, [], []
    for table, visits in zip(_tables(model), zip(*_visits(model, policy), strict=True), strict=True):
        rewards, chances = table.reshape(H, -1), np.reshape(visits, (H, -1))
        likeliest = rewards[np.arange(H), chances.argmax(1)]
        distances = abs(rewards - likeliest[:, None])
        centres.append(np.where(abs(likeliest) > FAR * (chances * distances).sum(1), likeliest, 0))
        gaps.append(distances.min(1, where=distances > 0, initial=np.inf))
    return centres, bool((np.abs(centres).max(0) > FAR * np.min(gaps, axis=0)).any())


def _visits(model: POMDP, policy: PolicyGraph) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each step, the chances [o, a] and [s, a] under `policy`."""
    S, A, _, H = model.sizes
    states, played = model.initial[None], np.zeros(1, int)
    for h, (actions, edges) in enumerate(zip(policy.actions, policy.edges, strict=True)):
        joint = observe(model, h, states, played)
        chosen = np.eye(A)[actions]  # [node, a]
        states, played = np.zeros((len(actions), S)), actions
        np.add.at(states, edges[edges != NEVER], joint[edges != NEVER])
        yield np.einsum("no,noa->oa", joint.sum(2), chosen[edges]), states.T @ chosen
        if h < H - 1:
            states = move(model, h, states, actions)
