"""Branch and bound.

Each sweep takes the boxes with the best bounds. Every one is contracted and then closed or split. At intervals, and
whenever contraction cannot solve a relaxation, HiGHS solves the whole one, and local search starts from its point.
Sweeps are fixed by counts of work, not by the clock, so the answer does not depend on the threads.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oom_milp.program.program import Program
from oom_milp.rational import Rational, round_up
from oom_milp.search.contract import CLOSED, UNSOLVED, Workspace, apply_multipliers, contract, new_workspace
from oom_milp.search.frontier import Frontier, Node
from oom_milp.search.graph import new_graph, root_box
from oom_milp.search.halt import Halt
from oom_milp.search.highs import solve_relaxation
from oom_milp.search.local import LocalSearch
from oom_milp.search.record import encode

THREADS = min(os.cpu_count() or 1, 2)
LARGEST_SWEEP = 32
MARGINS = (1e-9, 1e-7, 1e-12, 0.0)  # inside the sets, tried in turn until a point survives exact arithmetic
NEARLY_FEASIBLE = 1e-5


class Outcome(NamedTuple):
    box: np.ndarray
    quantity: int  # to split, or CLOSED or UNSOLVED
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
        self.local, self.frontier = LocalSearch(self.program, self.graph, root), Frontier(root, self.graph.objective)
        self.workspaces = [new_workspace(self.program, self.graph, self.halt.flag) for _ in range(THREADS)]
        self.random = np.random.default_rng(self.seed)
        self.best = self.cutoff = -math.inf  # in the objective quantity's units
        self.nodes = self.pivots = self.next_climb = self.climbs = 0

    def upper_bound(self) -> Rational | None:
        """None if no point is feasible. Boxes were cut off below `cutoff`, so the bound is never under it."""
        bound = max(self.frontier.bound(), self.cutoff)
        return None if bound == -math.inf else self.program.offset + self.program.scale * type(self.gap)(bound)

    def raise_cutoff(self, value: Rational | None) -> None:
        if value is not None:
            offset, scale = self.program.offset, self.program.scale
            self.best = float((value - offset) / scale)
            most = self.program.quantities[self.graph.objective].high
            # A hair under the gap, so that it still holds between the rounded numbers that are reported.
            cutoff = (value + self.gap - min(abs(value) * 2**-50 + self.gap * 2**-30, self.gap) - offset) / scale
            self.cutoff = max(self.cutoff, -round_up(-cutoff) if most is None or cutoff < most else round_up(most))

    def climb(self, values: np.ndarray) -> None:
        """Look for a better point near `values`."""
        for margin in MARGINS:
            found = self.local.climb(values, margin, self.halt.__bool__)
            if found.violation > NEARLY_FEASIBLE or not found.objective > self.best + 1e-7:
                return
            before, values = self.best, found.values
            self.raise_cutoff(self.accept(self.local.answer(values)))
            if self.best > before or self.halt:
                return

    def sweeps(self, node_limit: float) -> Iterator[None]:
        """Search until no box is open, the limit is reached or the halt is raised. Pauses after each sweep."""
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
                outcome = outcomes[place] = self._visit(node, workspace, cutoff, thorough=due and place == 0)
                if due and place == 0 and outcome.quantity != CLOSED:
                    self._explore(outcome)

        helpers = [pool.submit(work, workspace) for workspace in self.workspaces[1 : len(nodes)]]
        work(self.workspaces[0])
        for helper in helpers:
            helper.result()
        for place in range(len(nodes)):
            box, quantity, at, pivots, point, record = outcomes[place]
            self.nodes, self.pivots = self.nodes + 1, self.pivots + pivots
            if self.write:
                self.write(record)
            if quantity == UNSOLVED:
                self.climb(point)
                self.frontier.abandon(box)
            elif quantity != CLOSED:
                self.frontier.split(box, quantity, at)

    def _explore(self, outcome: Outcome) -> None:
        """Climb from the relaxation's point, and from a random point of the box. Failures make the next try later."""
        before = self.best
        self.climb(outcome.point)
        if not self.halt:
            self.climb(self.random.uniform(*outcome.box))
        self.climbs = 0 if self.best > before else self.climbs + 1
        self.next_climb = self.pivots + 2000 * (1 + self.climbs)

    def _visit(self, node: Node, work: Workspace, cutoff: float, thorough: bool) -> Outcome:
        graph, box = self.graph, node.box()
        box[0, graph.objective] = max(box[0, graph.objective], cutoff)
        quantity, at, pivots, solved = contract(graph, box, work)
        point = work.optimum.copy()
        if quantity != CLOSED and (thorough or not solved) and not self.halt:
            rows, values = solve_relaxation(graph, box, work.planes, work.lp.rows, self.halt.remaining)
            point = point if values is None else values
            if not apply_multipliers(graph, box, work, rows):
                quantity = CLOSED
        record = encode(node.number, cutoff, work.log, quantity, at) if self.write else b""
        return Outcome(box, quantity, at, pivots, point, record)
