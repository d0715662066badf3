"""Whose widths hold the bound up, and so where to tighten and where to split. No bound depends on this file.

A product or gate is charged its error at the relaxation's optimum, times its weight in the proof of the bound. Where
that explains little of the gap, because some cap hides all that lies under it, it is also charged by its pull on the
objective.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.program.program import Program
from oom_milp.search.graph import BINARY, GATE, GATE_EDGE, PRODUCT, SUM, Graph, Planes, pull, root_box
from oom_milp.search.jit import kernel
from oom_milp.search.rows import CUT, ENVELOPE, TYPES, Rows

NO_SPLIT = -2
NARROWEST = 1e-10
NOISE_SHARE = 0.05  # of a noise term, added to its error
LEAST_PULL = 0.03  # for products that reach the objective only through constraints
GATE_FAVOUR, DERIVED_FAVOUR = 2.0, 0.4  # for splitting there, beside 1 for a free quantity
FEW = 7  # with fewer free quantities than this, halving them all is cheap, and other splits lose favour


class Blame(NamedTuple):
    sharp: np.ndarray  # [quantity]: the charge on each product and gate from the proof
    broad: np.ndarray  # and from its pull, scaled to sum to 1
    direct: np.ndarray  # the charges on the products and gates of which it is an operand
    total: np.ndarray  # with the blame that is passed down to it
    favour: np.ndarray  # for splitting a free quantity, for each unit of its width
    others: float  # the favour of splitting anything else
    explicit: float  # 0 if some quantities are implicit: until they are pinned down, deciding gates does nothing


def count_unknowns(program: Program, graph: Graph) -> int:
    return int((graph.kind <= BINARY).sum()) - 1 - len(program.implicit)


def new_blame(program: Program, graph: Graph) -> Blame:
    low, high = root_box(program)
    favour = np.where(graph.kind <= BINARY, 1 / (high - low + NARROWEST), 0)
    for q, priority in program.priorities:
        favour[q] *= priority
    sharp, broad, direct, total = np.zeros((4, len(graph.kind)))
    return Blame(
        sharp,
        broad,
        direct,
        total,
        favour,
        min(1.0, count_unknowns(program, graph) / FEW) ** 3,
        float(not program.implicit),
    )


@kernel
def charge(
    graph: Graph, planes: Planes, blame: Blame, values: np.ndarray, weights: np.ndarray, rows: Rows
) -> tuple[float, float]:
    """From the optimum `values`, and the `weights` that `proved_bound` left. Returns the sums of both charges."""
    sharp, broad = blame.sharp, blame.broad
    for q in range(len(sharp)):
        sharp[q], broad[q] = abs(weights[q]), q == graph.objective
    for r in range(len(rows.code)):  # a McCormick plane takes over its product's weight
        if rows.code[r] >= 0 and ENVELOPE <= rows.code[r] % TYPES < CUT:
            sharp[rows.code[r] // TYPES] += max(rows.multiplier[r], 0)
    pull(graph, planes, broad)
    explained, pulled = 0.0, 1e-300
    for q in range(len(sharp)):
        error = 0.0
        if graph.kind[q] > SUM:
            left = values[graph.operand[graph.start[q]]]
            true = left * values[graph.operand[graph.start[q] + 1]] if graph.kind[q] == PRODUCT else max(left, 0.0)
            error = abs(values[q] - true) + NOISE_SHARE * planes.noise[q]
        sharp[q], broad[q] = sharp[q] * error, (abs(broad[q]) + LEAST_PULL) * error
        explained, pulled = explained + sharp[q], pulled + broad[q]
    for q in range(len(broad)):
        broad[q] /= pulled
    return explained, pulled


@kernel
def spread_blame(graph: Graph, box: np.ndarray, planes: Planes, blame: Blame, broad: float, keep: float) -> None:
    """Hand the charges to the operands, and on down in proportion to the widths.

    With `keep` = 1, a quantity that is narrower than its operands imply keeps a part: splitting those would do little.
    """
    blame.direct[:], blame.total[:] = 0.0, 0.0
    for q in range(len(graph.kind) - 1, 0, -1):
        blame.total[q] += blame.direct[q]
        if graph.kind[q] <= BINARY:
            continue
        spread = planes.spread[q] - 2 * planes.noise[q] + 1e-300
        passed = blame.total[q] * min(1.0, (box[1, q] - box[0, q]) / max(spread, 1e-300)) ** keep
        blame.total[q] -= keep * passed
        for t in range(graph.start[q], graph.start[q + 1]):
            x = graph.operand[t]
            blame.direct[x] += blame.sharp[q] + broad * blame.broad[q]
            if spread > NARROWEST:
                blame.total[x] += passed * abs(planes.slope[t]) * (box[1, x] - box[0, x]) / spread


@kernel
def choose_split(graph: Graph, box: np.ndarray, blame: Blame, values: np.ndarray, keep: float) -> tuple[int, float]:
    """A quantity and a point. Splitting a gate's operand at 0 is branching on its binary."""
    best, where, most = NO_SPLIT, 0.0, 0.0
    for q in range(1, len(graph.kind)):
        candidate, at, width = q, (box[0, q] + box[1, q]) / 2, box[1, q] - box[0, q]
        if graph.kind[q] == GATE:
            candidate, at = int(np.int64(graph.operand[graph.start[q]])), 0.0
            undecided = box[0, candidate] < -GATE_EDGE and box[1, candidate] > GATE_EDGE
            score = blame.direct[candidate] * GATE_FAVOUR * blame.others * undecided * max(keep, blame.explicit)
        elif graph.kind[q] <= BINARY:  # the floor lets every one be split, also where only a convex set is unmet
            fractional = max(min(values[q], 1 - values[q]), 0.0) * (graph.kind[q] == BINARY)
            score = (blame.total[q] + fractional + 1e-15) * blame.favour[q] * width
        else:
            score = blame.total[q] * DERIVED_FAVOUR * blame.others * keep
        if score > most and width > NARROWEST:
            best, where, most = candidate, at, score
    return best, where
