"""A program in floating-point arrays, and the passes over it.

A box is an array [2, quantity] of lower and upper ends. On a box, every quantity is an affine function of its operands
plus one noise term in [-1, 1]: a product is the mid-plane of its McCormick envelope, and a gate its secant.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from oom_milp.program.program import Kind, Program
from oom_milp.search.jit import kernel

FREE, BINARY, SUM, PRODUCT, GATE = map(int, Kind)
EPSILON = 2.0**-52
TINY = 2.0**-100  # above all that underflow, or the checker's fixed point, can lose
SPAN_SHARE = 1 / 32  # the checker also substitutes the planes into what rounding takes from the weights
GATE_GRID, GATE_EDGE = 65536.0, 1e-9  # as the certificate's format fixes a gate's slope


class Graph(NamedTuple):
    kind: np.ndarray  # [quantity]
    start: np.ndarray  # [quantity + 1], into the terms
    operand: np.ndarray  # [term]
    coefficient: np.ndarray  # [term]
    owner: np.ndarray  # [column]: the quantities that are not sums, each of which has a noise term
    shape: np.ndarray  # [set]
    set_start: np.ndarray  # [set + 1], into the members
    member: np.ndarray
    weight: np.ndarray  # [member]
    centre: np.ndarray  # [member]
    level: np.ndarray  # [set]
    objective: int
    rounding: float  # a bound's rounding error is below this share of the sum of its terms' sizes


class Planes(NamedTuple):
    """quantity = offset + the sum of slope * operand + noise * (a number in [-1, 1])."""

    slope: np.ndarray  # [term]
    offset: np.ndarray  # [quantity]
    noise: np.ndarray
    size: np.ndarray  # the sum of the magnitudes of all that enters that equation
    span: np.ndarray  # a bound on the magnitude of the affine function, with nothing cancelled
    spread: np.ndarray  # the width that its operands' intervals allow it


def new_graph(program: Program) -> Graph:
    quantities, sets = program.quantities, program.sets
    terms = [len(quantity.operands) for quantity in quantities]
    longest_sum = len(quantities) + sum(terms) + sum(len(convex.members) for convex in sets)
    return Graph(
        kind=np.array([quantity.kind for quantity in quantities], np.uint8),
        start=np.cumsum([0, *terms], dtype=np.uint32),
        operand=np.array([operand for quantity in quantities for operand in quantity.operands], np.uint32),
        coefficient=np.array([c for q in quantities for c in q.coefficients or [0] * len(q.operands)], float),
        owner=np.array([i for i, quantity in enumerate(quantities) if i and quantity.kind != Kind.SUM], np.uint32),
        shape=np.array([convex.shape for convex in sets], np.uint8),
        set_start=np.cumsum([0, *(len(convex.members) for convex in sets)], dtype=np.uint32),
        member=np.array([member for convex in sets for member in convex.members], np.uint32),
        weight=np.array([w for convex in sets for w in convex.weights or [0] * len(convex.members)], float),
        centre=np.array([c for convex in sets for c in convex.centre or [0] * len(convex.members)], float),
        level=np.array([convex.level for convex in sets], float),
        objective=program.objective,
        rounding=(longest_sum + 1000) * EPSILON,
    )


def root_box(program: Program) -> np.ndarray:
    """The quantities' own intervals, rounded outward."""
    lows = [math.inf if quantity.low is None else -quantity.low for quantity in program.quantities]
    ends = np.array(
        [lows, [math.inf if quantity.high is None else quantity.high for quantity in program.quantities]], object
    )
    box = ends.astype(float)
    box = np.where(box == ends, box, np.nextafter(box, math.inf))
    return np.ascontiguousarray(box * [[-1], [1]])


def new_planes(graph: Graph) -> Planes:
    return Planes(graph.coefficient.copy(), *np.zeros((5, len(graph.kind))))


@kernel
def magnitude(box: np.ndarray, q: int) -> float:
    return max(-box[0, q], box[1, q])


