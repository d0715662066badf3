"""Backward induction over the histories that some model of a stack can produce."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.errors import InputError
from oom_milp.planners.heuristics.stack import Stack
from oom_milp.pomdp import Names, Policy, Reward, optimal_value
from oom_milp.pomdp.beliefs import distinct

WIDEST_SHARED_TREE = 4000  # past this many leaves, merging each model's own equal beliefs is quicker
MOST_MIXTURE_ENTRIES = 10**8


class _Layer(NamedTuple):
    """One step. A branch is a belief and an observation that can follow it; a choice is an action open there."""

    possible: np.ndarray  # [belief, o]; its true entries are the branches, in order
    earned: np.ndarray  # [n, branch, choice], weighted by chance
    successor: np.ndarray  # [branch, choice], a belief of the next layer
    mass: np.ndarray  # [branch, choice], the factor on that belief


def _layers(stack: Stack, reward: Reward, policy: Policy | None = None, merge: bool = False) -> list[_Layer]:
    S, A, O, H = stack.sizes
    beliefs, shown, layers = stack.initial[:, None], stack.emission.swapaxes(3, 4), []
    previous = seen = path = np.zeros(1, int)
    for h in range(H):
        joint = beliefs[:, :, None] * shown[:, h, previous]
        possible = joint.any((0, 3))
        parents, observations = np.nonzero(possible)
        joint, seen, branches = joint[:, parents, observations], seen[parents] * O + observations, len(parents)
        choices = np.arange(A)[None].repeat(branches, 0) if policy is None else policy.actions[h].ravel()[seen, None]
        paid = reward.step[h][observations[:, None], choices]
        path = ((path[parents] * O + observations)[:, None] * A + choices).ravel()
        if reward.trajectory is not None and h == H - 1:
            paid = paid + reward.trajectory.ravel()[path].reshape(choices.shape)
        earned = joint.sum(2, keepdims=True) * paid
        if reward.state is not None:
            earned = earned + (joint @ reward.state[h])[:, np.arange(branches)[:, None], choices]
        successor, mass = np.arange(choices.size), np.ones(choices.size)
        if h < H - 1:
            if merge and len(stack) * choices.size * O * S > MOST_MIXTURE_ENTRIES:
                raise InputError(f"horizon {H} makes too large a history tree for a mixture of {len(stack)} models")
            rows, previous = successor // choices.shape[1], choices.ravel()
            beliefs, seen = stack.moved(h, joint, rows, previous), seen[rows]
            if merge and reward.trajectory is None:
                mass = beliefs.sum((0, 2))
                beliefs = beliefs / mass[:, None]
                tags = previous * (shown[:, h + 1] != shown[:, h + 1, :1]).any()
                kept, successor = distinct(beliefs.swapaxes(0, 1).reshape(len(mass), -1), tags)
                beliefs, previous, seen, path = beliefs[:, kept], previous[kept], seen[kept], path[kept]
        layers.append(_Layer(possible, earned, successor.reshape(choices.shape), mass.reshape(choices.shape)))
    return layers


def _induct(layers: list[_Layer]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each model's value [n], and at each step the value [n, branch, choice] of every choice."""
    future, steps = None, []
    for possible, earned, successor, mass in reversed(layers):
        steps.append(earned if future is None else earned + mass * future[:, successor])
        best = np.zeros((len(earned), *possible.shape), earned.dtype)
        best[:, possible] = steps[-1].max(2)
        future = best.sum(2)
    return best.sum((1, 2)), steps[::-1]


def policy_values(stack: Stack, reward: Reward, policy: Policy) -> np.ndarray:
    """What one policy earns in each model."""
    return sum(layer.earned.sum((1, 2)) for layer in _layers(stack, reward, policy))  # type: ignore[return-value]


def optimal_values(stack: Stack, reward: Reward) -> np.ndarray:
    """What each model's own best policy earns in it."""
    _, A, O, H = stack.sizes
    if (A * O) ** H > WIDEST_SHARED_TREE:
        return np.array([optimal_value(stack.model(index, reward, Names())) for index in range(len(stack))])
    return _induct(_layers(stack, reward))[0]


def mixture_policy(stack: Stack, reward: Reward) -> Policy:
    """The policy that earns most when the model is drawn uniformly from the stack, and is not revealed."""
    layers = _layers(stack, reward, merge=True)
    pooled = [layer._replace(earned=layer.earned.sum(0, keepdims=True)) for layer in layers]
    beliefs, reached, steps = np.zeros((), int), np.ones((), bool), []
    for layer, values in zip(pooled, _induct(pooled)[1], strict=True):
        branches = (layer.possible.cumsum().reshape(layer.possible.shape) - 1)[beliefs]
        reached = reached[..., None] & layer.possible[beliefs]
        steps.append(values[0].argmax(1)[branches] * reached)
        beliefs = layer.successor[branches, steps[-1]]
    return Policy(tuple(steps))
