"""Shrinking one box by proved steps, and choosing where to split what is left.

The box's lower end on the objective is the cutoff, so every tightening also discards what cannot beat the incumbent.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.program.program import Program
from oom_milp.search.blame import NARROWEST, Blame, charge, choose_split, count_unknowns, new_blame, spread_blame
from oom_milp.search.graph import BINARY, SUM, Graph, Planes, linearize, new_planes, propagate, pull, push
from oom_milp.search.jit import entry_point, kernel
from oom_milp.search.pricing import Scratch, new_scratch
from oom_milp.search.record import Log, new_log, record
from oom_milp.search.rows import Rows, proved_bound
from oom_milp.search.simplex import maximize
from oom_milp.search.tableau import Tableau, new_tableau

CLOSED = -1
EMPTIED = 2.0  # in place of the share of a width that a step removed
MOST_PASSES = 20
OBJECTIVE_PRECISION, TIGHTENING_PRECISION = 0.004, 0.01
SMALL_GAP, TINY_GAP, LOOSE = 0.01, 2e-4, 0.01
GOOD_PASS = 0.7  # another pass follows one that leaves less than this share of the gap
GOOD_MEAN_GAIN = 0.2  # or that takes more than this share off the widths
LEAST_GAIN, GOOD_GAIN = 0.01, 0.05  # shares of a width
LEAST_PROMISE = 0.01  # the share of all blame that makes an end worth a linear program
LONGEST_REST = 3


class Workspace(NamedTuple):
    planes: Planes
    lp: Tableau
    scratch: Scratch
    blame: Blame
    log: Log
    optimum: np.ndarray  # [quantity]: the relaxation's best point
    reached: np.ndarray  # [2, quantity]: the range of the points seen, within which no tightening is possible
    rests: (
        np.ndarray
    )  # [2, target]: turns still to sit out after a failure, and that rest's length; children inherit it
    operands: np.ndarray  # the quantities whose widths matter: the free ones, and those of products and gates
    budget: int  # linear programs in one pass
    halt: np.ndarray


def new_workspace(program: Program, graph: Graph, halt: np.ndarray) -> Workspace:
    count, unknowns = len(graph.kind), count_unknowns(program, graph)
    nonlinear = np.repeat(graph.kind > SUM, np.diff(graph.start))
    operands = np.union1d(graph.operand[nonlinear], np.flatnonzero(graph.kind <= BINARY)[1:]).astype(np.int64)
    # With very few unknowns, splitting them is cheaper than tightening much else.
    budget = min(unknowns * (unknowns + 1), 50 + 2 * unknowns) + 2 * len(program.implicit)
    parts = new_planes(graph), new_tableau(graph), new_scratch(graph), new_blame(program, graph), new_log()
    rests = np.zeros((2, 2 * count), np.uint8)
    return Workspace(*parts, np.zeros(count), np.zeros((2, count)), rests, operands, budget, halt)


@kernel
def _tighten(graph: Graph, box: np.ndarray, work: Workspace, target: int, rows: Rows, least_gain: float) -> float:
    """Move one end to what the multipliers prove. Returns the share of the width that went, or EMPTIED."""
    q, side, sign = target // 2, target % 2, 2 * (target % 2) - 1
    bound = proved_bound(graph, box, work.planes, target, rows, work.scratch.weights)
    gain = (sign * box[side, q] - bound) / (box[1, q] - box[0, q] + 1e-300)
    if not gain > least_gain or not record(graph, work.log, target, sign * bound, rows):
        return 0.0
    box[side, q] = sign * bound
    if not propagate(graph, box):
        return EMPTIED
    linearize(graph, box, work.planes)
    return min(gain, 1.0)


@kernel
def _tighten_by_planes(graph: Graph, box: np.ndarray, work: Workspace) -> bool:
    """Bound each operand by substitution alone, which costs about one pivot. False if the box is empty."""
    weights, rows = work.scratch.weights, work.lp.rows
    rows.code[:] = -1
    for q in work.operands:
        if graph.kind[q] > BINARY and not work.halt[0]:
            weights[:] = 0.0
            weights[q] = 1.0
            middle, reach = pull(graph, work.planes, weights[: q + 1]), 0.0
            for x in graph.owner:
                reach += abs(weights[x]) * work.planes.noise[x]
            for side in range(2):
                gain = (2 * side - 1) * (box[side, q] - middle) - reach
                worthwhile = gain > GOOD_GAIN * (box[1, q] - box[0, q]) + NARROWEST
                if worthwhile and _tighten(graph, box, work, 2 * q + side, rows, np.float64(LEAST_GAIN)) == EMPTIED:
                    return False
    return True


@kernel
def _tighten_by_simplex(
    graph: Graph, box: np.ndarray, work: Workspace, least_promise: float, stuck: bool
) -> tuple[float, int]:
    """Bound the operands that are most to blame, first to last. If `stuck`, so is every free quantity.

    Returns the mean share of a width that went (or EMPTIED), and the pivots.
    """
    reached, rests, values, pivots, budget = work.reached, work.rests, work.scratch.values, 0, work.budget
    gained, slack = 0.0, LOOSE / 4 if box[1, graph.objective] - box[0, graph.objective] < TINY_GAP else 2 * LOOSE
    for q in range(len(values)):
        reached[0, q] = reached[1, q] = work.optimum[q]
    for q in work.operands:
        for side in range(2):
            target, width = 2 * q + side, box[1, q] - box[0, q]
            room = min((2 * side - 1) * (box[side, q] - reached[side, q]) / width, 1.0)
            promising = work.blame.total[q] * room > least_promise or (stuck and graph.kind[q] <= BINARY)
            if not (budget and width > NARROWEST and room > 0.1 and promising):
                continue
            budget -= 1
            if rests[0, target] or work.halt[0]:
                rests[0, target] = max(rests[0, target], 1) - 1
                continue
            precision = np.float64(TIGHTENING_PRECISION)
            made, solved = maximize(graph, box, work.planes, work.lp, work.scratch, target, precision, slack, work.halt)
            pivots, gain = pivots + made, _tighten(graph, box, work, target, work.lp.rows, np.float64(LEAST_GAIN))
            if gain == EMPTIED:
                return EMPTIED, pivots
            gained += gain
            rests[:, target] = 0 if gain > GOOD_GAIN else min(2 * rests[1, target] + 1, LONGEST_REST)
            for x in range(len(values) if solved else 0):
                reached[0, x], reached[1, x] = min(reached[0, x], values[x]), max(reached[1, x], values[x])
    return gained / max(work.budget - budget, 1), pivots


@entry_point
def apply_multipliers(graph: Graph, box: np.ndarray, work: Workspace, rows: Rows) -> bool:
    """Lower the objective's bound to what a solver's multipliers prove. False if that closes the box."""
    return _tighten(graph, box, work, 2 * graph.objective + 1, rows, np.float64(0)) != EMPTIED


@entry_point
def contract(graph: Graph, box: np.ndarray, work: Workspace) -> tuple[int, float, int, bool]:
    """Tighten `box` in place.

    Returns the quantity to split (or CLOSED, or NO_SPLIT), where, the pivots, and whether the last LP was solved.
    """
    planes, lp, blame, q, pivots, solved = work.planes, work.lp, work.blame, graph.objective, 0, True
    work.log.used[:] = 0
    if not propagate(graph, box):
        return CLOSED, 0.0, pivots, solved
    linearize(graph, box, planes)
    inherited = gap = box[1, q] - box[0, q]
    explained = unexplained = gained = 0.0
    errors = np.inf
    for done in range(MOST_PASSES + 1):
        if not _tighten_by_planes(graph, box, work):
            return CLOSED, 0.0, pivots, solved
        # Rows are enforced closely only for a tiny gap, or a small one that the products' errors do not explain.
        slack = min(OBJECTIVE_PRECISION, gap / 2) if gap < (SMALL_GAP if unexplained else TINY_GAP) else LOOSE
        slack = min(slack, errors + gap / 1000)  # and ever more closely as the box shrinks, or no split would help
        made, solved = maximize(
            graph, box, planes, lp, work.scratch, 2 * q + 1, np.float64(OBJECTIVE_PRECISION), slack, work.halt
        )
        pivots += made
        push(graph, planes, lp.point, work.optimum)
        if _tighten(graph, box, work, 2 * q + 1, lp.rows, np.float64(0)) == EMPTIED:
            return CLOSED, 0.0, pivots, solved
        before, gap = gap, box[1, q] - box[0, q]
        explained, errors = charge(graph, planes, blame, work.optimum, work.scratch.weights, lp.rows)
        unexplained = max(gap / 2 - explained, 0.0)
        if done == MOST_PASSES or work.halt[0] or (done and not (gap < GOOD_PASS * before or gained > GOOD_MEAN_GAIN)):
            break
        spread_blame(graph, box, planes, blame, unexplained + 0.3 * explained, np.float64(0))
        gained, made = _tighten_by_simplex(
            graph, box, work, LEAST_PROMISE * 2 * (unexplained + 1.3 * explained), gap > 0.98 * inherited
        )
        pivots += made
        if gained == EMPTIED:
            return CLOSED, 0.0, pivots, solved
    # Splitting a derived quantity need not converge, so it is tried only while the bound is moving.
    keep = np.float64(gap < 0.98 * inherited)
    spread_blame(graph, box, planes, blame, unexplained + 0.02 * explained, keep)
    quantity, at = choose_split(graph, box, blame, work.optimum, keep)
    return quantity, at, pivots, solved
