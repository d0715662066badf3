"""All that is done to one box: deciding cases, bound tightening, and a solve of its whole relaxation by HiGHS."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from oom_milp.program.program import Program, Shape
from oom_milp.search._halt import Halt
from oom_milp.search._relaxation.graph import Graph, leads_of
from oom_milp.search._relaxation.highs import solve_relaxation
from oom_milp.search._tree.batches import Batches
from oom_milp.search._tree.feasibility import Feasibility
from oom_milp.search._tree.frontier import Node
from oom_milp.search._tree.record import encode
from oom_milp.search._tree.tactics import UNLIMITED, has_few_unknowns, is_large, suits_batches
from oom_milp.search._tree.tightening import CLOSED, apply_multipliers, new_workspace, tighten_box, tighten_operands
from oom_milp.search._tree.work import Prices

ROOT_ROUNDS = 6
MOST_SIMPLEX_WORK = 1.0  # on one box; what is left is better had by branching
PIVOTS_AFTER_BATCHES = 500  # for the objective's LP, which then serves mostly to choose the branching
# Narrows a box in place, within a budget. Returns whether any point is left, and the work.
Preparation = Callable[[np.ndarray, float], tuple[bool, float]]


class Highs(Enum):
    """When HiGHS is asked about a box that stays open."""

    NEVER = auto()
    IF_UNSOLVED = auto()
    ALWAYS = auto()


class Outcome(NamedTuple):
    box: np.ndarray
    quantity: int  # to branch on, or CLOSED or NO_BRANCH
    at: float
    pivots: int
    work: float
    highs_work: float  # its part of that
    point: np.ndarray | None  # the relaxation's optimum, if it was solved


class Visitor:
    """Each thread has one. All share the `factors` of the pseudocosts."""

    def __init__(self, program: Program, graph: Graph, prices: Prices, halt: Halt, factors: np.ndarray) -> None:
        self.program, self.graph, self.prices, self.halt = program, graph, prices, halt
        space = new_workspace(program, graph, halt.flag)
        self.space = space._replace(scores=space.scores._replace(factors=factors))
        self.few_unknowns, self.is_large = has_few_unknowns(program, graph), is_large(program, graph)
        self.by_batches = suits_batches(program, graph)

    @cached_property
    def feasibility(self) -> Feasibility:
        return Feasibility(self.program, self.graph, self.space)

    @cached_property
    def batches(self) -> Batches:
        return Batches(self.program, self.graph, self.space)

    def record(self, node: Node, cutoff: float, outcome: Outcome) -> bytes:
        """Of the latest visit, for the certificate."""
        return encode(node.number, cutoff, self.space.log, outcome.quantity, outcome.at)

    def visit(self, node: Node, cutoff: float, budget: float, highs: Highs) -> Outcome:
        """Tighten a box with about `budget` work at most."""
        box, space, objective = node.box(), self.space, self.graph.objective
        box[0, objective] = max(box[0, objective], cutoff)
        space.log.used[:] = 0
        if self._undecided(box) and all(box[0, q] == 0 for q in self.program.cases):
            # No rare case holds yet, so the box likely has the optimum, and no bound would close it.
            return Outcome(box, self._undecided(box)[0], 0.5, 0, self.prices.node, 0.0, None)
        outcome = self._tighten(node, box, budget, highs)
        if outcome.quantity != CLOSED and (undecided := self._undecided(box)):
            return outcome._replace(quantity=undecided[0], at=0.5)
        return outcome

    def _undecided(self, box: np.ndarray) -> list[int]:
        return [q for q in self.program.cases if box[1, q] - box[0, q] == 1]

    def _preparations(self, is_root: bool) -> list[Preparation]:
        """Tightening that needs no bound on the objective. Until it is done, that bound often says nothing."""
        shapes, steps = set(self.graph.shape), list[Preparation]()
        if self.few_unknowns:
            return [partial(self.feasibility.tighten, most_rounds=ROOT_ROUNDS if is_root else 1)]
        if self.by_batches and not is_root:
            return [self.batches.tighten_part]
        if not (is_root and self.is_large):
            return steps
        if shapes & {Shape.BALL, Shape.LOG_SUM}:
            steps.append(self.batches.tighten)
        if Shape.BALL not in shapes:  # batches know other sets roughly or not at all, so the simplex follows
            steps += [partial(self.feasibility.tighten, most_rounds=ROOT_ROUNDS), self._decide_signs]
        return steps

    def _decide_signs(self, box: np.ndarray, budget: float) -> tuple[bool, float]:
        """Bound the operand of each positive part, first to last. Returns whether any point is left, and the work."""
        leads, price = leads_of(self.graph), self.prices.pivot
        undecided = np.unique(leads[(box[0, leads] < 0) & (box[1, leads] > 0)])
        space = self.space._replace(operands=undecided, tactics=self.space.tactics._replace(most_lps=UNLIMITED))
        has_points, pivots = tighten_operands(self.graph, box, space, _count(budget, price), 1)
        return has_points, pivots * price

    def _tighten(self, node: Node, box: np.ndarray, budget: float, highs: Highs) -> Outcome:
        graph, space, prices = self.graph, self.space, self.prices
        is_root = node.number == 0 or node.quantity in self.program.cases
        has_points, work = True, 0.0
        for prepare in self._preparations(is_root):
            has_points, more = prepare(box, max(budget / 2 - work, 0))
            work += more
            if not has_points:
                break
        if not has_points:
            return Outcome(box, CLOSED, 0.0, 0, work + prices.node, 0.0, None)
        for_simplex = min(budget - work, MOST_SIMPLEX_WORK)
        if self.by_batches and not is_root:
            for_simplex, space = 0, space._replace(tactics=space.tactics._replace(most_pivots=PIVOTS_AFTER_BATCHES))
        quantity, at, pivots, solved = tighten_box(graph, box, space, _count(for_simplex, prices.pivot))
        point, work, highs_work = space.optimum.copy(), work + prices.node + pivots * prices.pivot, 0.0
        wanted = highs is Highs.ALWAYS or (highs is Highs.IF_UNSOLVED and not solved)
        if wanted and quantity != CLOSED and work < budget and not self.halt:
            most_iterations = _count(budget - work, prices.highs_iteration)
            solution = solve_relaxation(graph, box, space.forms, space.lp.rows, self.halt, most_iterations)
            highs_work = prices.highs_call + solution.iterations * prices.highs_iteration
            if solution.values is not None:
                point = solution.values
            if not apply_multipliers(graph, box, space, solution.rows):
                quantity = CLOSED
        return Outcome(box, quantity, at, pivots, work + highs_work, highs_work, point)


def _count(budget: float, price: float) -> int:
    return int(min(budget / price, UNLIMITED))
