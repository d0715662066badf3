"""A bounded dual simplex over the noise symbols, which finds good multipliers in microseconds.

Substituting the affine forms of a box into one another makes every quantity an affine function x(e) of the noise
symbols e. To bound a quantity t from above (s = 1) or below (s = -1), that end of its interval is moved far out, and
the linear program is

    maximise    s x_t(e)
    subject to  -1 <= e <= 1
                low_q <= x_q(e) <= high_q        for each quantity q
                McCormick planes                 for some products; see below
                x_q(e) >= its operand            for each positive part q
                a . x(e) <= b                    for each tangent cut of a convex set.

Every symbol has two bounds, so the start, with each at its better bound and no other constraint, is dual feasible.
Violated constraints then enter one at a time. Every iterate is dual feasible, so the method may stop at any pivot, and
`proved_bound` turns its multipliers into a bound.

A product's form already holds it between two parallel planes. Its McCormick planes are tighter, but one enters only if
the product's symbol is nonbasic, with a reduced cost that promises a gain. The optimum can therefore lie above that of
the whole McCormick relaxation, which `_relaxation/highs.py` solves.
"""

from __future__ import annotations

import numpy as np

from oom_milp.search._jit import kernel
from oom_milp.search._relaxation.affine import (
    AffineForms,
    forward_sweep,
    reverse_sweep,
)
from oom_milp.search._relaxation.graph import Graph
from oom_milp.search._relaxation.rows import CUT, SEMIDEFINITE, TYPES, Rows, vector_length
from oom_milp.search._simplex.pricing import Scratch, worst_basic, worst_constraint, write_pivot_row
from oom_milp.search._simplex.tableau import (
    SLACK,
    Tableau,
    add_multiple,
    flip_bounds,
    inner,
    jitter,
    pivot,
    ratio_test,
    store_constraint,
)

PERTURBATION = 1e-3  # the costs are perturbed by this share of the target's width in all
FAR = 1e6  # a relaxed end is moved out by this many of its units


@kernel
def _start(graph: Graph, forms: AffineForms, lp: Tableau, weights: np.ndarray, target: int, width: float) -> float:
    """Put each symbol at its better bound. Returns the objective there."""
    weights[:] = 0.0
    weights[target // 2] = 2 * (target % 2) - 1
    bound = reverse_sweep(graph, forms, weights)
    for column in range(len(lp.nonbasic)):
        cost = weights[graph.symbol_quantity[column]] * forms.radius[graph.symbol_quantity[column]]
        lp.nonbasic[column], lp.point[column], lp.rows.code[column] = column, np.sign(cost), -1
        lp.cost[column] = cost + np.sign(cost) * PERTURBATION * width / len(lp.nonbasic) * jitter(column)
        bound += abs(cost)
    return bound


@kernel
def _follow_ray(lp: Tableau, flips: int, fall: float, remainder: float) -> int:
    """The LP is infeasible: follow the dual ray until the bound falls by `fall`. Returns a column for the slack."""
    price = fall / remainder
    for column in lp.candidates[:flips]:
        price = max(price, lp.ratio[column])
    add_multiple(lp.cost, -4 * price, lp.pivot_row)
    for column in range(len(lp.nonbasic)):
        if lp.nonbasic[column] != SLACK:
            lp.cost[column] = -4 * price
            return column
    return -1


@kernel
def _merge_cuts(graph: Graph, rows: Rows) -> None:
    """Replace the cuts of one set by the cut at their weighted mean vector, which is stronger and shorter to write."""
    for r in range(len(rows.code)):
        code = rows.code[r]
        if code >= 0 and code % TYPES == CUT and rows.multiplier[r] > 0 and graph.shape[code // TYPES] != SEMIDEFINITE:
            for other in range(r + 1, len(rows.code)):
                if rows.code[other] == code and rows.multiplier[other] > 0:
                    rows.multiplier[r] += rows.multiplier[other]
                    share, rows.code[other] = rows.multiplier[other] / rows.multiplier[r], -1
                    for i in range(vector_length(graph, code)):
                        rows.vector[r, i] += share * (rows.vector[other, i] - rows.vector[r, i])


@kernel
def maximize(
    graph: Graph,
    box: np.ndarray,
    forms: AffineForms,
    lp: Tableau,
    scratch: Scratch,
    target: int,
    precision: float,
    tolerance: float,
    most_pivots: int,
    halt: np.ndarray,
) -> tuple[int, bool]:
    """Leave in `lp.rows` multipliers for `proved_bound` on `target`, good to about `precision` of its width.

    Violations of about `tolerance` of a row's range are let pass. Returns the pivots made, and whether the LP was
    solved.
    """
    q, side, sign = target // 2, target % 2, 2 * (target % 2) - 1
    ceiling, floor = sign * box[side, q], sign * box[1 - side, q]  # a bound under the floor proves the box empty
    bound = _start(graph, forms, lp, scratch.weights, target, ceiling - floor)
    # Relax the bound being tightened. If it stayed active, its multiplier alone would prove the old bound.
    box[side, q] += sign * FAR * graph.unit[q]
    most_pivots = min(most_pivots, 100 + (8 if q == graph.objective else 3) * len(lp.nonbasic))
    patience = (40 + 2 * len(lp.nonbasic) // 5) * (4 if q == graph.objective else 1)
    basics, pivots, solved = 0, 0, False
    last_progress, last_bound = 0, np.inf  # the pivot at which the bound last fell by much, and that bound
    while pivots < min(most_pivots, last_progress + patience) and basics < len(lp.basic) and not halt[0]:
        leaving, code, scale = worst_basic(lp, basics, tolerance), -1, 1.0
        if leaving >= 0:
            violation = abs(lp.point[lp.basic[leaving]]) - 1
            lp.pivot_row[:] = 0.0
            add_multiple(lp.pivot_row, np.sign(lp.point[lp.basic[leaving]]), lp.entries[leaving])
        else:
            forward_sweep(graph, forms, lp.point, scratch.values)
            code, violation = worst_constraint(
                graph, box, forms, lp, scratch, tolerance, precision * (min(bound, ceiling) - floor)
            )
            if code < 0:
                solved = True
                break
            scale = write_pivot_row(graph, box, forms, lp, scratch, code, basics)
        pivots += 1
        flips, column, remainder = ratio_test(graph, lp, violation * scale, ceiling - floor)
        flip_bounds(graph, lp, flips, basics)
        if column < 0:
            column, solved = _follow_ray(lp, flips, abs(bound - floor) + 1e-3 * graph.unit[q], remainder), True
        else:
            lp.step[column] = -remainder / lp.pivot_row[column]
            bound += inner(lp.cost, lp.step)
            basics = pivot(lp, column, leaving, basics)
        if code >= 0 and column >= 0:
            store_constraint(graph, box, lp, column, code, scratch.cut, scale)
        if solved or bound < floor - 3 * PERTURBATION * (ceiling - floor) - 1e-11 * graph.unit[q]:
            solved = True
            break
        if bound < last_bound - precision * (ceiling - floor):
            last_bound, last_progress = bound, pivots
    box[side, q] = sign * ceiling
    for column in range(len(lp.nonbasic)):
        lp.rows.multiplier[column] = -lp.cost[column] * lp.row_scale[column] if lp.nonbasic[column] == SLACK else 0.0
    _merge_cuts(graph, lp.rows)
    return pivots, solved