@kernel
def propagate(graph: Graph, box: np.ndarray) -> bool:
    """One forward pass of interval arithmetic, rounded outward. False if the box is empty."""
    for q in range(len(graph.kind)):
        first, last, kind = graph.start[q], graph.start[q + 1], graph.kind[q]
        low, high, size = box[0, q], box[1, q], 0.0
        if kind == BINARY:
            low, high = np.ceil(low), np.floor(high)
        elif kind == SUM:
            low = high = 0.0
            for t in range(first, last):
                x, c = graph.operand[t], graph.coefficient[t]
                one, other = c * box[0, x], c * box[1, x]
                low, high, size = low + min(one, other), high + max(one, other), size + max(abs(one), abs(other))
        elif kind == GATE:
            low, high = max(box[0, graph.operand[first]], 0.0), max(box[1, graph.operand[first]], 0.0)
        elif kind == PRODUCT:
            x, y = graph.operand[first], graph.operand[first + 1]
            a, b, c, d = box[0, x] * box[0, y], box[0, x] * box[1, y], box[1, x] * box[0, y], box[1, x] * box[1, y]
            low, high = min(min(a, b), min(c, d)), max(max(a, b), max(c, d))
            size = max(-low, high)
            if x == y:
                low = max(low, 0.0)
        pad = (last - first + 2) * EPSILON * size + TINY if kind in (SUM, PRODUCT) else 0.0
        box[0, q], box[1, q] = max(box[0, q], low - pad), min(box[1, q], high + pad)
        if box[0, q] > box[1, q]:
            return False
    return True


@kernel
def linearize(graph: Graph, box: np.ndarray, planes: Planes) -> None:
    for q in range(len(graph.kind)):
        first, kind = graph.start[q], graph.kind[q]
        offset = noise = size = 0.0
        if kind == PRODUCT:
            x, y = graph.operand[first], graph.operand[first + 1]
            planes.slope[first], planes.slope[first + 1] = (box[0, y] + box[1, y]) / 2, (box[0, x] + box[1, x]) / 2
            offset = -planes.slope[first] * planes.slope[first + 1]
            noise = (box[1, x] - box[0, x]) * (box[1, y] - box[0, y]) / 4
            size = 8 * magnitude(box, x) * magnitude(box, y)
            if x == y:  # a square never lies under its tangent
                noise /= 2
                offset += noise
        elif kind == GATE:
            low, high = box[0, graph.operand[first]], box[1, graph.operand[first]]
            slope = 0.0 if high <= GATE_EDGE else 1.0
            if high > GATE_EDGE and low < -GATE_EDGE:
                slope = np.floor(high / (high - low) * GATE_GRID + 0.5) / GATE_GRID
            planes.slope[first] = slope
            offset = noise = max(0.0, -slope * low, (1 - slope) * high) / 2
            size = 2 * max(-low, high)
        elif kind == SUM:
            for t in range(first, graph.start[q + 1]):
                size += abs(planes.slope[t]) * magnitude(box, graph.operand[t])
        else:
            offset, noise = (box[0, q] + box[1, q]) / 2, (box[1, q] - box[0, q]) / 2
        span, spread = abs(offset) + noise, 2 * noise
        for t in range(first, graph.start[q + 1]):
            x, steepness = graph.operand[t], abs(planes.slope[t])
            span, spread = span + steepness * planes.span[x], spread + steepness * (box[1, x] - box[0, x])
        planes.offset[q], planes.noise[q], planes.span[q], planes.spread[q] = offset, noise, span, spread
        planes.size[q] = size + 2 * magnitude(box, q) + span * SPAN_SHARE


@kernel
def push(graph: Graph, planes: Planes, point: np.ndarray, values: np.ndarray) -> None:
    """The quantities at a point of the noise terms."""
    values[0], column = 1.0, 0
    for q in range(1, len(values)):
        value = planes.offset[q]
        if graph.kind[q] != SUM:
            value += planes.noise[q] * point[np.uint32(column)]
            column += 1
        for t in range(graph.start[q], graph.start[q + 1]):
            value += planes.slope[t] * values[graph.operand[t]]
        values[q] = value


@kernel
def pull(graph: Graph, planes: Planes, weights: np.ndarray) -> float:
    """Substitute the planes into a weighted sum of quantities, last first.

    Afterwards the sum is the returned constant plus the sum of weights * noise * (its number in [-1, 1]).
    """
    constant = 0.0
    for position in range(len(weights) - 1, -1, -1):
        q = np.uint32(position)
        weight = weights[q]
        if weight != 0:
            constant += weight * planes.offset[q]
            for t in range(graph.start[q], graph.start[q + 1]):
                weights[graph.operand[t]] += weight * planes.slope[t]
    return constant
