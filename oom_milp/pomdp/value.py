"""Values and optimal policies, by forward and backward induction over the history tree.

Each function serves a model in floats or in rationals, and a batch of models.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp.beliefs import action_values, all_layers, move, observe, total
from oom_milp.pomdp.model import POMDP
from oom_milp.pomdp.policy import Policy

WIDEST_SHARED_TREE = 4000  # past this many leaves, merging each model's own equal beliefs is quicker


def policy_value(model: POMDP, policy: Policy) -> Any:
    """The expected total reward of a policy.

    Args:
        model: the model in which it is played.
        policy: an action for each sequence of observations.

    Returns:
        A float; a rational for a rational model; an array for a batch.
    """
    _require_model(model)
    _, A, O, H = model.sizes
    reward, value = model.reward, 0
    states = model.initial[..., None, :]
    seen = path = actions = np.zeros(1, int)  # flat indices of the observations, and of the whole trajectory
    for h in range(H):
        joint = observe(model, h, states, actions)
        rows, observations = np.nonzero(total(joint.sum(-1), keep=2))
        joint, seen = joint[..., rows, observations, :], seen[rows] * O + observations
        actions = policy.actions[h].ravel()[seen]
        value += joint.sum(-1) @ reward.step[h, observations, actions]
        if model.state_rewards is not None:
            value += (joint * model.state_rewards[..., h, :, :].swapaxes(-1, -2)[..., actions, :]).sum((-1, -2))
        if reward.trajectory is not None:
            path = (path[rows] * O + observations) * A + actions
        if h < H - 1:
            states = move(model, h, joint, actions)
    return value if reward.trajectory is None else value + joint.sum(-1) @ reward.trajectory.ravel()[path]


def optimal_value(model: POMDP) -> Any:
    """The most that any policy earns. For long horizons, `solve` reaches further.

    Args:
        model: a model whose tables are known.

    Returns:
        A float; a rational for a rational model; for a batch, an array with each model's own optimum.
    """
    _require_model(model)
    _, A, O, H = model.sizes
    if model.initial.ndim > 1 and (A * O) ** H > WIDEST_SHARED_TREE:
        return np.array([optimal_value(model.pick(index)) for index in range(len(model.initial))])
    layers = all_layers(model)
    return action_values(layers[:-1], layers[-1].earned)[0].max(-1).sum((-1, -2))


def optimal_policy(model: POMDP) -> Policy:
    """A policy that earns `optimal_value`. Ties, and histories that cannot occur, go to the lowest action.

    Args:
        model: a model whose tables are known. A batch stands for a model that is drawn from it and never revealed.

    Returns:
        The policy, with an action for every sequence of observations.
    """
    _require_model(model)
    model.sizes.require_policy_tree()
    layers = [layer._replace(earned=total(layer.earned, keep=3)) for layer in all_layers(model)]
    observations, steps = np.arange(model.sizes.observations), []
    nodes, possible = np.zeros((), int), np.ones((), bool)
    for layer, values in zip(layers, action_values(layers[:-1], layers[-1].earned), strict=True):
        possible = possible[..., None] & (layer.chance != 0)[nodes]
        steps.append(values.argmax(2)[nodes] * possible)
        nodes = layer.successor[nodes[..., None], observations, steps[-1]]
    return Policy(tuple(steps))


def _require_model(model: Any) -> None:
    if not isinstance(model, POMDP):
        advice = "pass its `model`" if hasattr(model, "model") else "read_known_model(name) gives one"
        raise InputError(f"model must be a POMDP, not {type(model).__name__}; {advice}")
