"""A dual simplex over the noise terms, which finds good multipliers in microseconds. No bound depends on this file.

Every column is boxed, so the start, with no rows, is dual feasible. Violated rows enter one at a time: the ends of the
quantities' intervals, McCormick planes, and cuts. It may stop at any pivot, and its multipliers still give a bound.
"""

from __future__ import annotations

import numpy as np

from oom_milp.search.graph import Graph, Planes, pull, push
from oom_milp.search.jit import kernel
from oom_milp.search.pricing import Scratch, express, worst_column, worst_row
from oom_milp.search.rows import CUT, SEMIDEFINITE, TYPES, Rows, vector_length
from oom_milp.search.tableau import ROW, Tableau, add_multiple, flip, hold_row, inner, jitter, pivot, ratio_test

SHAKE = 1e-3  # the costs are perturbed by this share of the target's width in all
FAR = 1e6


@kernel
def _start(graph: Graph, planes: Planes, lp: Tableau, weights: np.ndarray, target: int, width: float) -> float:
    weights[:] = 0.0
    weights[target // 2] = 2 * (target % 2) - 1
    bound = pull(graph, planes, weights)
    for slot in range(len(lp.held)):
        cost = weights[graph.owner[slot]] * planes.noise[graph.owner[slot]]
        lp.held[slot], lp.point[slot], lp.rows.code[slot] = slot, np.sign(cost), -1
        lp.cost[slot] = cost + np.sign(cost) * SHAKE * width / len(lp.held) * jitter(slot)
        bound += abs(cost)
    return bound


@kernel
def _follow_ray(lp: Tableau, flips: int, fall: float, rest: float) -> int:
    """Nothing can repair the violation: raise its price until the bound falls by `fall`. Returns a slot for its row."""
    price = fall / rest
    for slot in lp.order[:flips]:
        price = max(price, lp.ratio[slot])
    add_multiple(lp.cost, -4 * price, lp.entering)
    for slot in range(len(lp.held)):
        if lp.held[slot] != ROW:
            lp.cost[slot] = -4 * price
            return slot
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
    planes: Planes,
    lp: Tableau,
    scratch: Scratch,
    target: int,
    precision: float,
    slack: float,
    halt: np.ndarray,
) -> tuple[int, bool]:
    """Leave in `lp.rows` multipliers for `proved_bound` on `target`, good to about `precision` of its width.

    Violations of about `slack` of a row's range are let pass. Returns the pivots made, and whether the relaxation was
    solved.
    """
    q, side, sign = target // 2, target % 2, 2 * (target % 2) - 1
    ceiling, floor = sign * box[side, q], sign * box[1 - side, q]  # a bound under the floor proves the box empty
    bound = _start(graph, planes, lp, scratch.weights, target, ceiling - floor)
    box[side, q] += sign * FAR  # or this end would soak up the whole multiplier, and hide what lies behind it
    most_pivots = 100 + (8 if q == graph.objective else 3) * len(lp.held)
    patience = (25 + len(lp.held) // 4) * (4 if q == graph.objective else 1)
    lines, pivots, last_progress, mark, solved = 0, 0, 0, np.inf, False
    while pivots < min(most_pivots, last_progress + patience) and lines < len(lp.basic) and not halt[0]:
        leaving, code, scale = worst_column(lp, lines, slack), -1, 1.0
        if leaving >= 0:
            violation = abs(lp.point[lp.basic[leaving]]) - 1
            lp.entering[:] = 0.0
            add_multiple(lp.entering, np.sign(lp.point[lp.basic[leaving]]), lp.lines[leaving])
        else:
            push(graph, planes, lp.point, scratch.values)
            code, violation = worst_row(
                graph, box, planes, lp, scratch, slack, precision * (min(bound, ceiling) - floor)
            )
            if code < 0:
                solved = True
                break
            scale = express(graph, box, planes, lp, scratch, code, lines)
        pivots += 1
        flips, slot, rest = ratio_test(graph, lp, violation * scale, ceiling - floor)
        flip(graph, lp, flips, lines)
        if slot < 0:
            slot, solved = _follow_ray(lp, flips, abs(bound - floor) + 1e-3, rest), True
        else:
            lp.move[slot] = -rest / lp.entering[slot]
            bound += inner(lp.cost, lp.move)
            lines = pivot(lp, slot, leaving, lines)
        if code >= 0 and slot >= 0:
            hold_row(graph, box, lp, slot, code, scratch.cut, scale)
        if solved or bound < floor - 3 * SHAKE * (ceiling - floor) - 1e-11:
            solved = True
            break
        if bound < mark - precision * (ceiling - floor):
            mark, last_progress = bound, pivots
    box[side, q] = sign * ceiling
    for slot in range(len(lp.held)):
        lp.rows.multiplier[slot] = -lp.cost[slot] * lp.row_scale[slot] if lp.held[slot] == ROW else 0.0
    _merge_cuts(graph, lp.rows)
    return pivots, solved
