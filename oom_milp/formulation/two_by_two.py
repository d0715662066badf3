"""Blocks `tables` and `operators` in closed form, for two states, two observations and nothing known.

Let u_s be the chance of observation 0 in state s, minus the anchor c. The chance that the next observation is 0 is affine
in it: level + slope * u_s. Since u^2 = (u_0 + u_1) u - u_0 u_1 at both states, no inverse is needed:
B(a, 0) has first row (c level - slope u_0 u_1, level + slope (c + u_0 + u_1)), and B(a, 0) + B(a, 1) has (level, slope).
The initial law and the transitions are ratios of these variables, and are stochastic if the chances that they mix lie
between the two emissions.
"""

from __future__ import annotations

import os

import numpy as np
import pyomo.environ as pyo

from oom_milp.formulation.operators import Operators, basis, completed
from oom_milp.formulation.tables import last_emission_is_identity
from oom_milp.program.writer import Expr, Writer, dot, table
from oom_milp.sets import ParametricClass


def write_two_by_two(
    model: pyo.ConcreteModel, models: ParametricClass, anchors: np.ndarray, alpha: Expr, reach: Expr
) -> tuple[Operators, np.ndarray, list[Expr]]:
    """The operators, the emissions [h, s, o], and the class's parameters."""
    _, A, _, H = models.sizes
    tables = Writer(model, "tables", "The emissions, and the chance of observation 0 first and after each action")
    writer = Writer(model, "operators", "B(a, o) in closed form")
    answers: dict[int, Expr] = {}

    def mixes(name: str, index: tuple[int, ...], chance: Expr, h: int, entry: object) -> None:
        """`chance` is a mixture of the emissions at step h, whose first weight is `entry` of the class."""
        tables.require(f"{name}_above", index, 0, chance - shown[h][1], None)
        tables.require(f"{name}_below", index, None, chance - shown[h][0], 0)
        answers.update(dict.fromkeys(entry.slopes, (chance - shown[h][1]) / (shown[h][0] - shown[h][1])))

    shown: list[list[Expr]] = []  # [h][s]: the chance of observation 0, with the states sorted by it
    for h in range(H):
        if h == H - 1 and last_emission_is_identity(models):
            shown.append([1, 0])
        elif h == 0 or not models.stationary:
            shown.append([tables.variable("emission", (h, s), 0, 1) for s in range(2)])
            # The determinant is the difference, and the larger singular value is at least 1.
            tables.require("order", (h,), alpha, shown[h][0] - shown[h][1], None)
        else:
            shown.append(shown[0])
        for s in range(2):
            answers.update(dict.fromkeys(models.emission[h, 0, s, 0].slopes, shown[h][s]))
    first = tables.variable("first", (), 0, 1)
    mixes("first", (), first, 0, models.initial[0])
    steps = []
    for h in range(min(1, H - 1) if models.stationary else H - 1):
        c, vectors, steepest = anchors[h, 0], basis(anchors[h]), 1 if models.stationary else reach
        u = [writer.define("u", (h, s), shown[h][s] - c) for s in range(2)]
        variance = writer.define("variance", (h,), u[0] * u[1])
        operator = np.empty((A, 2, 2, 2), object)
        for a in range(A):
            slope = tables.variable("slope", (h, a), -steepest, steepest)
            level = tables.variable("level", (h, a), -steepest, 1 + steepest)
            for s in range(2):
                mixes("ahead", (h, a, s), level + slope * u[s], h + 1, models.transition[h, a, s, 0])
            row = [c * level - slope * variance, level + c * slope + slope * u[0] + slope * u[1]]
            if os.environ.get("SUM", "0") == "1":
                total = writer.define("total", (h,a), slope * (u[0] + u[1]))
                writer.imply("same", (h,a), 0, total - slope*u[0] - slope*u[1], 0)
            if os.environ.get("R2", "0") == "1":
                for s in range(2):
                    writer.imply("assoc", (h, a, s), 0, slope * variance - (slope * u[s]) * u[1 - s], 0)
            for j, total in enumerate((level, slope)):
                operator[a, 0, 0, j] = writer.define("B", (h, a, 0, j), row[j])
                operator[a, 1, 0, j] = writer.define("B", (h, a, 1, j), total - operator[a, 0, 0, j])
                operator[a, :, 1, j] = [vectors[o, j] - operator[a, o, 0, j] for o in range(2)]
        steps.append(operator)
    operators = Operators(completed([first], 1), steps * (H - 1) if models.stationary else steps, anchors, shown)
    emission = table((H, 2, 2), lambda h, s, o: 1 - shown[h][s] if o else shown[h][s])
    return operators, emission, [answers.get(j, 1) for j in range(len(models.parameters))]
