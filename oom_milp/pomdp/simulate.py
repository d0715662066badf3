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
    if reward.transition is not None:
        earned += transition_rewards(model, states.T, observations.T, actions.T).sum(1)
    if reward.trajectory is not None:
        earned += reward.trajectory[tuple(part for step in zip(observations, actions, strict=True) for part in step)]
    return Trajectories(states.T, observations.T, actions.T, earned)


def transition_rewards(model: POMDP, states: np.ndarray, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """[n, h]: what each move of these episodes paid. The model must have a reward on transitions."""
    S, A, O, H = model.sizes
    table = np.broadcast_to(np.asarray(model.reward.transition), (H - 1, A, S, S, O))
    return table[np.arange(H - 1), actions[:, :-1], states[:, :-1], states[:, 1:], observations[:, 1:]]


def _outcomes(model: POMDP, h: int) -> tuple[np.ndarray, np.ndarray]:
    """Step h's moves by what they pay and show: chances[a, k, o, s, s'] of the reward amounts[a, k]."""
    S, A, O, _ = model.sizes
    chances = model.transition[h][:, None] * model.emission[h + 1].swapaxes(1, 2)[:, :, None]
    if model.reward.transition is None:
        return chances[:, None], np.zeros((A, 1))
    pay = np.moveaxis(np.broadcast_to(model.reward.transition[h], (A, S, S, O)), 3, 1)
    distinct = [np.unique(table[possible]) for table, possible in zip(pay, chances > 0, strict=True)]
    most = max(map(len, distinct))
    amounts = np.array([np.pad(row, (0, most - len(row)), constant_values=np.nan) for row in distinct])
    return chances[:, None] * (pay[:, None] == amounts[:, :, None, None, None]), amounts


def draw_episodes(model: POMDP, policy: Policy, probes: np.ndarray, times: int, rng: np.random.Generator) -> Episodes:
    """What `times` episodes of each probe would show, from its exact law, at a cost that `times` hardly changes.

    The episodes that share a history are split among the next rewards and observations by one multinomial draw.
    """
    S, _, O, H = model.sizes
    probe, counts, seen = np.arange(len(probes)), np.full(len(probes), times), np.zeros(len(probes), int)
    observations, actions, rewards = *np.zeros((2, len(probes), H), int), np.zeros((len(probes), H))
    joint = np.tile(model.initial * model.emission[0, 0].T, (len(probes), 1, 1))  # [n, outcome, s]
    paid = np.zeros((len(probes), 1))
    for h in range(H):
        chances = joint.sum(2)
        split = multinomial(rng, counts, chances)
        rows, outcomes = np.nonzero(split)
        probe, counts, seen = probe[rows], split[rows, outcomes], seen[rows] * O + outcomes % O
        observations, actions, rewards = observations[rows], actions[rows], rewards[rows]
        observations[:, h], rewards[:, h] = outcomes % O, paid[rows, outcomes // O]
        if h < H - 1:
            played = actions[:, h] = _choose(policy, h, seen, probes[probe, h])
            posterior, (moves, amounts) = joint[rows, outcomes] / chances[rows, outcomes, None], _outcomes(model, h)
            joint, paid = np.empty((len(rows), amounts.shape[1] * O, S)), amounts[played]
            for a, tables in enumerate(moves):
                joint[played == a] = (posterior[played == a] @ tables.reshape(-1, S, S)).swapaxes(0, 1)
    return Episodes(observations, actions[:, :-1], counts, None if model.reward.transition is None else rewards[:, 1:])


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
