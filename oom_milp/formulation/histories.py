"""Block `histories`: the probability of each history, as a product of operators."""

from __future__ import annotations

from collections.abc import Sequence

import pyomo.environ as pyo

from oom_milp.formulation.operators import Operators
from oom_milp.program.writer import Expr, Index, Writer, dot


class OperatorFlow:
    def __init__(self, model: pyo.ConcreteModel, operators: Operators) -> None:
        self.writer = Writer(model, "histories", "The probability of each history, as a product of operators")
        self.operators = operators
        self.first = OperatorBelief(self, 0, (), operators.first)


class OperatorBelief:
    def __init__(self, flow: OperatorFlow, h: int, history: Index, coordinates: list[Expr]) -> None:
        self.flow, self.h, self.history, self.coordinates = flow, h, history, coordinates
        chances = enumerate(flow.operators.frames[h].vector(coordinates))
        self.chances = [flow.writer.define("chance", (*history, o), chance, 0, 1) for o, chance in chances]
        self._next: dict[tuple[int, int], OperatorBelief] = {}

    def after(self, o: int, a: int) -> OperatorBelief:
        if (o, a) not in self._next:
            flow, history, coordinates = self.flow, (*self.history, o, a), [self.chances[o]]
            extent = flow.operators.frames[self.h + 1].extent
            for i, row in enumerate(flow.operators.steps[self.h][a, o, 1:], 1):
                tilt = dot(row, self.coordinates)
                coordinates.append(flow.writer.define("tilt", (*history, i), tilt, -extent[i], extent[i]))
            self._next[o, a] = OperatorBelief(flow, self.h + 1, history, coordinates)
        return self._next[o, a]

    def expect_next(self, o: int, a: int, payoff: Sequence[Expr]) -> Expr:
        if len(payoff) <= 2 or min(payoff) == max(payoff):
            return dot(payoff, self.after(o, a).chances)
        operators, writer, history = self.flow.operators, self.flow.writer, (*self.history, o, a)
        on_mass, *on_tilts = (dot(payoff, column) for column in operators.frames[self.h + 1].basis.T)
        row = [dot(on_tilts, column) for column in operators.steps[self.h][a, o, 1:].T]
        expected = writer.define("last_reward", history, dot([on_mass, *row], [self.chances[o], *self.coordinates]))
        writer.imply("at_least", history, 0, expected - dot([min(payoff)], [self.chances[o]]), None)
        writer.imply("at_most", history, None, expected - dot([max(payoff)], [self.chances[o]]), 0)
        return expected

    def expect_state(self, o: int, payoff: Sequence[Expr]) -> Expr:
        raise TypeError("operators say nothing of hidden states")

    def revealed(self, o: int) -> None:
        return None
