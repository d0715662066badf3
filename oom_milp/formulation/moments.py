"""Block `confidence` for the moment set: sigma_min >= alpha, and a ball round each block of counts."""

from __future__ import annotations

import numpy as np
import pyomo.environ as pyo
from gmpy2 import mpq

from oom_milp.formulation.operators import Operators
from oom_milp.program.writer import Expr, Writer, dot, table
from oom_milp.rational import decimal
from oom_milp.sets import MomentSet

ANCHOR_GRID = 256


def moment_data(confidence: MomentSet, stationary: bool) -> dict[str, np.ndarray]:
    alpha = decimal(confidence.alpha)
    data = {"alpha": alpha, "reach": 1 / alpha, "anchor": _anchors(confidence, stationary)}
    if confidence.iterations:
        first, pairs, triples = confidence.exact_moments
        mass = pairs.sum(3, keepdims=True)
        tilts = pairs[:, :, :, :-1] - data["anchor"][:-1, None, None, :-1, None] * mass
        gamma, beta = decimal(confidence.gamma), decimal(confidence.beta)
        data |= {"first": first, "N": np.concatenate([mass, tilts], 3), "M": triples, "gamma": gamma, "beta": beta}
        data["unit"] = max(gamma, beta) or mpq(1)
    return {name: np.array(value, object) for name, value in data.items()}


def _anchors(confidence: MomentSet, stationary: bool) -> np.ndarray:
    """[h, o]: roughly the average law of each step's observation, as small rationals that sum to 1."""
    seen = confidence.triple_counts.sum((1, 2, 3, 5), dtype=float)
    seen = np.vstack([seen, confidence.triple_counts[-1:].sum((0, 1, 2, 3, 4), dtype=float)]) + 1
    if stationary and len(seen) > 1:
        seen[:] = seen[:-1].sum(0)
    steps = np.round(seen.cumsum(1) / seen.sum(1, keepdims=True) * ANCHOR_GRID).astype(int)
    return np.diff(steps, prepend=0).astype(object) * mpq(1, ANCHOR_GRID)


def write_moments(
    model: pyo.ConcreteModel, data: dict[str, Expr], emissions: np.ndarray, operators: Operators | None
) -> None:
    """`emissions` holds the distinct tables [s, o]. Without operators there are no data."""
    writer = Writer(model, "confidence", "sigma_min >= alpha, |b_0 - first| <= beta and |B N - M| <= gamma")
    for h, emission in enumerate(emissions):
        S = len(emission)
        lower = {(s, t): writer.define("gram", (h, s, t), _inner(emission[s], emission[t]), 0, 1) for s in range(S) for t in range(s + 1)}
        gram = table((S, S), lambda s, t, lower=lower: lower[max(s, t), min(s, t)])
        writer.semidefinite("conditioning", (h,), gram, data["alpha"] * data["alpha"], 1)
    if operators is None or "N" not in data:
        return
    errors = [chance - seen for chance, seen in zip(operators.first, data["first"], strict=True)]
    writer.ball("first_error", (), errors, data["beta"], data["unit"])
    O = len(errors)
    for h, previous, a, o in np.ndindex(data["M"].shape[:4]):
        pairs, triples = data["N"][h, previous, a], data["M"][h, previous, a, o]
        # At the first step there is no previous observation, so only column 0 has counts.
        places = np.ndindex(O, O if h else 1)
        errors = [dot(operators.steps[h][a, o, i], pairs[:, p]) - triples[i, p] for i, p in places]
        writer.ball("error", (h, previous, a, o), errors, data["gamma"], data["unit"])


def _inner(left: np.ndarray, right: np.ndarray) -> Expr:
    """The inner product of two distributions, in their free entries."""
    x, y = left[:-1], right[:-1]
    return dot(x, y) + 1 - sum(x) - sum(y) + dot([sum(x)], [sum(y)])
