"""Which of OOM-UCB's assumptions a model meets, and why not."""

from __future__ import annotations

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from oom_milp.pomdp.checks import first_where
from oom_milp.pomdp.model import Names
from oom_milp.pomdp.operators import least_singular_values

RANK_TOLERANCE = 1e-9


class Assumption(NamedTuple):
    name: str
    holds: bool
    reason: str


def singular_values(emission: np.ndarray) -> np.ndarray:
    """sigma_min[h, previous a] of emission[h, previous a, s, o], with what is only rounding set to 0."""
    least = least_singular_values(emission)
    return np.where(least < RANK_TOLERANCE, 0, least)


def assess(emission: np.ndarray, hidden_reward: bool, names: Names, alpha: float | None = None) -> list[Assumption]:
    """The verdicts for emission[h, previous a, s, o]. Without `alpha`, any positive singular value will do."""
    S, O = emission.shape[2:]
    paid = "the reward depends on the hidden state" if hidden_reward else "what is seen and done determines the reward"
    return [
        Assumption("undercomplete", S <= O, f"{S} states, {O} observations"),
        _full_rank(emission, names, alpha),
        _ignores_action(emission, names),
        Assumption("observed reward", not hidden_reward, paid),
    ]


def _full_rank(emission: np.ndarray, names: Names, alpha: float | None) -> Assumption:
    sigmas = singular_values(emission)
    h, a = np.unravel_index(sigmas.argmin(), sigmas.shape)
    least, table = sigmas[h, a], emission[h, a]
    reason = f"sigma_min is {least:.4g}"
    if (emission[h] != table).any():
        reason += f" after action {names.label('actions', int(a))}"
    if (emission[:, a] != table).any():
        reason += f" at step {h + 1}"
    if not least:
        reason += f": {_look_alikes(table, names)}"
    elif alpha is not None:
        reason += f", and alpha is {alpha:g}"
    return Assumption("revealing", bool(least > 0 and least >= (alpha or 0) - RANK_TOLERANCE), reason)


def _look_alikes(table: np.ndarray, names: Names) -> str:
    """Two sets of states that the observation cannot tell apart, from the first row that earlier ones explain."""
    count = bisect_left(range(len(table)), True, 2, key=lambda n: not singular_values(table[:n]))
    weights = np.linalg.svd(table[:count])[0][:, -1]
    sides = sorted(np.flatnonzero(sign * weights > RANK_TOLERANCE).tolist() for sign in (1, -1))
    labels = [", ".join(names.label("states", s) for s in side) for side in sides]
    first, second = (
        f"{'state' if len(s) == 1 else 'a mixture of'} {text}" for s, text in zip(sides, labels, strict=True)
    )
    return f"{first} and {second} show the same"


def _ignores_action(emission: np.ndarray, names: Names) -> Assumption:
    if differing := first_where(emission != emission[:, :1]):
        _, a, s, _ = differing
        first, other, state = names.label("actions", 0), names.label("actions", a), names.label("states", s)
        return Assumption("action-free emission", False, f"state {state} shows differently after {first} and {other}")
    return Assumption("action-free emission", True, "the observation depends on the state alone")
