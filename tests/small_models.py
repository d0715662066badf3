"""Small random models and policies, and their laws worked out path by path."""

import itertools

import numpy as np
from hypothesis import settings, strategies as st

from oom_milp.pomdp import POMDP, Policy

seeded = settings(derandomize=True, deadline=None, max_examples=20)
seeds = st.integers(0, 10**6)


def random_model(seed, S=2, A=2, O=2, H=3, by_action=False, reward="reward"):
    """Stepwise, so that a mixed-up step index shows."""
    rng = np.random.default_rng(seed)
    emission = 0.4 * rng.dirichlet(np.ones(O), (H, S)) + 0.6 * np.eye(O)[np.arange(S) % O]
    tables = {"emission": emission}
    if by_action:
        tables = {"emission": emission[0], "action_emission": rng.dirichlet(np.ones(O), (H - 1, A, S))}
    shape = {"reward": (H, O, A), "state_reward": (H, S, A), "trajectory_reward": (O, A) * H}[reward]
    return POMDP.of(
        horizon=H,
        actions=A,
        initial=rng.dirichlet(np.ones(S)),
        transition=rng.dirichlet(np.full(S, 0.5), (H - 1, A, S)),
        **tables,
        **{reward: rng.random(shape)},
    )


def random_policy(seed, sizes):
    rng = np.random.default_rng(seed)
    return Policy.of(sizes, lambda seen: rng.integers(sizes.actions))


def paths(model, policy, forced=None):
    """(probability, states, observations, actions) of every path. `forced` maps steps to actions."""
    S, _, O, H = model.sizes
    for states, seen in itertools.product(np.ndindex((S,) * H), np.ndindex((O,) * H)):
        played = [(forced or {}).get(h, policy(seen[: h + 1])) for h in range(H)]
        chance = model.initial[states[0]] * model.emission[0, 0, states[0], seen[0]]
        for h in range(1, H):
            chance *= model.transition[h - 1, played[h - 1], states[h - 1], states[h]]
            chance *= model.emission[h, played[h - 1], states[h], seen[h]]
        yield chance, states, seen, tuple(played)


def deviations(counts, times, law):
    """How far each count is from its mean, in standard deviations."""
    return abs(counts - times * law) / np.sqrt(times * law * (1 - law) + 1)
