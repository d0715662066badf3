"""Block `operators`: the observable operators, in coordinates that the data pin.

A vector v over observations is written as mass * anchor + the sum of tilt_j * (e_j - e_last), where the anchor is the
average law of that step's observation in the data. Any anchor gives the same program. This one makes one factor of most
products narrow, which is what makes their envelopes tight.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyomo.environ as pyo

from oom_milp.formulation.tables import Tables
from oom_milp.program.writer import Expr, Index, Writer, dot, is_constant, table


class Operators(NamedTuple):
    first: list[Expr]  # b_0[o]
    steps: list[np.ndarray]  # [h][a, o, next o, j]: B(a, o) times the anchor (j = 0) or a tilt (j > 0)
    anchors: np.ndarray  # [h, o]
    shown: list | None = None


def coordinates(vector: Sequence[Expr] | np.ndarray, mass: Expr, anchor: np.ndarray) -> list[Expr]:
    return [mass, *(entry - share * mass for entry, share in zip(vector[:-1], anchor[:-1], strict=True))]


def basis(anchor: np.ndarray) -> np.ndarray:
    """[o, j]."""
    last = len(anchor) - 1
    return table((last + 1, last + 1), lambda o, j: int(o == j - 1) - int(o == last) if j else anchor[o])


def completed(entries: Sequence[Expr], total: Expr) -> list[Expr]:
    return [*entries, total - sum(entries)]


def write_operators(model: pyo.ConcreteModel, tables: Tables, stationary: bool, anchors: np.ndarray, reach: Expr) -> Operators:
    """`reach` is 1 / alpha, which bounds the norm of each emission's pseudoinverse."""
    writer = Writer(model, "operators", "B(a, o) = next emission * transition * diag(emission of o) * pseudoinverse")
    H, _, _, O = tables.emission.shape
    emission = tables.emission[:, 0]
    first = [writer.define("first", (o,), _mixture(tables.initial, emission[0, :, o]), 0, 1) for o in range(O - 1)]
    steps = [
        _operator(writer, h, emission[h], tables.transition[h], emission[h + 1], anchors[h], reach)
        for h in range(min(1, H - 1) if stationary else H - 1)
    ]
    return Operators(completed(first, 1), steps * (H - 1) if stationary else steps, anchors)


def _mixture(weights: np.ndarray, values: np.ndarray) -> Expr:
    """The mean of values under a distribution, with one product fewer than there are weights."""
    return values[-1] + dot(weights[:-1], [value - values[-1] for value in values[:-1]])


def _pseudoinverse(writer: Writer, h: int, emission: np.ndarray, anchor: np.ndarray, reach: Expr) -> np.ndarray:
    """[s, j]: G times basis vector j, where G is the pseudoinverse of the matrix whose columns are the emissions."""
    S, O = emission.shape
    unknown = S - (S == O)  # the columns of a stochastic matrix's inverse sum to 1
    limit = [reach, *[2 * reach] * (O - 1)]
    inverse = np.empty((S, O), object)
    for j in range(O):
        column = [writer.variable("inverse", (h, s, j), -limit[j], limit[j], implicit=True) for s in range(unknown)]
        inverse[:, j] = completed(column, int(j == 0)) if S == O else column
    for s, t in np.ndindex(unknown, S):
        image = dot(inverse[s], coordinates(emission[t], 1, anchor))
        writer.require("left_inverse", (h, s, t), 0, image - int(s == t), 0)
    return inverse


