"""Choosing what the dual simplex repairs next. No bound depends on this file."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.search.graph import GATE, PRODUCT, Graph, Planes, pull
from oom_milp.search.jit import kernel
from oom_milp.search.rows import (
    BALL,
    CUT,
    ENVELOPE,
    LOG_SUM,
    SEMIDEFINITE,
    TYPES,
    new_rows,
    subtract_row,
    vector_length,
)
from oom_milp.search.separate import envelope_excess, set_excess
from oom_milp.search.tableau import ROW, Tableau, add_multiple, inner

# Violations that are let pass, as shares of a range, for each unit of slack.
COLUMN_SLACK, ROW_SLACK, SET_SLACK = 10.0, 0.1, 3.0
LOG_SLACK = 10.0  # a sum of logarithms has many members, and its cuts converge slowly


class Scratch(NamedTuple):
    values: np.ndarray  # [quantity], at the simplex's point
    weights: np.ndarray  # [quantity]
    cut: np.ndarray  # the vector of the best cut so far
    trial: np.ndarray
    set_price: np.ndarray  # [set]: the sum of its cuts' multipliers
    matrix: np.ndarray


def new_scratch(graph: Graph) -> Scratch:
    (values, weights), (cut, trial) = np.zeros((2, len(graph.kind))), new_rows(graph, 2).vector
    return Scratch(values, weights, cut, trial, np.zeros(len(graph.shape)), np.zeros(2 * len(cut)))


@kernel
def worst_column(lp: Tableau, lines: int, slack: float) -> int:
    """The line whose basic column is most steeply out of [-1, 1], or -1."""
    leaving, steepest = -1, 0.0
    for line in range(lines):
        excess = abs(lp.point[lp.basic[line]]) - 1
        if excess > COLUMN_SLACK * slack:
            excess /= np.sqrt(1 + inner(lp.lines[line], lp.lines[line]))
            if excess > steepest:
                leaving, steepest = line, excess
    return leaving


@kernel
def worst_row(
    graph: Graph, box: np.ndarray, planes: Planes, lp: Tableau, scratch: Scratch, slack: float, worthwhile: float
) -> tuple[int, float]:
    """The code of the row to add (or -1), and its violation.

    A McCormick plane comes first if it looks set to lower the bound by `worthwhile`.
    """
    values, prices = scratch.values, scratch.set_price
    code, violation, worst, gain = -1, 0.0, ROW_SLACK * slack, worthwhile
    prices[:] = 0.0
    for slot in range(len(lp.held)):
        if lp.held[slot] == ROW:
            if lp.rows.code[slot] % TYPES == CUT:
                prices[lp.rows.code[slot] // TYPES] -= lp.cost[slot] * lp.row_scale[slot]
        elif 2 * abs(lp.cost[slot]) > gain and graph.kind[graph.owner[lp.held[slot]]] == PRODUCT:
            q = graph.owner[lp.held[slot]]
            excess, kind = envelope_excess(graph, box, q, values)
            if excess > 1e-12 and excess * abs(lp.cost[slot]) > gain * planes.noise[q]:
                code, violation, gain = TYPES * q + kind, excess, excess * abs(lp.cost[slot]) / planes.noise[q]
    if code >= 0:
        return code, violation
    for q in range(1, len(values)):
        excess, span = max(box[0, q] - values[q], values[q] - box[1, q]), box[1, q] - box[0, q] + planes.spread[q] / 10
        if excess > worst * span + 1e-12:
            code, violation, worst = TYPES * q + (values[q] > box[1, q]), excess, excess / (span + 1e-12)
        if graph.kind[q] == GATE:
            excess = values[graph.operand[graph.start[q]]] - values[q]
            if excess > worst * 2 * planes.noise[q] + 1e-12:
                code, violation, worst = TYPES * q + ENVELOPE, excess, excess / (2 * planes.noise[q] + 1e-12)
    for index in range(len(graph.shape)):
        if graph.shape[index] == BALL:  # most hold, and this is quicker than a cut
            square = 0.0
            for i in range(graph.set_start[index], graph.set_start[index + 1]):
                square += values[graph.member[i]] ** 2
            if square <= (graph.level[index] * (1 + 2 * worst * (prices[index] <= 0))) ** 2:
                continue
        elif code >= 0 and (graph.shape[index] == SEMIDEFINITE or worst > 0.2):  # these cuts are dearer and weaker
            continue
        excess, depth = set_excess(graph, index, values, scratch.trial, scratch.matrix)
        tolerance = slack * (LOG_SLACK if graph.shape[index] == LOG_SUM else SET_SLACK)
        matters = excess * prices[index] > worthwhile or excess > tolerance * depth
        if matters and excess > 1e-14 and (code < 0 or excess > 2 * worst * depth):
            code, violation, worst = TYPES * index + CUT, excess, excess / (2 * depth)
            for i in range(vector_length(graph, code)):
                scratch.cut[i] = scratch.trial[i]
    return code, violation


@kernel
def express(
    graph: Graph, box: np.ndarray, planes: Planes, lp: Tableau, scratch: Scratch, code: int, lines: int
) -> float:
    """Write a row, scaled to unit size, to `lp.entering` in terms of the slots. Returns the scale."""
    weights, dense, size = scratch.weights, lp.move, 1e-30
    weights[:] = 0.0
    subtract_row(graph, box, code, scratch.cut, 1.0, weights)
    pull(graph, planes, weights)
    for column in range(len(dense)):
        dense[column] = -weights[graph.owner[column]] * planes.noise[graph.owner[column]]
        size += abs(dense[column])
    scale = 1 / size
    for slot in range(len(dense)):
        lp.entering[slot] = 0.0 if lp.held[slot] == ROW else dense[lp.held[slot]] * scale
    for line in range(lines):
        if dense[lp.basic[line]] != 0:
            add_multiple(lp.entering, dense[lp.basic[line]] * scale, lp.lines[line])
    return scale
