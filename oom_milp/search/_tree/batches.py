"""Bound tightening in batches, by the interior-point method. It suits a large program whose sets are narrow.

The simplex needs hundreds of cuts to follow a few dozen balls, and each pivot touches every noise symbol. Here one
factorisation has only as many rows as the program has free quantities. The steps are proved like any others.
"""

from __future__ import annotations

import numpy as np

from oom_milp.program.program import Program
from oom_milp.search._interior.condensed import condense, worst_factors, worst_products
from oom_milp.search._interior.ellipsoids import Ellipsoids
from oom_milp.search._interior.proposals import Proposals, propose
from oom_milp.search._jit import entry_point, kernel
from oom_milp.search._relaxation.graph import BINARY, SUM, Graph, leads_of
from oom_milp.search._relaxation.rows import TYPES, Rows, new_rows, subtract_row, vector_length
from oom_milp.search._tree.branching import NARROWEST
from oom_milp.search._tree.parts import constrained, hidden
from oom_milp.search._tree.tightening import EMPTIED, Workspace, move_end, refresh
from oom_milp.search._tree.work import batch_price

BATCH = 128  # targets that share one linearisation
MOST_VARIABLES = 150  # a step of the method takes their cube
LEAST_GAIN = 0.05  # the share of a width that a step must remove
MOST_PASSES = 40
GOOD_MEAN_GAIN, POOR_MEAN_GAIN = 0.04, 0.01  # of a pass
WATCHED_FACTORS, PART_PASSES = 25, 6  # below the root
KEPT_PRODUCTS, WATCHED_PRODUCTS = 10, 60  # of the worst: these keep their symbols, and those get narrower factors


