"""Values and probabilities by forward and backward induction: exact for a rational model, else in floats."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp.model import POMDP
from oom_milp.pomdp.policy import Policy

MOST_BELIEF_ENTRIES = 3 * 10**7
MERGE_ABOVE = 32  # fewer beliefs than this are quicker to expand than to compare


def _observe(model: POMDP, h: int, states: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """joint[n, o, s] from states[n, s] and the previous actions [n]."""
    return (states[:, :, None] * model.emission[h, previous]).swapaxes(1, 2)


def _move(model: POMDP, h: int, joint: np.ndarray, actions: np.ndarray) -> np.ndarray:
    return (joint[:, None, :] @ model.transition[h, actions])[:, 0]


def policy_value(model: POMDP, policy: Policy) -> Any:
    """The expected total reward of `policy`."""
    _, A, O, H = model.sizes
    reward, total = model.reward, 0
    states = model.initial[None]
    seen = path = actions = np.zeros(1, int)  # flat indices of the observations, and of the whole trajectory
    for h in range(H):
        joint = _observe(model, h, states, actions)
        rows, observations = np.nonzero(joint.sum(2))
        joint, seen = joint[rows, observations], seen[rows] * O + observations
        actions = policy.actions[h].ravel()[seen]
        total += joint.sum(1) @ reward.step[h, observations, actions]
        if reward.state is not None:
            total += (joint * reward.state[h].T[actions]).sum()
        if reward.trajectory is not None:
            path = (path[rows] * O + observations) * A + actions
        if h < H - 1:
            states = _move(model, h, joint, actions)
    return total if reward.trajectory is None else total + joint.sum(1) @ reward.trajectory.ravel()[path]


def trajectory_probabilities(model: POMDP, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """P(observations[n] | actions[n]) for n trajectories of equal length; the last action may be left off."""
    joint = model.initial * model.emission[0, 0].T[observations[:, 0]]
    for h in range(1, observations.shape[1]):
        played = actions[:, h - 1]
        joint = _move(model, h - 1, joint, played) * model.emission[h, played, :, observations[:, h]]
    return joint.sum(1)


class _Layer(NamedTuple):
    """The distinct beliefs before one step's observation."""

    chance: np.ndarray  # [n, o]
    earned: np.ndarray  # [n, o, a], weighted by chance
    successor: np.ndarray  # [n, o, a], a belief of the next layer


def _layers(model: POMDP) -> list[_Layer]:
    S, A, O, H = model.sizes
    reward, layers = model.reward, []
    beliefs, previous, path = model.initial[None], np.zeros(1, int), np.zeros(1, int)
    for h in range(H):
        if len(beliefs) * O * A * S > MOST_BELIEF_ENTRIES:
            raise InputError(f"horizon {H} makes too large a history tree: {len(beliefs):,} beliefs at step {h + 1}")
        joint = _observe(model, h, beliefs, previous)
        chance = joint.sum(2)
        earned = chance[:, :, None] * reward.step[h]
        if reward.state is not None:
            earned = earned + joint @ reward.state[h]
        successor = np.zeros(earned.shape, int)
        if h < H - 1:
            rows, observations = np.nonzero(chance)
            posterior = joint[rows, observations] / chance[rows, observations, None]
            beliefs = (posterior @ model.transition[h]).swapaxes(0, 1).reshape(-1, S)
            previous, index = np.tile(np.arange(A), len(rows)), np.arange(len(beliefs))
            if reward.trajectory is not None:
                path = (path[rows] * O + observations).repeat(A) * A + previous
            elif len(beliefs) > MERGE_ABOVE:
                beliefs, previous, index = _merge(beliefs, previous * model.emission_depends_on_action)
            successor[rows, observations] = index.reshape(-1, A)
        elif reward.trajectory is not None:
            earned = earned + chance[:, :, None] * reward.trajectory.reshape(-1, O, A)[path]
        layers.append(_Layer(chance, earned, successor))
    return layers


def _merge(beliefs: np.ndarray, previous: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    places: dict[tuple[Any, ...], int] = {}
    rows = zip(previous.tolist(), *beliefs.T.tolist(), strict=True)
    index = np.array([places.setdefault(row, len(places)) for row in rows])
    first = np.unique(index, return_index=True)[1]
    return beliefs[first], previous[first], index


def _action_values(layers: list[_Layer]) -> list[np.ndarray]:
    values = [layers[-1].earned]
    for chance, earned, successor in layers[-2::-1]:
        values.append(earned + chance[:, :, None] * values[-1].max(2).sum(1)[successor])
    return values[::-1]


def optimal_value(model: POMDP) -> Any:
    """The most that any policy earns."""
    return _action_values(_layers(model))[0].max(2).sum()


def optimal_policy(model: POMDP) -> Policy:
    """A policy that earns `optimal_value`. Ties, and histories that cannot occur, go to the lowest action."""
    model.sizes.require_policy_tree()
    layers, steps = _layers(model), []
    observations = np.arange(model.sizes.observations)
    nodes, possible = np.zeros((), int), np.ones((), bool)
    for layer, values in zip(layers, _action_values(layers), strict=True):
        possible = possible[..., None] & (layer.chance != 0)[nodes]
        steps.append(values.argmax(2)[nodes] * possible)
        nodes = layer.successor[nodes[..., None], observations, steps[-1]]
    return Policy(tuple(steps))
