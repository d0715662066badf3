"""Optimisation-based bound tightening (OBBT) of one box, by proved steps, and the choice of a branching for the rest.

The box's lower end on the objective is the cutoff, so every step also discards what cannot beat the incumbent. In this
file, `gap` is the width of the objective's interval, and a `gain` is the share of a width that a step removed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.program.program import Program
from oom_milp.search._jit import entry_point, kernel
from oom_milp.search._relaxation.affine import (
    AffineForms,
    forward_sweep,
    linearize,
    linearize_between,
    new_forms,
)
from oom_milp.search._relaxation.graph import BINARY, PRODUCT, SUM, Graph
from oom_milp.search._relaxation.intervals import propagate, propagate_between
from oom_milp.search._relaxation.rows import Rows, new_rows, proved_bound, proved_range
from oom_milp.search._simplex.dual import maximize
from oom_milp.search._simplex.pricing import Scratch, new_scratch
from oom_milp.search._simplex.tableau import Tableau, new_tableau
from oom_milp.search._tree.branching import (
    NARROWEST,
    Scores,
    choose_branch,
    new_scores,
    pass_scores_down,
    score_errors,
)
from oom_milp.search._tree.record import Log, new_log, record
from oom_milp.search._tree.tactics import UNLIMITED, Tactics, tactics_for

CLOSED = -1  # in place of a quantity to branch on
EMPTIED = 2.0  # in place of a gain
MOST_PASSES = 20
OBJECTIVE_PRECISION, TIGHTENING_PRECISION = 0.008, 0.01  # to which an LP is solved, as a share of its target's width
LOOSE = 0.01  # the simplex's usual tolerance
SMALL_GAP, TINY_GAP = 0.01, 2e-4  # in the objective's unit
GOOD_PASS = 0.6  # another pass follows one that leaves less than this share of the gap
GOOD_MEAN_GAIN = 0.2  # or whose mean gain is above this
STALLED = 0.98  # the bound has stalled if this share of the parent's gap is left
LEAST_GAIN, GOOD_GAIN = 0.01, 0.05
LEAST_SCORE = 0.01  # the share of all scores that makes an end worth an LP
LEAST_ROOM = 0.1  # and the share of the width that must lie beyond every point seen


class Workspace(NamedTuple):
    """One thread's arrays. Compiled code allocates nothing."""

    forms: AffineForms
    lp: Tableau
    scratch: Scratch
    scores: Scores
    log: Log
    no_rows: Rows
    optimum: np.ndarray  # [quantity]: the relaxation's best point
    seen: np.ndarray  # [2, quantity]: the range of the LPs' optima, within which no tightening is possible
    operands: np.ndarray  # the quantities whose widths matter: the free ones, and the operands of nonlinear ones
    in_product: np.ndarray  # [quantity]: whether it is a factor of one
    tactics: Tactics
    halt: np.ndarray


def new_workspace(program: Program, graph: Graph, halt: np.ndarray) -> Workspace:
    count, tactics = len(graph.kind), tactics_for(program, graph)
    nonlinear = np.repeat(graph.kind > SUM, np.diff(graph.start))
    return Workspace(
        forms=new_forms(graph),
        lp=new_tableau(graph),
        scratch=new_scratch(graph),
        scores=new_scores(program, graph, tactics.other_priority),
        log=new_log(graph),
        no_rows=new_rows(graph, 0),
        optimum=np.zeros(count),
        seen=np.zeros((2, count)),
        operands=np.union1d(graph.operand[nonlinear], np.flatnonzero(graph.kind <= BINARY)[1:]).astype(np.int64),
        in_product=np.isin(np.arange(count), graph.operand[np.repeat(graph.kind == PRODUCT, np.diff(graph.start))]),
        tactics=tactics,
        halt=halt,
    )


# Constants are passed as np.float64 and np.bool_, or Numba would compile the callee again for each literal.


@kernel
def _update(graph: Graph, box: np.ndarray, forms: AffineForms, begin: int, end: int) -> bool:
    """The intervals and forms of some quantities, after those of earlier ones. False if the box is empty."""
    if not propagate_between(graph, box, begin, end):
        return False
    linearize_between(graph, box, forms, begin, end)
    return True


