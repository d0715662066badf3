"""Block `candidates`: a finite class, with one binary for each model. It is a pure MILP.

Once the model is chosen nothing is unknown, so the best policy's value and the membership are exact constants.
"""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyomo.environ as pyo
from gmpy2 import mpq

from oom_milp.pomdp import Reward, optimal_value
from oom_milp.program.exact import constant
from oom_milp.program.writer import Expr, Writer, dot
from oom_milp.rational import Rational
from oom_milp.sets import FiniteClass, Problem


@lru_cache(maxsize=4)
def _optimal_values(models: FiniteClass, reward: Reward) -> list[Rational]:
    return [optimal_value(replace(candidate, reward=reward.exact)) for candidate in models.exact_candidates]


def candidate_data(problem: Problem, models: FiniteClass) -> dict[str, np.ndarray]:
    allowed = [mpq(not problem.confidence.excludes_exactly(candidate)) for candidate in models.exact_candidates]
    return {"allowed": np.array(allowed, object)}


def write_candidates(
    model: pyo.ConcreteModel, models: FiniteClass, reward: Reward, data: dict[str, Expr]
) -> tuple[Expr, list[Expr]]:
    """The value of the chosen model's best policy, and the binaries."""
    writer = Writer(model, "candidates", "One binary for each candidate model")
    chosen = [writer.binary("chosen", (c,)) for c in range(len(models.candidates))]
    writer.require("one", (), 0, sum(chosen) - 1, 0)
    confidence = Writer(model, "confidence", "A candidate outside the confidence set cannot be chosen")
    for c, binary in enumerate(chosen):
        confidence.require("member", (c,), None, binary, data["allowed"][c])
    values = _optimal_values(models, reward)
    least, spread = min(values), (max(values) - min(values)) or 1
    share = writer.define("value", (), dot([constant((value - least) / spread) for value in values], chosen), 0, 1)
    return constant(least) + constant(spread) * writer.as_variable("known", (), share), chosen