def _operator(
    writer: Writer, h: int, emission: np.ndarray, transition: np.ndarray, after: np.ndarray, anchor: np.ndarray, reach: Expr
) -> np.ndarray:
    (S, O), A, vectors = emission.shape, len(transition), basis(anchor)
    inverse, wide = _pseudoinverse(writer, h, emission, anchor, reach), 2 * reach
    split = np.empty((O, S, O), object)  # [o, s, j]
    for s, j in np.ndindex(S, O):
        parts = [writer.define("split", (h, o, s, j), dot([emission[s, o]], [inverse[s, j]]), -wide, wide) for o in range(O - 1)]
        split[:, s, j] = [*parts, writer.define("split", (h, O - 1, s, j), inverse[s, j] - sum(parts), -wide, wide)]
    if S == O:
        projected = vectors
        for o, j in np.ndindex(O - 1, O):
            writer.imply("right_inverse", (h, o, j), 0, sum(split[o, :, j]) - vectors[o, j], 0)
    else:
        projected = table((O, O), lambda o, j: writer.define("projected", (h, o, j), sum(split[o, :, j]), -2, 2))
        for i, j in zip(*np.triu_indices(O, 1), strict=True):
            skew = dot(vectors[:, i], projected[:, j]) - dot(vectors[:, j], projected[:, i])
            writer.require("symmetric", (h, int(i), int(j)), 0, skew, 0)
        if os.environ.get("PE", "1") == "1":
            for s, o in np.ndindex(S, O):
                writer.imply("projection", (h, s, o), 0, dot(projected[o], coordinates(emission[s], 1, anchor)) - emission[s, o], 0)
    operator = np.empty((A, O, O, O), object)
    for a, i in np.ndindex(A, O - 1):
        ahead = [writer.define("ahead", (h, a, s, i), _mixture(transition[a, s], after[:, i]), 0, 1) for s in range(S)]
        spread = [writer.define("spread", (h, a, s, i), dot(transition[a, s, :-1] - transition[a, -1, :-1], after[:-1, i] - after[-1, i]) if os.environ.get("SP") else ahead[s] - ahead[-1], -1, 1) for s in range(S - 1)]
        for o in range(O):
            for j in range(O):
                entry = dot([ahead[-1], *spread], [projected[o, j], *split[o, :-1, j]])
                operator[a, o, i, j] = writer.define("B", (h, a, o, i, j), entry, -S * wide, S * wide)
            if os.environ.get("RLT", "1") == "1":
                for s in range(S):
                    image = dot(operator[a, o, i], coordinates(emission[s], 1, anchor))
                    writer.imply("on_emission", (h, a, o, i, s), 0, image - dot([ahead[s]], [emission[s, o]]), 0)
    for a, o, j in np.ndindex(A, O, O):
        operator[a, o, -1, j] = projected[o, j] - sum(operator[a, o, :-1, j])
    return operator


class OperatorFlow:
    """Block `histories`: the probability of each history, as a product of operators."""

    def __init__(self, model: pyo.ConcreteModel, operators: Operators) -> None:
        self.writer = Writer(model, "histories", "The probability of each history, as a product of operators")
        self.operators = operators
        self.first = OperatorBelief(self, 0, (), operators.first, 1)


class OperatorBelief:
    def __init__(self, flow: OperatorFlow, h: int, history: Index, chances: list[Expr], mass: Expr) -> None:
        self.flow, self.h, self.history, self.chances = flow, h, history, chances
        _, *tilts = coordinates(chances, mass, flow.operators.anchors[h])
        self.coordinates = [mass, *(flow.writer.define("tilt", (*history, j), x, -1, 1) for j, x in enumerate(tilts))]
        if os.environ.get("CONE") and flow.operators.shown and h:
            u = flow.operators.shown[h]
            flow.writer.imply("cone", (*history, 0), None, chances[0] - dot([u[0]], [mass]), 0)
            flow.writer.imply("cone", (*history, 1), 0, chances[0] - dot([u[1]], [mass]), None)

    def after(self, o: int, a: int) -> OperatorBelief:
        history, define = (*self.history, o, a), self.flow.writer.define
        images = [dot(row, self.coordinates) for row in self.flow.operators.steps[self.h][a, o, :-1]]
        chances = [define("chance", (*history, i), image, 0, 1) for i, image in enumerate(images)]
        chances.append(define("chance", (*history, len(images)), self.chances[o] - sum(chances), 0, 1))
        return OperatorBelief(self.flow, self.h + 1, history, chances, self.chances[o])

    def expect_next(self, o: int, a: int, payoff: Sequence[Expr]) -> Expr:
        excess = [worth - payoff[-1] for worth in payoff[:-1]]
        row = [dot(excess, column) for column in self.flow.operators.steps[self.h][a, o, :-1].T]
        expected = dot([payoff[-1]], [self.chances[o]]) + dot(row, self.coordinates)
        if os.environ.get("LAST", "1") == "1" and not is_constant(expected):
            expected = self.flow.writer.define("last_reward", (*self.history, o, a), expected, 0, 1)
            self.flow.writer.imply("at_most", (*self.history, o, a), None, expected - max(payoff) * self.chances[o], 0)
        return expected

    def expect_state(self, o: int, payoff: Sequence[Expr]) -> Expr:
        raise TypeError("operators say nothing of hidden states")

    def revealed(self, o: int) -> None:
        return None
