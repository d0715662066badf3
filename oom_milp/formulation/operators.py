"""Block `operators`: B(a, o) = next emission * transition * diag(emission of o) * pseudoinverse, in the steps' frames.

Given the state s, let u[s] be the coordinates of this observation's law, and f[a, s] those of the next one's.
Coordinate 0 is 1. Let x[s, j] be the weight that the pseudoinverse gives state s for basis vector j. Then

    B(a, o) = sum over l of basis[o, l] * moment[a, l],    moment[a, l, i, j] = sum over s of f[a, s, i] u[s, l] x[s,
    j].

No emission has a singular value under alpha, so |x[:, j]|_2 <= |basis vector j|_2 / alpha.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyomo.environ as pyo

from oom_milp.formulation.frames import Frame
from oom_milp.formulation.tables import Tables
from oom_milp.program.exact import constant
from oom_milp.program.writer import Expr, Index, Writer, dot, table
from oom_milp.rational import root_above

RANGE_PRIORITY = 0.1  # with S < O the pseudoinverse is only known once the emission is, so that is split first


class Operators(NamedTuple):
    first: list[Expr]  # the coordinates of b_0
    steps: list[np.ndarray]  # [h][a, o, i, j]: coordinate i of B(a, o) times basis vector j
    frames: list[Frame]


def by_observation(writer: Writer, h: int, moment: np.ndarray, frame: Frame) -> np.ndarray:
    def entry(a: int, o: int, i: int, j: int) -> Expr:
        return writer.define("B", (h, a, o, i, j), dot(frame.basis[o], moment[a, :, i, j]))

    return table(moment.shape, entry)


def write_operators(
    model: pyo.ConcreteModel, tables: Tables, stationary: bool, frames: list[Frame], reach: Expr
) -> Operators:
    """`reach` is 1 / alpha."""
    writer = Writer(model, "operators", "B(a, o) = next emission * transition * diag(emission of o) * pseudoinverse")
    H, A, S, O = tables.emission.shape

    def coordinates(name: str, index: Index, tilts: Sequence[Expr], h: int) -> list[Expr]:
        extent = frames[h].extent
        return [1, *(writer.define(name, (*index, l), tilt, -extent[l], extent[l]) for l, tilt in enumerate(tilts, 1))]

    def mixture(name: str, index: Index, weights: np.ndarray, h: int) -> list[Expr]:
        means = [last + dot(weights[:-1], [other - last for other in others]) for *others, last in u[h].T[1:]]
        return coordinates(name, index, means, h)

    u = [
        np.array(
            [coordinates("u", (h, s), frames[h].tilts(row), h) for s, row in enumerate(tables.emission[h, 0])], object
        )
        for h in range(1 if stationary else H)
    ] * (H if stationary else 1)
    steps = []
    for h in range(min(1, H - 1) if stationary else H - 1):
        f = np.array([mixture("f", (h, a, s), tables.transition[h, a, s], h + 1) for a, s in np.ndindex(A, S)], object)
        write = _square_moments if S == O else _tall_moments
        moment = write(writer, h, u[h], f.reshape(A, S, O), frames[h : h + 2], reach)
        steps.append(by_observation(writer, h, moment, frames[h]))
        for (a, o, i, j), entry in np.ndenumerate(steps[-1] if S < O else []):
            limit = constant(root_above(S)) * frames[h + 1].extent[i] * reach * frames[h].length[j]
            writer.imply("B_range", (h, a, o, i, j), -limit, entry, limit)
    return Operators(mixture("first", (), tables.initial, 0), steps * (H - 1) if stationary else steps, frames)


def _square_moments(
    writer: Writer, h: int, u: np.ndarray, f: np.ndarray, frames: list[Frame], reach: Expr
) -> np.ndarray:
    """With S = O, any values on the states are a linear function of u[s], whose coefficients are values @ x.

    Let K be those of f, and W those of u[l] * u[m]. Then moment = K W. The data pin K, and W depends on the emission
    alone.
    """
    (A, S, O), (frame, after) = f.shape, frames

    def interpolate(name: str, index: Index, values: Sequence[Expr], largest: Expr) -> list[Expr]:
        limits = [constant(root_above(S)) * largest * reach * length for length in frame.length]
        row = [writer.variable(name, (*index, j), -limit, limit, implicit=True) for j, limit in enumerate(limits)]
        for s in range(S):
            writer.require(f"{name}_fits", (*index, s), 0, dot(row, u[s]) - values[s], 0)
        return row

    W = table((O, O, O), lambda l, m, j: int(l + m == j))  # right where l or m is 0
    for l in range(1, O):
        for m in range(1, l + 1):
            products = [row[l] * row[m] for row in u]
            W[l, m] = W[m, l] = interpolate("W", (h, l, m), products, frame.extent[l] * frame.extent[m])
    moment = table((A, O, O, O), lambda a, l, i, j: int(l == j))  # right where i is 0
    for a in range(A):
        for i in range(1, O):
            K = interpolate("K", (h, a, i), list(f[a, :, i]), after.extent[i])
            for l, j in np.ndindex(O, O):
                moment[a, l, i, j] = writer.define("moment", (h, a, l, i, j), dot(K, W[l, :, j]))
    return moment


def _tall_moments(writer: Writer, h: int, u: np.ndarray, f: np.ndarray, frames: list[Frame], reach: Expr) -> np.ndarray:
    """With S < O, x is the left inverse of the emission that makes the projection onto its range symmetric."""
    (A, S, O), frame = f.shape, frames[0]
    root = constant(root_above(O))

    def unknowns(name: str, index: Index, limit: Expr) -> list[Expr]:
        ends = enumerate(limit * length for length in frame.length)
        return [
            writer.variable(name, (*index, j), -end, end, implicit=True, priority=RANGE_PRIORITY) for j, end in ends
        ]

    def over_states(values: np.ndarray, parts: Sequence[Expr], whole: Expr) -> Expr:
        """The sum of values[s] * part[s], given all parts but the last, and their total."""
        return dot([values[-1], *(value - values[-1] for value in values[:-1])], [whole, *parts])

    x = np.array([unknowns("inverse", (h, s), reach) for s in range(S - 1)], object).reshape(S - 1, O)
    mass = unknowns("mass", (h,), root)  # the sum of x over all states: the mass of a projected vector
    for t in range(S):
        for s, row in enumerate([*x, mass]):
            writer.require("left_inverse", (h, s, t), 0, dot(row, u[t]) - int(s in (t, S - 1)), 0)
    projected = np.empty((O, O), object)
    for l, j in np.ndindex(O, O):
        limit = root * frame.extent[l] * frame.length[j]
        projected[l, j] = writer.define(
            "projected", (h, l, j), over_states(u[:, l], list(x[:, j]), mass[j]), -limit, limit
        )
    images = [frame.vector(column) for column in projected.T]
    for j in range(O):
        for i in range(j):
            skew = dot(frame.basis[:, i], images[j]) - dot(frame.basis[:, j], images[i])
            writer.require("symmetric", (h, i, j), 0, skew, 0)
        for s in range(S if j else 0):
            writer.imply("in_range", (h, s, j), 0, dot(projected[j], u[s]) - u[s, j], 0)
    split = table((O, O, S - 1), lambda l, j, s: writer.define("split", (h, l, j, s), dot([u[s, l]], [x[s, j]])))

    def entry(a: int, l: int, i: int, j: int) -> Expr:
        return writer.define("moment", (h, a, l, i, j), over_states(f[a, :, i], split[l, j], projected[l, j]))

    return table((A, O, O, O), entry)
