"""Values and probabilities by forward and backward induction: exact for a rational model, else in floats."""

from __future__ import annotations

from typing import Any

import numpy as np

from oom_milp.pomdp.beliefs import action_values, all_layers, move, observe
from oom_milp.pomdp.model import POMDP
from oom_milp.pomdp.policy import Policy


def policy_value(model: POMDP, policy: Policy) -> Any:
    """The expected total reward of `policy`."""
    _, A, O, H = model.sizes
    reward, total = model.reward, 0
    states = model.initial[None]
    seen = path = actions = np.zeros(1, int)  # flat indices of the observations, and of the whole trajectory
    for h in range(H):
        joint = observe(model, h, states, actions)
        rows, observations = np.nonzero(joint.sum(2))
        joint, seen = joint[rows, observations], seen[rows] * O + observations
        actions = policy.actions[h].ravel()[seen]
        total += joint.sum(1) @ reward.step[h, observations, actions]
        if reward.state is not None:
            total += (joint * reward.state[h].T[actions]).sum()
        if reward.trajectory is not None:
            path = (path[rows] * O + observations) * A + actions
        if h < H - 1:
            states = move(model, h, joint, actions)
    return total if reward.trajectory is None else total + joint.sum(1) @ reward.trajectory.ravel()[path]


def trajectory_probabilities(model: POMDP, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """P(observations[n] | actions[n]) for n trajectories of equal length; the last action may be left off."""
    joint = model.initial * model.emission[0, 0].T[observations[:, 0]]
    for h in range(1, observations.shape[1]):
        played = actions[:, h - 1]
        joint = move(model, h - 1, joint, played) * model.emission[h, played, :, observations[:, h]]
    return joint.sum(1)


def optimal_value(model: POMDP) -> Any:
    """The most that any policy earns. For long horizons, `solver.solve` reaches further."""
    layers = all_layers(model)
    return action_values(layers[:-1], layers[-1].earned)[0].max(2).sum()


def optimal_policy(model: POMDP) -> Policy:
    """A policy that earns `optimal_value`. Ties, and histories that cannot occur, go to the lowest action."""
    model.sizes.require_policy_tree()
    layers, steps = all_layers(model), []
    observations = np.arange(model.sizes.observations)
    nodes, possible = np.zeros((), int), np.ones((), bool)
    for layer, values in zip(layers, action_values(layers[:-1], layers[-1].earned), strict=True):
        possible = possible[..., None] & (layer.chance != 0)[nodes]
        steps.append(values.argmax(2)[nodes] * possible)
        nodes = layer.successor[nodes[..., None], observations, steps[-1]]
    return Policy(tuple(steps))
