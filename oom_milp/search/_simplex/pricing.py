"""Pricing: choosing the violated bound or constraint that the dual simplex repairs next."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.search._jit import kernel
from oom_milp.search._relaxation.affine import (
    AffineForms,
    reverse_sweep,
)
from oom_milp.search._relaxation.cuts import best_cut, worst_envelope_row
from oom_milp.search._relaxation.graph import POSITIVE_PART, PRODUCT, Graph
from oom_milp.search._relaxation.rows import (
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
from oom_milp.search._simplex.tableau import SLACK, Tableau, add_multiple, inner

# Violations that are let pass, as shares of a range, for each unit of tolerance.
SYMBOL_TOLERANCE, ROW_TOLERANCE, SET_TOLERANCE = 30.0, 0.1, 1.0
LOG_TOLERANCE = 10.0  # a sum of logarithms has many members, and its cuts converge slowly
NEGLIGIBLE = 1e-12  # a violation that may be only rounding, in the quantity's unit
NEGLIGIBLE_CUT = 1e-14  # and for a convex set, whose members are probabilities or of their size


class Scratch(NamedTuple):
    values: np.ndarray  # [quantity], at the simplex's point
    weights: np.ndarray  # [quantity]
    cut: np.ndarray  # the vector of the best cut so far
    trial: np.ndarray
    set_price: np.ndarray  # [set]: the sum of its cuts' multipliers
    matrix: np.ndarray
    in_order: bool = False  # whether the first violated interval is repaired, and not the worst


def new_scratch(graph: Graph) -> Scratch:
    (values, weights), (cut, trial) = np.zeros((2, len(graph.kind))), new_rows(graph, 2).vector
    return Scratch(values, weights, cut, trial, np.zeros(len(graph.shape)), np.zeros(2 * len(cut)))


@kernel
def worst_basic(lp: Tableau, basics: int, tolerance: float) -> int:
    """The tableau row whose basic symbol is furthest out of [-1, 1], by dual steepest edge; or -1."""
    leaving, steepest = -1, 0.0
    for row in range(basics):
        excess = abs(lp.point[lp.basic[row]]) - 1
        if excess > SYMBOL_TOLERANCE * tolerance:
            excess /= np.sqrt(1 + inner(lp.entries[row], lp.entries[row]))
            if excess > steepest:
                leaving, steepest = row, excess
    return leaving


@kernel
def worst_constraint(
    graph: Graph,
    box: np.ndarray,
    forms: AffineForms,
    lp: Tableau,
    scratch: Scratch,
    tolerance: float,
    worthwhile: float,
) -> tuple[int, float]:
    """The code of the constraint to add (or -1), and its violation.

    A McCormick plane comes first if it looks set to lower the bound by `worthwhile`. Otherwise it is the interval, the
    positive part or the convex set that is violated by the largest share of its range.
    """
    values, prices = scratch.values, scratch.set_price
    code, violation, worst, gain = -1, 0.0, ROW_TOLERANCE * tolerance, worthwhile
    prices[:] = 0.0
    for column in range(len(lp.nonbasic)):
        if lp.nonbasic[column] == SLACK:
            if lp.rows.code[column] % TYPES == CUT:
                prices[lp.rows.code[column] // TYPES] -= lp.cost[column] * lp.row_scale[column]
        elif 2 * abs(lp.cost[column]) > gain and graph.kind[graph.symbol_quantity[lp.nonbasic[column]]] == PRODUCT:
            q = graph.symbol_quantity[lp.nonbasic[column]]
            excess, kind = worst_envelope_row(graph, box, q, values)
            if excess > NEGLIGIBLE * graph.unit[q] and excess * abs(lp.cost[column]) > gain * forms.radius[q]:
                code, violation, gain = TYPES * q + kind, excess, excess * abs(lp.cost[column]) / forms.radius[q]
    if code >= 0:
        return code, violation
    for q in range(1, len(values)):
        negligible = NEGLIGIBLE * graph.unit[q]
        excess = max(box[0, q] - values[q], values[q] - box[1, q])
        width = box[1, q] - box[0, q] + forms.implied_width[q] / 10  # so that an equation has one too
        if excess > worst * width + negligible and not (scratch.in_order and code >= 0):
            side = 1 if values[q] > box[1, q] else 0
            code, violation, worst = TYPES * q + side, excess, excess / (width + negligible)
        if graph.kind[q] == POSITIVE_PART:
            excess = values[graph.operand[graph.start[q]]] - values[q]
            if excess > worst * 2 * forms.radius[q] + negligible:
                code, violation, worst = TYPES * q + ENVELOPE, excess, excess / (2 * forms.radius[q] + negligible)
    for index in range(len(graph.shape)):
        if graph.shape[index] == BALL:  # most hold, and this is quicker than a cut
            square = 0.0
            for i in range(graph.set_start[index], graph.set_start[index + 1]):
                square += values[graph.member[i]] ** 2
            leeway = 0.0 if prices[index] > 0 else 2 * worst  # a ball that already binds gets none
            if square <= (graph.level[index] * (1 + leeway)) ** 2:
                continue
        elif code >= 0 and (graph.shape[index] == SEMIDEFINITE or worst > 0.2):  # these cuts are dearer and weaker
            continue
        excess, depth = best_cut(graph, index, values, scratch.trial, scratch.matrix)
        allowed = tolerance * (LOG_TOLERANCE if graph.shape[index] == LOG_SUM else SET_TOLERANCE)
        matters = excess * prices[index] > worthwhile or excess > allowed * depth
        if matters and excess > NEGLIGIBLE_CUT and (code < 0 or excess > 2 * worst * depth):
            code, violation, worst = TYPES * index + CUT, excess, excess / (2 * depth)
            for i in range(vector_length(graph, code)):
                scratch.cut[i] = scratch.trial[i]
    return code, violation


@kernel
def write_pivot_row(
    graph: Graph, box: np.ndarray, forms: AffineForms, lp: Tableau, scratch: Scratch, code: int, basics: int
) -> float:
    """Write a constraint, scaled to unit size, in terms of the nonbasic variables. Returns the scale."""
    weights, dense, size = scratch.weights, lp.step, 1e-30
    weights[:] = 0.0
    subtract_row(graph, box, code, scratch.cut, 1.0, weights)
    reverse_sweep(graph, forms, weights)
    for symbol in range(len(dense)):
        dense[symbol] = -weights[graph.symbol_quantity[symbol]] * forms.radius[graph.symbol_quantity[symbol]]
        size += abs(dense[symbol])
    scale = 1 / size
    for column in range(len(dense)):
        lp.pivot_row[column] = 0.0 if lp.nonbasic[column] == SLACK else dense[lp.nonbasic[column]] * scale
    for row in range(basics):
        if dense[lp.basic[row]] != 0:
            add_multiple(lp.pivot_row, dense[lp.basic[row]] * scale, lp.entries[row])
    return scale