class Batches:
    """It uses a visitor's workspace, so each thread needs its own."""

    def __init__(self, program: Program, graph: Graph, space: Workspace) -> None:
        self.graph, self.space, self.work, terms = graph, space, 0.0, np.diff(graph.start)
        visible, in_objective = ~hidden(program), (graph.kind > SUM) & ~constrained(program)
        self.free = np.flatnonzero((graph.kind <= BINARY) & visible)[1:]
        self.factors = np.union1d(self.free, graph.operand[np.repeat(in_objective & visible, terms)])
        self.balls = Ellipsoids.of(graph)
        self.leads = leads_of(graph)
        self.is_operand = np.isin(np.arange(len(terms)), graph.operand[graph.operand > 0])
        required = np.array([row.quantity for row in program.required], int)
        self.required_ends = np.r_[_both_ends(required[visible[required]]), 2 * graph.objective]

    def tighten(self, box: np.ndarray, budget: float) -> tuple[bool, float]:
        """Narrow a root `box` in place. Returns whether any point is left, and the work."""
        self.work = 0.0
        if len(self.free) > MOST_VARIABLES:
            return True, 0.0
        if not self._pin_down(box, budget):
            return False, self.work
        for _ in range(MOST_PASSES):
            gain = self._pass(box, self.factors, False, budget)
            if gain == EMPTIED or gain < GOOD_MEAN_GAIN:
                break
        return gain != EMPTIED, self.work

    def tighten_part(self, box: np.ndarray, budget: float) -> tuple[bool, float]:
        """The same below the root, where only the free quantities and the objective's worst factors repay it."""
        self.work = 0.0
        for _ in range(PART_PASSES):
            if not refresh(self.graph, box, self.space):
                return False, self.work
            factors = worst_factors(self.graph, self.space.forms, WATCHED_FACTORS)
            gain = self._pass(box, np.union1d(self.free, factors), False, budget)
            if gain == EMPTIED or gain < GOOD_MEAN_GAIN:
                break
        return gain != EMPTIED, self.work

    def _pin_down(self, box: np.ndarray, budget: float) -> bool:
        """Narrow what the balls depend on. False if the box is empty.

        Only the forms tell how quantities move together, but on a wide box some intervals say far more. So passes of
        both kinds take turns, each for as long as it pays.
        """
        graph, by_intervals, last_gain = self.graph, False, 1.0
        for _ in range(MOST_PASSES):
            products = worst_products(graph, self.space.forms, self.balls, WATCHED_PRODUCTS)
            factors = graph.operand[np.r_[graph.start[products], graph.start[products] + 1]]
            gain = self._pass(box, np.union1d(self.free, factors), by_intervals, budget)
            if gain == EMPTIED or max(gain, last_gain) < POOR_MEAN_GAIN:
                break
            by_intervals, last_gain = by_intervals != (gain < GOOD_MEAN_GAIN), gain
        return gain != EMPTIED

    def _pass(self, box: np.ndarray, quantities: np.ndarray, by_intervals: bool, budget: float) -> float:
        """Bound each quantity, first to last, and then the objective. Returns the mean gain, or EMPTIED."""
        graph, space, gains = self.graph, self.space, 0.0
        wide = quantities[np.ptp(box[:, quantities], axis=0) > NARROWEST * graph.unit[quantities]]
        targets = np.r_[_both_ends(wide), 2 * graph.objective + 1]
        for batch in np.array_split(targets, -(-len(targets) // BATCH)):
            if space.halt[0] or self.work >= budget:
                return 0.0
            if not refresh(graph, box, space):
                return EMPTIED
            variables = self.free[box[0, self.free] < box[1, self.free]]
            if not len(variables):
                return 0.0
            if not by_intervals:
                variables = np.r_[variables, worst_products(graph, space.forms, self.balls, KEPT_PRODUCTS)]
            model = condense(graph, box, space.forms, variables, self.is_operand & by_intervals)
            decided = _both_ends(self.leads)[box[:, self.leads].T.ravel() == 0]
            proposals = propose(box, model, self.balls, np.r_[self.required_ends, decided], batch, space.halt)
            self.work += batch_price(graph, len(batch), len(proposals.codes), model.slopes.shape[1])
            rows = new_rows(graph, len(proposals.codes) + len(proposals.by_interval))
            gain = take_steps(graph, box, space, proposals, rows, LEAST_GAIN)
            if gain < 0:
                return EMPTIED
            gains += gain
        return gains / len(targets)


def _both_ends(quantities: np.ndarray) -> np.ndarray:
    return (2 * quantities[:, None].astype(int) + [0, 1]).ravel()


@entry_point
def take_steps(
    graph: Graph, box: np.ndarray, space: Workspace, proposals: Proposals, rows: Rows, least_gain: float
) -> float:
    """Returns the total gain, or -1 if the box is empty. `rows` is room for one step's."""
    gains = 0.0
    for i in range(len(proposals.targets)):
        target = proposals.targets[i]
        for r in range(len(proposals.codes)):
            rows.code[r], rows.multiplier[r] = proposals.codes[r], proposals.multipliers[i, r]
        for r in range(proposals.vectors.shape[1]):
            for entry in range(proposals.vectors.shape[2]):
                rows.vector[r, entry] = proposals.vectors[i, r, entry]
        if len(proposals.by_interval):
            _add_ends(graph, box, space, proposals, target, rows)
        gain = move_end(graph, box, space, target, rows, 0.0 if target // 2 == graph.objective else least_gain)
        if gain == EMPTIED:
            return -1.0
        gains += gain
    return gains


@kernel
def _add_ends(graph: Graph, box: np.ndarray, space: Workspace, proposals: Proposals, target: int, rows: Rows) -> None:
    """A reverse sweep that goes no further where an interval stands in for a form, and writes that end's row."""
    weights, first = space.scratch.weights, len(proposals.codes)
    weights[:] = 0.0
    weights[target // 2] = 2 * (target % 2) - 1
    for r in range(first):
        if rows.multiplier[r] > 0:
            subtract_row(graph, box, rows.code[r], rows.vector[r], np.float64(rows.multiplier[r]), weights)
    # A logarithm's tangent at its centre cancels only in the forms, so that part goes all the way.
    for r in range(len(proposals.tangents)):
        start = np.int64(graph.set_start[rows.code[r] // TYPES])
        for entry in range(vector_length(graph, rows.code[r])):
            weights[graph.member[start + entry]] -= rows.multiplier[r] * proposals.tangents[r, entry]
    r = first
    for q in range(len(weights) - 1, 0, -1):
        if r < len(rows.code) and proposals.by_interval[r - first] == q:
            rows.code[r], rows.multiplier[r] = TYPES * q + (weights[q] > 0), abs(weights[q])
            r += 1
        elif weights[q] != 0:
            for t in range(graph.start[q], graph.start[q + 1]):
                weights[graph.operand[t]] += weights[q] * space.forms.slope[t]
