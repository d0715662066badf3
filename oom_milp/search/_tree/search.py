"""Branch and bound.

Each sweep takes the boxes with the best bounds. Every one is contracted, and then closed or split. HiGHS solves the
whole relaxation of the leading box at intervals, and whenever contraction could not. Local search starts from its
point. Sweeps are fixed by counts of work, not by the clock, so the answer does not depend on the threads.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from oom_milp.program.program import Program
from oom_milp.rational import Rational, round_up
from oom_milp.search._halt import Halt
from oom_milp.search._local.solver import LocalSolver
from oom_milp.search._relaxation.graph import new_graph
from oom_milp.search._relaxation.highs import solve_relaxation
from oom_milp.search._relaxation.intervals import root_box
from oom_milp.search._tree.branching import NO_BRANCH
from oom_milp.search._tree.frontier import Frontier, Node
from oom_milp.search._tree.record import encode
from oom_milp.search._tree.tightening import CLOSED, Workspace, apply_multipliers, new_workspace, tighten_box

THREADS = min(os.cpu_count() or 1, 2)
LARGEST_SWEEP = 32
MARGINS = (1e-9, 1e-8, 1e-12, 0.0)  # inside the sets, tried in turn until a point survives exact arithmetic
NEARLY_FEASIBLE, LEAST_IMPROVEMENT = 1e-3, 1e-9
FIRST_ATTEMPTS = 3
PIVOTS_PER_CLIMB = 2000


class Outcome(NamedTuple):
    box: np.ndarray
    backoff: np.ndarray
    quantity: int  # to split, or CLOSED or NO_BRANCH
    at: float
    pivots: int
    point: np.ndarray
    record: bytes


@dataclass
class Search:
    """`accept` is given the program's outputs at a good point, and returns the best exact value known so far."""

    program: Program
    gap: Rational
    accept: Callable[[np.ndarray], Rational | None]
    halt: Halt
    seed: int = 0
    write: Callable[[bytes], object] | None = None  # takes the certificate's records

    def __post_init__(self) -> None:
        self.graph, root = new_graph(self.program), root_box(self.program)
        self.local, self.frontier = LocalSolver(self.program, self.graph, root), Frontier(root, self.graph.objective)
        self.workspaces = [new_workspace(self.program, self.graph, self.halt.flag) for _ in range(THREADS)]
        self.random = np.random.default_rng(self.seed)
        self.best = self.cutoff = -math.inf  # in the objective quantity's units
        self.nodes = self.pivots = self.next_climb = self.climbs = 0

    def upper_bound(self) -> Rational | None:
        """None if no point is feasible. Boxes were cut off below `cutoff`, so the bound is never under it."""
        bound = max(self.frontier.bound(), self.cutoff)
        return None if bound == -math.inf else self.program.offset + self.program.scale * mpq(bound)

    def raise_cutoff(self, value: Rational | None) -> None:
        if value is not None:
            offset, scale = self.program.offset, self.program.scale
            self.best = float((value - offset) / scale)
            most = self.program.quantities[self.graph.objective].high
            # A hair under the gap, so that it still holds between the rounded numbers that are reported.
            cutoff = (value + self.gap - min(abs(value) * 2**-50 + self.gap * 2**-30, self.gap) - offset) / scale
            self.cutoff = max(self.cutoff, -round_up(-cutoff) if most is None or cutoff < most else round_up(most))

    def improve(self, values: np.ndarray) -> None:
        """Look for a better point near `values`."""
        found = None
        for least_margin in MARGINS:
            # An ill-conditioned climb ends a little outside the sets, so the next one aims further in.
            margin = max(least_margin, 10 * found.violation) if found and least_margin else least_margin
            found = self.local.solve(values, margin, self.halt.__bool__)
            if (
                found.violation > NEARLY_FEASIBLE
                or not found.objective > self.best + found.violation + LEAST_IMPROVEMENT
            ):
                return
            before, values = self.best, found.values
            self.raise_cutoff(self.accept(self.local.answer(values)))
            if self.best > before or self.halt:
                return

    def sweeps(self, node_limit: float) -> Iterator[None]:
        """Search until no box is open, the limit is reached or the halt is raised. Pauses before each sweep."""
        for attempt in range(FIRST_ATTEMPTS):  # the root contracts far better with a cutoff
            if self.best == -math.inf and node_limit and not self.halt:
                start = self.local.central_point(self.random)
                self.improve(self.local.restore(start, self.halt.__bool__) if attempt else start)
        yield
        with ThreadPoolExecutor(THREADS) as pool:
            while not self.halt and self.nodes < node_limit:
                size = int(min(2 + self.nodes // 8, LARGEST_SWEEP, node_limit - self.nodes))
                nodes = self.frontier.take(size, self.cutoff)
                if not nodes:
                    return
                self._sweep(pool, nodes)
                yield

    def _sweep(self, pool: ThreadPoolExecutor, nodes: list[Node]) -> None:
        cutoff, due = self.cutoff, self.pivots >= self.next_climb
        queue, outcomes = iter(list(enumerate(nodes))), dict[int, Outcome]()

        def work(workspace: Workspace) -> None:
            for place, node in queue:
                outcome = outcomes[place] = self._visit(node, workspace, cutoff, leads=place == 0, due=due)
                if due and place == 0 and outcome.quantity != CLOSED:
                    self._explore(outcome)

        others = [pool.submit(work, workspace) for workspace in self.workspaces[1 : len(nodes)]]
        work(self.workspaces[0])
        for other in others:
            other.result()
        for place in range(len(nodes)):
            box, backoff, quantity, at, pivots, point, record = outcomes[place]
            self.nodes, self.pivots = self.nodes + 1, self.pivots + pivots
            if self.write:
                self.write(record)
            if quantity == NO_BRANCH:
                self.improve(point)
                self.frontier.abandon(box)
            elif quantity != CLOSED:
                self.frontier.branch(box, backoff, quantity, at)

    def _explore(self, outcome: Outcome) -> None:
        """Climb from the relaxation's point, and from a random point within the box. Failures delay the next try."""
        before = self.best
        self.improve(outcome.point)
        if not self.halt:
            inside = self.local.solve(
                self.random.uniform(*np.sort(outcome.box, 0)), MARGINS[0], self.halt.__bool__, outcome.box
            )
            self.improve(inside.values)
        self.climbs = 0 if self.best > before else self.climbs + 1
        self.next_climb = self.pivots + PIVOTS_PER_CLIMB * (1 + self.climbs)

    def _visit(self, node: Node, work: Workspace, cutoff: float, leads: bool, due: bool) -> Outcome:
        graph, box = self.graph, node.box()
        box[0, graph.objective] = max(box[0, graph.objective], cutoff)
        work.backoff[:] = node.backoff
        quantity, at, pivots, solved = tighten_box(graph, box, work)
        point = work.optimum.copy()
        if quantity != CLOSED and leads and (due or not solved) and not self.halt:
            rows, values = solve_relaxation(graph, box, work.forms, work.lp.rows, self.halt.remaining)
            point = point if values is None else values
            if not apply_multipliers(graph, box, work, rows):
                quantity = CLOSED
        record = encode(node.number, cutoff, work.log, quantity, at) if self.write else b""
        return Outcome(box, work.backoff.copy(), quantity, at, pivots, point, record)
