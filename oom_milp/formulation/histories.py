"""Block `histories`: the probability of each history, as a product of operators."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from oom_milp.formulation.operators import Operators
from oom_milp.formulation.reformulation import Draft, Reformulation, Stage, has_operators
from oom_milp.program.writer import Expr, Index, Writer, dot
from oom_milp.sets import Problem


@dataclass(frozen=True)
class OperatorProducts(Reformulation):
    """A history's vector is b_0 times the operators along it. That needs rewards on what is observed.

    In a member these are the true probabilities of the history and each next observation. So they lie in [0, 1] and sum
    to their parent's, their coordinates are within the basis's limits, and a mean reward lies between the least reward
    and the most.
    """

    name, stage = "operator products", Stage.HISTORIES

    def applies(self, problem: Problem, earlier: Sequence[Reformulation]) -> bool:
        return has_operators(earlier) and problem.reward.is_observable

    def write(self, draft: Draft) -> None:
        writer = draft.block("histories", "The probability of each history, as a product of operators")
        draft.first_belief = OperatorBelief(writer, draft.operators, 0, (), draft.operators.first)


class OperatorBelief:
    def __init__(self, writer: Writer, operators: Operators, h: int, history: Index, coordinates: list[Expr]) -> None:
        self.writer, self.operators, self.h, self.history, self.coordinates = writer, operators, h, history, coordinates
        chances = enumerate(operators.bases[h].vector(coordinates))
        self.chances = [writer.define("chance", (*history, o), chance, 0, 1) for o, chance in chances]
        self._next: dict[tuple[int, int], OperatorBelief] = {}

    def after(self, o: int, a: int) -> OperatorBelief:
        if (o, a) not in self._next:
            history, coordinates = (*self.history, o, a), [self.chances[o]]
            limits = self.operators.bases[self.h + 1].limits
            for i, row in enumerate(self.operators.steps[self.h][a, o, 1:], 1):
                coordinate = dot(row, self.coordinates)
                coordinates.append(self.writer.define("coordinate", (*history, i), coordinate, -limits[i], limits[i]))
            self._next[o, a] = OperatorBelief(self.writer, self.operators, self.h + 1, history, coordinates)
        return self._next[o, a]

    def expect_next(self, o: int, a: int, payoff: Sequence[Expr]) -> Expr:
        is_written = (o, a) in self._next  # by a likelihood, whose bound then holds this reward too
        if is_written or len(payoff) <= 2 or min(payoff) == max(payoff):
            return dot(payoff, self.after(o, a).chances)
        operators, writer, history = self.operators, self.writer, (*self.history, o, a)
        on_mass, *on_axes = operators.bases[self.h + 1].weights(payoff)
        row = [dot(on_axes, column) for column in operators.steps[self.h][a, o, 1:].T]
        expected = writer.define("last_reward", history, dot([on_mass, *row], [self.chances[o], *self.coordinates]))
        writer.imply("at_least", history, 0, expected - dot([min(payoff)], [self.chances[o]]), None)
        writer.imply("at_most", history, None, expected - dot([max(payoff)], [self.chances[o]]), 0)
        return expected

    def expect_state(self, o: int, payoff: Sequence[Expr]) -> Expr:
        raise TypeError("operators say nothing of hidden states")

    def revealed(self, o: int) -> None:
        return None
