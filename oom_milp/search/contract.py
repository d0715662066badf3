"""Shrinking one box by proved steps, and choosing where to split what is left."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.search.graph import BINARY, FREE, GATE, PRODUCT, SUM, Graph, Planes, linearize, new_planes, propagate, push, root_box
from oom_milp.search.jit import entry_point, kernel
from oom_milp.search.record import Log, new_log, record
from oom_milp.search.rows import Rows, proved_bound
from oom_milp.search.simplex import Simplex, maximize, new_simplex

CLOSED, UNSOLVED = -1, -2
K={0:1e-3,1:1.,2:1e9,3:.1,4:.1,5:.7,6:60,7:.001,8:1.,9:1.,10:1e-9,11:2.,12:1e-3,13:.3,14:1.,15:1.,16:1.,17:0.,18:.005,19:.01,20:20,21:1,22:1.,23:0.,24:1e-3,25:1e-9,30:5,31:1,32:1,35:.002}


class Workspace(NamedTuple):
    planes: Planes
    lp: Simplex
    log: Log
    blame: np.ndarray  # [quantity]: the share of the bound's slack that its width causes
    reached: np.ndarray  # [2, quantity]: the range of the points seen, within which no tightening is possible
    optimum: np.ndarray  # [quantity]: the relaxation's best point
    yields: np.ndarray


def new_workspace(program, graph: Graph, halt, over={}) -> Workspace:
    k = np.zeros(50)
    for i, x in (K | over).items():
        k[i] = x
    lp, count = new_simplex(graph, halt, k), len(graph.kind)
    yields, box = np.ones(2 * count), root_box(program)
    for i, nm in enumerate(program.names):
        if graph.kind[i] == 0 and i:
            yields[count + i] = (k[30] if nm.startswith('emission') or "'emission" in nm else k[32] if nm.startswith('inverse') else 1)/(box[1,i]-box[0,i]+1e-9)**k[31]
    return Workspace(new_planes(graph), lp, new_log(), np.zeros(count), np.zeros((2, count)), np.zeros(count), yields)


@kernel
def tighten(graph: Graph, box: np.ndarray, work: Workspace, target: int, rows: Rows, least_gain: float) -> float:
    """Move one end of a quantity to what the multipliers prove. Returns the share of its width that went; above 1 if all."""
    q, side = target // 2, target % 2
    sign, width = 2 * side - 1, box[1, q] - box[0, q]
    bound = proved_bound(graph, box, work.planes, target, rows, work.lp.weights)
    gain, empty = (sign * box[side, q] - bound) / (width + 1e-300), bound < sign * box[1 - side, q]
    if not (empty or gain > least_gain) or not record(graph, work.log, target, sign * bound, rows):
        return 0.0
    box[side, q] = sign * bound
    return min(gain, 1.0) if _refresh(graph, box, work) else 2.0


@kernel
def _refresh(graph: Graph, box: np.ndarray, work: Workspace) -> bool:
    if not propagate(graph, box):
        return False
    linearize(graph, box, work.planes)
    return True


@kernel
def _assign_blame(graph: Graph, box: np.ndarray, work: Workspace) -> None:
    """Charge each product's and gate's part in the objective's bound to its operands."""
    work.blame[:] = 0.0
    values, weights, knobs = work.optimum, work.lp.weights, work.lp.knobs
    for r in range(len(work.lp.rows.code)):  # a McCormick plane takes its product's weight away
        code = work.lp.rows.code[r]
        if code >= 0 and 2 <= code % 8 < 6:
            weights[code // 8] = abs(weights[code // 8]) + work.lp.rows.multiplier[r]
    for q in graph.owner:
        first = graph.start[q]
        if graph.kind[q] == PRODUCT:
            x, y = graph.operand[first], graph.operand[first + 1]
            error = abs(values[q] - values[x] * values[y])
            share = (abs(weights[q]) + knobs[12]) * (knobs[13] * work.planes.noise[q] + error)
            work.blame[x] += share
            work.blame[y] += share
        elif graph.kind[q] == GATE:
            x = graph.operand[first]
            error = abs(values[q] - max(values[x], 0.0))
            work.blame[x] += knobs[14] * (abs(weights[q]) + knobs[12]) * (knobs[13] * work.planes.noise[q] + error)
        elif graph.kind[q] == BINARY:
            work.blame[q] += min(values[q], 1 - values[q])


@kernel
def _note_point(work: Workspace) -> None:
    for q in range(len(work.optimum)):
        work.reached[0, q] = min(work.reached[0, q], work.lp.values[q])
        work.reached[1, q] = max(work.reached[1, q], work.lp.values[q])


@kernel
def _most_promising(box: np.ndarray, work: Workspace) -> tuple[int, float]:
    best, promise = -1, 0.0
    for q in range(len(work.blame)):
        if work.blame[q] > promise and box[1, q] - box[0, q] > 1e-10:
            for side in range(2):
                room = (2 * side - 1) * (box[side, q] - work.reached[side, q]) / (box[1, q] - box[0, q])
                if room > work.lp.knobs[4] and work.blame[q] * min(room, 1.0) > promise:
                    best, promise = 2 * q + side, work.blame[q] * min(room, 1.0)
    return best, promise


@kernel
def _choose_split(graph: Graph, box: np.ndarray, work: Workspace, power: float) -> tuple[int, float]:
    """Pass the blame down to the free quantities, each sum's in proportion to its terms' widths."""
    blame, planes, knobs = work.blame, work.planes, work.lp.knobs
    best, most = UNSOLVED, 0.0
    for q in graph.owner:
        if graph.kind[q] == GATE:
            x = graph.operand[graph.start[q]]
            if box[0, x] < -1e-9 and box[1, x] > 1e-9 and blame[x] * knobs[8] > most:
                best, most = x, blame[x] * knobs[8]
    gate = best
    for q in range(len(blame) - 1, 0, -1):
        width = box[1, q] - box[0, q]
        if blame[q] <= 0 or width < 1e-10:
            continue
        if graph.kind[q] <= BINARY:
            if blame[q] * width ** knobs[16] * work.yields[len(blame) + q] > most:
                best, most = q, blame[q] * width ** knobs[16] * work.yields[len(blame) + q]
            continue
        spread = 1e-300
        for t in range(graph.start[q], graph.start[q + 1]):
            spread += abs(planes.slope[t]) * (box[1, graph.operand[t]] - box[0, graph.operand[t]])
        passed = blame[q] * min(1.0, width / spread) ** power
        if (blame[q] - passed) * knobs[15] > most:
            best, most = q, (blame[q] - passed) * knobs[15]
        for t in range(graph.start[q], graph.start[q + 1]):
            x = graph.operand[t]
            blame[x] += passed * abs(planes.slope[t]) * (box[1, x] - box[0, x]) / spread
    if best == gate:
        return best, 0.0
    middle = (box[0, best] + box[1, best]) / 2
    return best, middle + knobs[17] * (min(max(work.optimum[best], box[0, best]), box[1, best]) - middle)


@entry_point
def apply_multipliers(graph: Graph, box: np.ndarray, work: Workspace, rows: Rows) -> bool:
    """Lower the objective's bound to what a solver's multipliers prove. False if that closes the box."""
    return tighten(graph, box, work, np.int64(2 * graph.objective + 1), rows, 0.0) <= 1


@entry_point
def contract(graph: Graph, box: np.ndarray, work: Workspace) -> tuple[int, float, int, bool]:
    """Tighten `box` in place. Returns the quantity to split (or CLOSED), where, and the pivots made."""
    lp, objective, pivots, knobs = work.lp, graph.objective, 0, work.lp.knobs
    work.log.used[:] = 0
    most_pivots, solved = 100 + 3 * len(graph.owner), True
    if not _refresh(graph, box, work):
        return CLOSED, 0.0, pivots, solved
    for sweep in range(21):
        before = box[1, objective] - box[0, objective]
        made, solved = maximize(graph, box, work.planes, lp, 2 * objective + 1, most_pivots, knobs[18])
        pivots += made
        push(graph, work.planes, lp.point, lp.values)
        if tighten(graph, box, work, 2 * objective + 1, lp.rows, 0.0) > 1:
            return CLOSED, 0.0, pivots, solved
        for q in range(len(work.optimum)):
            work.optimum[q] = work.reached[0, q] = work.reached[1, q] = lp.values[q]
        _assign_blame(graph, box, work)
        if sweep >= knobs[20] or lp.halt[0] or (sweep and not box[1, objective] - box[0, objective] < knobs[5] * before):
            break
        total = 0.0
        for q in range(len(work.blame)):
            work.yields[q] = work.blame[q]
            total += work.blame[q]
        _choose_split(graph, box, work, 0.0)
        for q in range(len(work.blame)):
            work.blame[q] = work.blame[q] * knobs[22] + knobs[35] * total if graph.kind[q] <= BINARY else work.yields[q] + (work.blame[q] - work.yields[q]) * knobs[23]
        for _ in range(int(knobs[6])):
            target, promise = _most_promising(box, work)
            if promise <= knobs[7] * total or lp.halt[0]:
                break
            made, ended = maximize(graph, box, work.planes, lp, target, most_pivots, knobs[19])
            pivots += made
            gain = tighten(graph, box, work, target, lp.rows, 0.01)
            if gain > 1:
                return CLOSED, 0.0, pivots, solved
            if ended:
                _note_point(work)
            work.reached[target % 2, target // 2] = box[target % 2, target // 2]
            lp.stats[5] += gain > 0
    quantity, where = _choose_split(graph, box, work, knobs[9])
    return quantity, where, pivots, solved
