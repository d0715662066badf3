"""Blocks `tables` and `operators` in closed form, for two states, two observations and nothing known.

Let u_s be the chance of observation 0 in state s, minus the anchor's. The next observation's tilt is affine in it:
level + slope * u_s. At both states u^2 = (u_0 + u_1) u - u_0 u_1, so the moments need no inverse.
The initial law and the transitions are ratios of these variables. They are stochastic exactly when the chances that
they mix lie between the two emissions.
"""

from __future__ import annotations

import numpy as np
import pyomo.environ as pyo

from oom_milp.formulation.frames import Frame
from oom_milp.formulation.operators import Operators, by_observation
from oom_milp.formulation.tables import EMISSION_PRIORITY, last_emission_is_identity
from oom_milp.program.writer import Expr, Index, Writer, table
from oom_milp.sets import ParametricClass
from oom_milp.sets.entries import Entry


def write_two_by_two(
    model: pyo.ConcreteModel, models: ParametricClass, frames: list[Frame], alpha: Expr, reach: Expr
) -> tuple[Operators, np.ndarray, list[Expr]]:
    """The operators, the emissions [h, s, o], and the class's parameters. Only a stepwise class needs alpha > 0."""
    _, A, _, H = models.sizes
    tables = Writer(model, "tables", "The emissions, and the chance of observation 0 first and after each action")
    writer = Writer(model, "operators", "B(a, o) in closed form")
    answers: dict[int, Expr] = {}

    def mixes(name: str, index: Index, chance: Expr, h: int, entry: Entry) -> None:
        """`chance` is a mixture of the emissions at step h, whose first weight is `entry` of the class."""
        tables.require(f"{name}_above", index, 0, chance - shown[h][1], None)
        tables.require(f"{name}_below", index, None, chance - shown[h][0], 0)
        answers.update(dict.fromkeys(entry.slopes, (chance - shown[h][1]) / (shown[h][0] - shown[h][1])))

    shown: list[list[Expr]] = []  # [h][s]: the chance of observation 0, with the states sorted by it
    for h in range(H):
        if h == H - 1 and last_emission_is_identity(models):
            shown.append([1, 0])
        elif h == 0 or not models.stationary:
            shown.append([tables.variable("emission", (h, s), 0, 1, priority=EMISSION_PRIORITY) for s in range(2)])
            # The determinant is the difference, and the larger singular value is at least 1.
            tables.require("order", (h,), alpha, shown[h][0] - shown[h][1], None)
        else:
            shown.append(shown[0])
        for s in range(2):
            answers.update(dict.fromkeys(models.emission[h, 0, s, 0].slopes, shown[h][s]))
    first, anchors = tables.variable("first", (), 0, 1), [frame.basis[0, 0] for frame in frames]
    mixes("first", (), first, 0, models.initial[0])
    # The slope is the difference of two transitions, times the next emission's spread over this one's.
    steps, steepest = [], 1 if models.stationary else reach
    for h in range(min(1, H - 1) if models.stationary else H - 1):
        u = [writer.define("u", (h, s), shown[h][s] - anchors[h]) for s in range(2)]
        product = writer.define("u_product", (h,), u[0] * u[1])
        moment = table((A, 2, 2, 2), lambda a, l, i, j: int(l == j))
        for a in range(A):
            slope = tables.variable("slope", (h, a), -steepest, steepest)
            level = tables.variable("level", (h, a), -1 - steepest, 1 + steepest)
            for s in range(2):
                mixes("ahead", (h, a, s), anchors[h + 1] + level + slope * u[s], h + 1, models.transition[h, a, s, 0])
            moment[a, :, 1] = [[level, slope], [-slope * product, level + slope * u[0] + slope * u[1]]]
        steps.append(by_observation(writer, h, moment, frames[h]))
    start = [1, writer.define("first_tilt", (), first - anchors[0])]
    operators = Operators(start, steps * (H - 1) if models.stationary else steps, frames)
    emission = table((H, 2, 2), lambda h, s, o: 1 - shown[h][s] if o else shown[h][s])
    return operators, emission, [answers.get(j, 1) for j in range(len(models.parameters))]
