"""Time `solve` on seeded random models, and on any .pomdp files given.

Run: python benchmarks/solve.py [FILE.pomdp ...]
"""

import sys
import time

import numpy as np

from oom_milp.errors import InputError
from oom_milp.files.known import read_known_model
from oom_milp.pomdp import POMDP
from oom_milp.pomdp.solver import solve

HORIZONS = (5, 10, 20, 100)
SIZES = ((2, 2, 2), (3, 3, 3), (5, 3, 3), (10, 4, 4), (30, 4, 4), (200, 5, 10))
SEEDS = range(3)
TIME_LIMIT = 10


def random_model(states: int, actions: int, observations: int, horizon: int, seed: int) -> POMDP:
    """Rewards on hidden states, and observations that depend on the action."""
    random = np.random.default_rng(seed)
    return POMDP.of(
        horizon=horizon,
        initial=np.full(states, 1 / states),
        transition=random.dirichlet(np.full(states, 2 / states), (actions, states)),
        action_emission=random.dirichlet(np.ones(observations), (actions, states)),
        state_reward=random.random((states, actions)),
    )


def cell(models: list[POMDP]) -> str:
    """The slowest time of those solved, and how many were refused."""
    seconds = []
    for model in models:
        began = time.perf_counter()
        try:
            solve(model, TIME_LIMIT)
        except InputError:
            continue
        seconds.append(time.perf_counter() - began)
    if not seconds:
        return "refused"
    if refused := len(models) - len(seconds):
        return f"{max(seconds):.2f} s ({refused} refused)"
    return f"{max(seconds):.2f} s"


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    row("Model", *(f"H = {horizon}" for horizon in HORIZONS))
    row(*["---"] * (1 + len(HORIZONS)))
    for name in ["tiger", *sys.argv[1:]]:
        row(name, *(cell([read_known_model(name, horizon)]) for horizon in HORIZONS))
    for sizes in SIZES:
        cells = (cell([random_model(*sizes, horizon, seed) for seed in SEEDS]) for horizon in HORIZONS)
        row("random, S, A, O = {}, {}, {}".format(*sizes), *cells)
