"""Random models of every kind, a Tiger file, and slow but plain ways to value them."""

from pathlib import Path

import numpy as np
from hypothesis import settings, strategies as st

from oom_milp.pomdp import POMDP

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
PUBLIC_FILES = Path(__file__).resolve().parents[2] / "shared" / "pomdp"

TIGER = """\
discount: 0.95
values: reward
states: left right
actions: listen open-left open-right
observations: hear-left hear-right
start: 0.5 0.5
T: * uniform
T: listen identity
O: * uniform
O: listen
0.85 0.15
0.15 0.85
R: * : * : * : * 10
R: listen : * : * : * -1
R: open-left : left : * : * -100
R: open-right : right : * : * -100
"""


def rows(random, *shape):
    """Distributions, with some zeros."""
    table = random.random(shape) * (random.random(shape) < 0.75)
    table[..., 0] += table.sum(-1) == 0
    return table / table.sum(-1, keepdims=True)


def random_model(seed, S, A, O, H, rewards=("reward",), stepwise=False, emission="plain"):
    random = np.random.default_rng(seed)
    steps, later = ((H,), (H - 1,)) if stepwise else ((), ())
    tables = {"initial": rows(random, S), "transition": rows(random, *later, A, S, S)}
    if emission != "blank":
        tables["emission"] = rows(random, *(steps if emission == "plain" else ()), S, O)
    if emission != "plain":
        tables["action_emission"] = rows(random, *later, A, S, O)
    shapes = {"reward": (*steps, O, A), "state_reward": (*steps, S, A), "trajectory_reward": (O, A) * H}
    return POMDP.of(horizon=H, actions=A, **tables, **{name: random.normal(size=shapes[name]) for name in rewards})


def models(longest=3, trajectory=True):
    kinds = [("reward",), ("state_reward",), ("reward", "state_reward")] + [("trajectory_reward",)] * trajectory

    def build(seed, rewards):
        random = np.random.default_rng(seed)
        S, A, O, H = (int(random.integers(1, most + 1)) for most in (4, 3, 3, longest))
        emission = random.choice(["plain", "action", "blank"])
        return random_model(seed, S, A, O, H, rewards, random.random() < 0.4, emission)

    return st.builds(build, st.integers(0, 10**6), st.sampled_from(kinds))


def plain_value(model, choose=None):
    """By recursion over histories: the optimum, or the value of `choose(h, weights of the states, observation)`."""
    S, A, O, H = model.sizes
    reward = model.reward

    def before_observation(h, weights, previous, path):
        total = 0
        for o in range(O):
            joint = weights * model.emission[h, previous, :, o]
            actions = range(A) if choose is None else [choose(h, joint, o)]
            total += max(after_action(h, joint, (*path, o, a)) for a in actions)
        return total

    def after_action(h, joint, path):
        o, a = path[-2:]
        now = joint @ (reward.step[h, o, a] + (np.zeros(S, int) if reward.state is None else reward.state[h, :, a]))
        if h < H - 1:
            return now + before_observation(h + 1, joint @ model.transition[h, a], a, path)
        return now + (0 if reward.trajectory is None else joint.sum() * reward.trajectory[path])

    return before_observation(0, model.initial, 0, ())
