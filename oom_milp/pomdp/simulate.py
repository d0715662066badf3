"""Seeded episodes of a model, one by one or as counts, and the exact laws that they follow.

A probe is a row of H actions that replace the policy's, with FOLLOW at the steps where the policy decides.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.pomdp.episodes import Episodes
from oom_milp.pomdp.model import POMDP
from oom_milp.pomdp.policy import Policy

FOLLOW = -1


class Trajectories(NamedTuple):
    states: np.ndarray  # [n, h]
    observations: np.ndarray  # [n, h]
    actions: np.ndarray  # [n, h]
    rewards: np.ndarray  # [n], each episode's total


def _draw(rng: np.random.Generator, chances: np.ndarray) -> np.ndarray:
    """One index for each row."""
    totals = chances.cumsum(1)
    return (totals[:, :-1] <= rng.random((len(chances), 1)) * totals[:, -1:]).sum(1)


def multinomial(rng: np.random.Generator, times: np.ndarray | int, chances: np.ndarray) -> np.ndarray:
    """Counts along the last axis. An impossible outcome never occurs, however many are drawn."""
    order = chances.argsort(-1, kind="stable")  # NumPy gives its rounding error to the last outcome
    rising = np.take_along_axis(chances, order, -1)
    return np.take_along_axis(rng.multinomial(times, rising / rising.sum(-1, keepdims=True)), order.argsort(-1), -1)


def _choose(policy: Policy, h: int, seen: np.ndarray, forced: np.ndarray | int) -> np.ndarray:
    return np.where(forced == FOLLOW, policy.actions[h].ravel()[seen], forced)


def simulate(
    model: POMDP,
    policy: Policy,
    episodes: int,
    seed: int | np.random.Generator = 0,
    probe: np.ndarray | None = None,
) -> Trajectories:
    """Play episodes state by state. `probe` is one row for all episodes, or one for each."""
    S, _, O, H = model.sizes
    rng, reward = np.random.default_rng(seed), model.reward
    policy.checked(model.sizes)
    states, observations, actions = np.zeros((3, H, episodes), int)
    seen, earned = np.zeros(episodes, int), np.zeros(episodes)
    for h in range(H):
        ahead = model.transition[h - 1, actions[h - 1], states[h - 1]] if h else model.initial
        states[h] = _draw(rng, np.broadcast_to(ahead, (episodes, S)))
        observations[h] = _draw(rng, model.emission[h, actions[h - 1], states[h]])
        seen = seen * O + observations[h]
        actions[h] = _choose(policy, h, seen, FOLLOW if probe is None else probe[..., h])
        earned += reward.step[h, observations[h], actions[h]]
        if reward.state is not None:
            earned += reward.state[h, states[h], actions[h]]
    if reward.trajectory is not None:
        earned += reward.trajectory[tuple(part for step in zip(observations, actions, strict=True) for part in step)]
    return Trajectories(states.T, observations.T, actions.T, earned)


def draw_episodes(model: POMDP, policy: Policy, probes: np.ndarray, times: int, rng: np.random.Generator) -> Episodes:
    """What `times` episodes of each probe would show, from its exact law, at a cost that `times` hardly changes.

    The episodes that share a history are split among the next observations by one multinomial draw.
    """
    _, _, O, H = model.sizes
    probe, counts = np.arange(len(probes)), np.full(len(probes), times)
    beliefs, seen = np.tile(model.initial, (len(probes), 1)), np.zeros(len(probes), int)
    observations, actions = np.zeros((2, len(probes), H), int)
    for h in range(H):
        joint = beliefs[:, :, None] * model.emission[h, actions[:, h - 1]]
        chances = joint.sum(1)
        split = multinomial(rng, counts, chances)
        rows, shown = np.nonzero(split)
        probe, counts, seen = probe[rows], split[rows, shown], seen[rows] * O + shown
        observations, actions = observations[rows], actions[rows]
        observations[:, h] = shown
        if h < H - 1:
            actions[:, h] = _choose(policy, h, seen, probes[probe, h])
            posterior = joint[rows, :, shown] / chances[rows, shown, None]
            beliefs = np.einsum("ns,nst->nt", posterior, model.transition[h, actions[:, h]])
    return Episodes(observations, actions[:, :-1], counts)


def state_laws(model: POMDP, policy: Policy) -> np.ndarray:
    """[h, s]: the probability that the policy is in state s at step h."""
    _, _, O, H = model.sizes
    states, laws = model.initial[None], [model.initial]
    seen = actions = np.zeros(1, int)
    for h in range(H - 1):
        joint = states[:, :, None] * model.emission[h, actions]
        rows, shown = np.nonzero(joint.sum(1))
        seen = seen[rows] * O + shown
        actions = _choose(policy, h, seen, FOLLOW)
        states = np.einsum("ns,nst->nt", joint[rows, :, shown], model.transition[h, actions])
        laws.append(states.sum(0))
    return np.array(laws)


def triple_laws(model: POMDP, policy: Policy) -> np.ndarray:
    """[h, previous a, a, previous o, o, next o]: the law of the three observations round step h.

    The policy plays up to step h - 2, and then the two actions are forced. At the first step the previous observation
    is 0. Emissions must not depend on the action.
    """
    S, A, O, H = model.sizes
    emission = model.emission[:, 0]
    arrivals = np.zeros((H - 1, A, O, S))  # [h, previous a, previous o, s]
    arrivals[:1, :, 0] = model.initial
    before = state_laws(model, policy)[:-2, :, None] * emission[:-2]
    arrivals[1:] = np.einsum("hrl,hprs->hpls", before, model.transition[:-1])
    return np.einsum("hpls,hso,hasi->hpaloi", arrivals, emission[:-1], model.transition @ emission[1:, None])
