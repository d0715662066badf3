"""Blocks `tables` and `operators` in closed form, for two states, two observations and nothing known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from gmpy2 import mpq

from oom_milp.formulation.basis import BasisChoice, are_bases, bases_in
from oom_milp.formulation.operators import (
    Operators,
    by_observation,
    distinct_moves,
    operator_numbers,
    two_state_moments,
)
from oom_milp.formulation.reformulation import Draft, Point, Reformulation, Stage
from oom_milp.formulation.symmetry import SortedStates, is_symmetric
from oom_milp.formulation.tables import EMISSION_PRIORITY
from oom_milp.pomdp import POMDP
from oom_milp.program.writer import Expr, Index, table, variable_name
from oom_milp.sets import Problem
from oom_milp.sets.classes.entries import Entry


@dataclass(frozen=True)
class TwoByTwo(Reformulation):
    """In a symmetric problem with S = O = 2, and the states sorted, the operators need no inverse.

    Let u_s be the chance of observation 0 in state s, minus the centre's. The next observation's is affine in it:
    level + slope * u_s. At both states u^2 = (u_0 + u_1) u - u_0 u_1, also if the two are equal. The initial law and
    the transitions are ratios of these variables, and are stochastic exactly when what they mix lies between the two
    emissions.

    u_0 - u_1 is the emission's determinant. That is at least alpha, since the larger singular value of a stochastic
    matrix is at least 1. So a slope is at most 1 / alpha. In a stationary class it is a difference of two transition
    probabilities, so it is at most 1, and no alpha is needed. The centres must be distributions: then |u_s| <= 1, and
    a level is at most 1 larger than the bound on the slope.
    """

    name, stage, writes_operators = "two by two", Stage.TABLES, True
    bases: tuple[BasisChoice, ...] = field(compare=False)

    def applies(self, problem: Problem, earlier: Sequence[Reformulation]) -> bool:
        S, _, O, _ = problem.sizes
        has_slopes = problem.models.stationary or problem.statement.alpha is not None
        if not (S == O == 2 and is_symmetric(problem) and has_slopes and are_bases(self.bases, problem)):
            return False
        return all(axis == ("1", "-1") and 0 <= mpq(centre[0]) <= 1 for centre, axis in self.bases)

    def numbers(self, problem: Problem) -> dict[str, np.ndarray]:
        return operator_numbers(problem, self.bases)

    def write(self, draft: Draft) -> None:
        models, (_, A, _, H), bases = draft.models, draft.problem.sizes, bases_in(draft.data)
        tables = draft.block("tables", "The emissions, and the chance of observation 0 first and after each action")
        writer = draft.block("operators", "B(a, o) in closed form")
        answers: dict[int, Expr] = {}

        def mixes(name: str, index: Index, chance: Expr, h: int, entry: Entry) -> None:
            """`chance` is a mixture of the emissions at step h, whose first weight is `entry` of the class."""
            tables.require(f"{name}_above", index, 0, chance - shown[h][1], None)
            tables.require(f"{name}_below", index, None, chance - shown[h][0], 0)
            answers.update(dict.fromkeys(entry.slopes, (chance - shown[h][1]) / (shown[h][0] - shown[h][1])))

        shown: list[list[Expr]] = []  # [h][s]: the chance of observation 0
        for h in range(H):
            if h == H - 1 and draft.fixed:
                shown.append([1, 0])
            elif h == 0 or not models.stationary:
                shown.append([tables.variable("emission", (h, s), 0, 1, priority=EMISSION_PRIORITY) for s in range(2)])
                tables.require("order", (h,), draft.data.get("alpha", 0), shown[h][0] - shown[h][1], None)
            else:
                shown.append(shown[0])
            for s in range(2):
                answers.update(dict.fromkeys(models.emission[h, 0, s, 0].slopes, shown[h][s]))

        first, centres = tables.variable("first", (), 0, 1), [basis.vectors[0, 0] for basis in bases]
        mixes("first", (), first, 0, models.initial[0])
        steps, steepest = [], 1 if models.stationary else draft.data["inverse_alpha"]
        for h in distinct_moves(draft.problem):
            u = [writer.define("u", (h, s), shown[h][s] - centres[h]) for s in range(2)]
            lines = []
            for a in range(A):
                slope = tables.variable("slope", (h, a), -steepest, steepest)
                level = tables.variable("level", (h, a), -1 - steepest, 1 + steepest)
                for s in range(2):
                    chance = centres[h + 1] + level + slope * u[s]
                    mixes("ahead", (h, a, s), chance, h + 1, models.transition[h, a, s, 0])
                lines.append((level, slope))
            steps.append(by_observation(writer, h, two_state_moments(writer, h, u, lines), bases[h]))

        start = [1, writer.define("first_coordinate", (), first - centres[0])]
        draft.operators = Operators(start, steps * (H - 1) if models.stationary else steps, bases)
        draft.emissions = table((H, 2, 2), lambda h, s, o: 1 - shown[h][s] if o else shown[h][s])
        draft.answer = [answers.get(j, 1) for j in range(len(models.parameters))]

    def representative(self, problem: Problem, answer: np.ndarray) -> np.ndarray:
        return SortedStates().representative(problem, answer)

    def point(self, problem: Problem, answer: np.ndarray, member: POMDP) -> Point:
        shown = member.emission[:, 0, :, 0]
        centres = [mpq(centre[0]) for centre, _ in self.bases] * len(shown)
        point = {variable_name("emission", index): chance for index, chance in np.ndenumerate(shown)}
        for h in distinct_moves(problem):
            stretch = 1 if problem.models.stationary else np.subtract(*shown[h + 1]) / np.subtract(*shown[h])
            for a, rows in enumerate(member.transition[h]):
                slope = stretch * (rows[0, 0] - rows[1, 0])
                level = rows[0] @ shown[h + 1] - centres[h + 1] - slope * (shown[h, 0] - centres[h])
                point |= {variable_name("slope", (h, a)): slope, variable_name("level", (h, a)): level}
        return point | {"first": member.initial @ shown[0]}