@kernel
def move_end(graph: Graph, box: np.ndarray, space: Workspace, target: int, rows: Rows, least_gain: float) -> float:
    """Move one end to what the multipliers prove. Returns the gain, or EMPTIED."""
    q, side, sign = target // 2, target % 2, 2 * (target % 2) - 1
    bound = proved_bound(graph, box, space.forms, target, rows, space.scratch.weights)
    gain = (sign * box[side, q] - bound) / (box[1, q] - box[0, q] + 1e-300)
    if not gain > least_gain or not record(graph, space.log, target, sign * bound, rows):
        return 0.0
    box[side, q] = sign * bound
    return min(gain, 1.0) if _update(graph, box, space.forms, q, len(graph.kind)) else EMPTIED


@kernel
def _tighten_by_forms(graph: Graph, box: np.ndarray, space: Workspace) -> bool:
    """Bound each operand by affine arithmetic alone, first to last. False if the box is empty."""
    weights, updated = space.scratch.weights, np.int64(0)
    weights[:] = 0.0
    for q in space.operands:
        if graph.kind[q] <= BINARY or space.halt[0]:
            continue
        if not _update(graph, box, space.forms, updated, q + 1):
            return False
        updated = q
        if not space.in_product[q] and (box[0, q] >= 0 or box[1, q] <= 0):  # only its sign mattered
            continue
        ends = proved_range(graph, space.forms, q, weights)
        worthwhile = space.tactics.least_gain * (box[1, q] - box[0, q]) + NARROWEST * graph.unit[q]
        for side in range(2):
            gains = (2 * side - 1) * (box[side, q] - ends[side]) > worthwhile
            decides = not space.in_product[q] and (2 * side - 1) * ends[side] <= 0
            if (gains or decides) and record(graph, space.log, 2 * q + side, ends[side], space.no_rows):
                box[side, q] = ends[side]
    return _update(graph, box, space.forms, updated, len(graph.kind))


@kernel
def _tighten_by_simplex(
    graph: Graph, box: np.ndarray, space: Workspace, least_score: float, stalled: bool, fine: bool, most_pivots: int
) -> tuple[float, int]:
    """Bound the operands that score enough, first to last. If `stalled`, so does every free quantity.

    Returns the mean gain (or EMPTIED), and the pivots.
    """
    seen, values = space.seen, space.scratch.values
    gains, lps, pivots, limit = 0.0, 0, 0, UNLIMITED if fine else space.tactics.most_pivots
    precision, tolerance = np.float64(TIGHTENING_PRECISION), min(LOOSE / 4 if fine else np.inf, space.tactics.tolerance)
    for q in range(len(values)):
        seen[0, q] = seen[1, q] = space.optimum[q]
    for q in space.operands:
        for side in range(2):
            target, width = 2 * q + side, box[1, q] - box[0, q]
            room = min((2 * side - 1) * (box[side, q] - seen[side, q]) / width, 1.0)
            promising = space.scores.total[q] * room > least_score or (stalled and graph.kind[q] <= BINARY)
            if not (
                lps < space.tactics.most_lps and width > NARROWEST * graph.unit[q] and room > LEAST_ROOM and promising
            ):
                continue
            lps += 1
            if space.halt[0] or pivots >= most_pivots:
                continue
            made, solved = maximize(
                graph, box, space.forms, space.lp, space.scratch, target, precision, tolerance, limit, space.halt
            )
            pivots += made
            gain = move_end(graph, box, space, target, space.lp.rows, np.float64(LEAST_GAIN))
            if gain == EMPTIED:
                return EMPTIED, pivots
            gains += gain
            if solved:
                for x in range(len(values)):
                    seen[0, x], seen[1, x] = min(seen[0, x], values[x]), max(seen[1, x], values[x])
    return gains / max(lps, 1), pivots


@kernel
def _objective_tolerance(gap: float, errors: float, unexplained: bool) -> float:
    """The simplex's tolerance for the objective's LP, from a gap and errors in the objective's unit.

    Constraints are enforced closely only for a tiny gap, or for a small one that the products' errors do not explain.
    They are enforced ever more closely as the box shrinks, or no branching would help.
    """
    close = gap < (SMALL_GAP if unexplained else TINY_GAP)
    return min(min(OBJECTIVE_PRECISION, gap / 2) if close else LOOSE, errors + gap / 1000)


@entry_point
def apply_multipliers(graph: Graph, box: np.ndarray, space: Workspace, rows: Rows) -> bool:
    """Lower the objective's bound to what a solver's multipliers prove. False if that closes the box."""
    return move_end(graph, box, space, 2 * graph.objective + 1, rows, np.float64(0)) != EMPTIED


