"""Block `confidence` for the moment set: sigma_min >= alpha, and a ball round each block of counts."""

from __future__ import annotations

import numpy as np
import pyomo.environ as pyo
from gmpy2 import mpq

from oom_milp.formulation.frames import frame_data
from oom_milp.formulation.operators import Operators
from oom_milp.program.writer import Expr, Writer, dot, table
from oom_milp.rational import decimal
from oom_milp.sets import MomentSet


def moment_data(confidence: MomentSet, stationary: bool) -> dict[str, np.ndarray]:
    alpha = decimal(confidence.alpha)
    data = {"alpha": alpha, "reach": 1 / alpha}
    if confidence.iterations:
        first, pairs, triples = confidence.exact_moments
        counts, O = confidence.triple_counts, len(first)
        # A step's observation is the last of one block's triples, and the middle of the next block's.
        samples = [confidence.first_counts[None], *(step.reshape(-1, O) for step in counts)]
        samples = [
            np.vstack([before, *(step.sum(4).reshape(-1, O) for step in counts[h : h + 1])])
            for h, before in enumerate(samples)
        ]
        data |= frame_data(samples, stationary)
        gamma, beta = decimal(confidence.gamma), decimal(confidence.beta)
        data |= {"first": first, "N": data["dual"][:-1, None, None] @ pairs, "M": triples, "gamma": gamma, "beta": beta}
        data["unit"] = max(gamma, beta) or mpq(1)
    return {name: np.array(value, object) for name, value in data.items()}


def write_moments(
    model: pyo.ConcreteModel, data: dict[str, Expr], emissions: np.ndarray, operators: Operators | None
) -> None:
    """`emissions` holds the distinct tables [s, o]. Without operators there are no data."""
    writer = Writer(model, "confidence", "sigma_min >= alpha, |b_0 - first| <= beta and |B N - M| <= gamma")
    for h, emission in enumerate(emissions):
        S = len(emission)
        lower = {
            (s, t): writer.define("gram", (h, s, t), _inner(emission[s], emission[t]), 0, 1)
            for s in range(S)
            for t in range(s + 1)
        }
        gram = table((S, S), lambda s, t, lower=lower: lower[max(s, t), min(s, t)])
        writer.semidefinite("conditioning", (h,), gram, data["alpha"] * data["alpha"], 1)
    if operators is None or "N" not in data:
        return
    errors = [
        chance - seen for chance, seen in zip(operators.frames[0].vector(operators.first), data["first"], strict=True)
    ]
    writer.ball("first_error", (), errors, data["beta"], data["unit"])
    O = len(errors)
    for h, previous, a, o in np.ndindex(data["M"].shape[:4]):
        pairs, triples = data["N"][h, previous, a], data["M"][h, previous, a, o]
        # At the first step there is no previous observation, so only column 0 has counts.
        errors = []
        for p in range(O if h else 1):
            image = [dot(row, pairs[:, p]) for row in operators.steps[h][a, o]]
            if O > 2:
                image = [writer.define("image", (h, previous, a, o, i, p), x) for i, x in enumerate(image)]
            errors += [x - seen for x, seen in zip(operators.frames[h + 1].vector(image), triples[:, p], strict=True)]
        writer.ball("error", (h, previous, a, o), errors, data["gamma"], data["unit"])


def _inner(left: np.ndarray, right: np.ndarray) -> Expr:
    """The inner product of two distributions, in their free entries."""
    x, y = left[:-1], right[:-1]
    return dot(x, y) + 1 - sum(x) - sum(y) + dot([sum(x)], [sum(y)])