@entry_point
def refresh(graph: Graph, box: np.ndarray, space: Workspace) -> bool:
    """Bring the intervals and forms up to date, and tighten by those alone. False if the box is empty."""
    return _update(graph, box, space.forms, np.int64(0), len(graph.kind)) and _tighten_by_forms(graph, box, space)


@entry_point
def tighten_operands(
    graph: Graph, box: np.ndarray, space: Workspace, most_pivots: int, most_passes: int
) -> tuple[bool, int]:
    """With no objective to guide it, every operand counts alike. Returns whether any point is left, and the pivots."""
    pivots, no = 0, np.bool_(False)
    if not propagate(graph, box):
        return False, pivots
    linearize(graph, box, space.forms)
    space.scores.total[:] = 1.0
    for _ in range(most_passes):
        for q in range(len(space.optimum)):
            space.optimum[q] = (box[0, q] + box[1, q]) / 2
        if not _tighten_by_forms(graph, box, space):
            return False, pivots
        mean_gain, made = _tighten_by_simplex(graph, box, space, np.float64(0), no, no, most_pivots - pivots)
        pivots += made
        if mean_gain == EMPTIED:
            return False, pivots
        if mean_gain < GOOD_GAIN:
            break
    return True, pivots


def tighten_box(
    graph: Graph, box: np.ndarray, space: Workspace, most_pivots: int = UNLIMITED
) -> tuple[int, float, int, bool]:
    """Tighten `box` in place. Each pass bounds the objective, and then the operands that hold that bound up.

    After `most_pivots`, it only bounds the objective once more.
    Returns the quantity to branch on (or CLOSED, or NO_BRANCH), where, the pivots, and whether the last LP was solved.
    """
    return _tighten_box(graph, box, space, most_pivots)  # Numba would compile it again for an omitted argument


@entry_point
def _tighten_box(graph: Graph, box: np.ndarray, space: Workspace, most_pivots: int) -> tuple[int, float, int, bool]:
    forms, lp, scores, q = space.forms, space.lp, space.scores, graph.objective
    pivots, solved, precision = 0, True, np.float64(OBJECTIVE_PRECISION)
    if not propagate(graph, box):
        return CLOSED, 0.0, pivots, solved
    linearize(graph, box, forms)
    inherited = gap = box[1, q] - box[0, q]
    explained = unexplained = mean_gain = 0.0  # the first two are parts of the gap, by the dual scores
    errors = np.inf
    for passes in range(MOST_PASSES + 1):
        if not _tighten_by_forms(graph, box, space):
            return CLOSED, 0.0, pivots, solved
        tolerance = _objective_tolerance(gap / graph.unit[q], errors / graph.unit[q], unexplained > 0)
        limit = UNLIMITED if gap < TINY_GAP * graph.unit[q] else space.tactics.most_pivots
        made, solved = maximize(
            graph, box, forms, lp, space.scratch, 2 * q + 1, precision, tolerance, limit, space.halt
        )
        pivots += made
        forward_sweep(graph, forms, lp.point, space.optimum)
        if move_end(graph, box, space, 2 * q + 1, lp.rows, np.float64(0)) == EMPTIED:
            return CLOSED, 0.0, pivots, solved
        before, gap = gap, box[1, q] - box[0, q]
        explained, errors = score_errors(graph, forms, scores, space.optimum, space.scratch.weights, lp.rows)
        unexplained = max(gap / 2 - explained, 0.0)
        paid_off = passes == 0 or gap < GOOD_PASS * before or mean_gain > GOOD_MEAN_GAIN
        if passes == MOST_PASSES or space.halt[0] or pivots >= most_pivots or not paid_off:
            break
        pass_scores_down(graph, box, forms, scores, unexplained + 0.3 * explained, np.bool_(False))
        all_scores = 2 * (unexplained + 1.3 * explained)  # a product's score goes to both of its operands
        stalled, fine = gap > STALLED * inherited, gap < TINY_GAP * graph.unit[q]
        mean_gain, made = _tighten_by_simplex(
            graph, box, space, LEAST_SCORE * all_scores, stalled, fine, most_pivots - pivots
        )
        pivots += made
        if mean_gain == EMPTIED:
            return CLOSED, 0.0, pivots, solved
    # Branching on a derived quantity need not converge, so it is tried only while the bound is moving.
    moving = gap < STALLED * inherited
    pass_scores_down(graph, box, forms, scores, unexplained + 0.02 * explained, moving)
    quantity, at = choose_branch(graph, box, scores, space.optimum, moving)
    return quantity, at, pivots, solved
