"""Spatial branch and bound.

Each sweep takes the boxes with the best bounds. Every one is tightened, and then closed or branched on. At intervals a
local solve starts from the optimum of the leading box's relaxation. HiGHS solves that relaxation whole if the simplex
could not, and at those intervals where that may pay. Sweeps are fixed by counts of work, not by the clock, so the
answer does not depend on the threads.
"""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from gmpy2 import mpq

from oom_milp.program.program import Program
from oom_milp.rational import Rational, round_up
from oom_milp.search._halt import Halt
from oom_milp.search._local.solver import Candidate, LocalSolver
from oom_milp.search._relaxation.graph import new_graph
from oom_milp.search._relaxation.intervals import root_box
from oom_milp.search._relaxation.units import needs_rescaling, with_units
from oom_milp.search._tree.branching import NO_BRANCH
from oom_milp.search._tree.float_limit import FEASIBLE_IN_FLOATS, FloatLimit
from oom_milp.search._tree.frontier import Frontier, Node, root_node
from oom_milp.search._tree.pseudocosts import Pseudocosts
from oom_milp.search._tree.tactics import has_few_unknowns, suits_batches
from oom_milp.search._tree.tightening import CLOSED
from oom_milp.search._tree.visitor import Highs, Outcome, Visitor
from oom_milp.search._tree.work import prices_of

THREADS = os.cpu_count() or 1
LARGEST_SWEEP = 32
LEAST_SWEEP_WORK = 0.02  # a shorter sweep is largely spent waiting for its last box
# How far inside the convex sets a local solve aims. They are tried in turn until a point survives exact arithmetic.
MARGINS = (1e-9, 1e-8, 1e-12, 0.0)
FINE_MARGINS = (1e-13, 1e-12, 1e-11, 1e-10, 1e-9, 1e-8, 0.0)
FINE_GAP = 1e-6  # in the objective's unit; the usual margins could cost all of a smaller gap
LEAST_IMPROVEMENT = 1e-9  # in the objective's unit
NEARLY_FEASIBLE = 1e-3
UNIT_PER_ROOM, LEAST_UNIT = 16, 1e-10  # the objective's unit, from its range above the incumbent; and a floor
FIRST_ATTEMPTS = 3
HIGHS_SHARE, CHEAP_BOXES_SHARE = 0.1, 0.02  # of the work, that HiGHS may take; the second is for few unknowns
EARLY_WORK = 0.5  # most small programs close within it
PIVOTS_PER_EXPLORATION, LEAST_PIVOTS = 8000, 200  # a box counts as that many at least, or easy ones would never explore
BATCHES_AS_PIVOTS = 2000  # and a box that batches tighten, as this many
ROOT_PASSES, LEAST_SHRINKING = 10, 0.02  # a pass over the root must remove this mean share of a width to earn another


@dataclass
class Search:
    """The search for the maximum of a program.

    Parameters
    ----------
    gap : from the incumbent's value to how far above it the bound may stay.
    accept : is given the program's outputs at a good point, and returns the best exact value known so far.
    write : takes the certificate's records.
    threads : how many boxes are tightened at once; by default, one for each core. The result does not depend on it.
    """

    program: Program
    gap: Callable[[Rational], Rational]
    accept: Callable[[np.ndarray], Rational | None]
    halt: Halt
    seed: int = 0
    write: Callable[[bytes], object] | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        self.root = root_box(self.program)
        self.graph = with_units(new_graph(self.program), self.root)
        # The objective's unit on the root box. Its definition may allow far more than its own interval does.
        q = self.graph.objective
        self.unit = self.graph.unit[q] = float(min(self.graph.unit[q], max(np.ptp(self.root[:, q]), 1)))
        self.needs_rescaling = needs_rescaling(self.graph)
        attached = self.program.attached()
        graph = new_graph(attached)._replace(unit=self.graph.unit) if self.program.detached else self.graph
        self.local = LocalSolver(attached, graph, self.root)
        self.random = np.random.default_rng(self.seed)
        self.best = self.cutoff = -math.inf  # values of the objective quantity
        self.nodes, self.earlier_work = 0, 0.0
        self._frontier, self._float_limit = Frontier(self.root, self.graph.objective), FloatLimit()
        self._threads, self._visitors = self.threads or THREADS, list[Visitor]()
        self._prices, self._box_work, self._work_limit = prices_of(self.graph, self.local), 0.0, math.inf
        self._few_unknowns, self._highs_work = has_few_unknowns(self.program, self.graph), 0.0
        self._by_batches = suits_batches(self.program, self.graph)
        self._pseudocosts = Pseudocosts(len(self.graph.kind))
        self._pivots = self._next_exploration = self._fruitless = 0

    @property
    def work(self) -> float:
        """A count of all steps so far, whatever the clock and the threads. One unit is very roughly a second."""
        return self.earlier_work + self._box_work + self.local.evaluations * self._prices.evaluation

    def stopped(self) -> bool:
        return bool(self.halt) or self.work >= self._work_limit

    def value_of(self, objective: float) -> Rational:
        """The program's value where the objective quantity is `objective`."""
        return self.program.offset + self.program.scale * mpq(objective)

    def upper_bound(self) -> Rational | None:
        """None if no point is feasible. Boxes were cut off below `cutoff`, so the bound is never under it."""
        bound = max(self._frontier.bound(), self.cutoff)
        return None if bound == -math.inf else self.value_of(bound)

    def raise_cutoff(self, value: Rational | None) -> None:
        """Take note of an incumbent's value."""
        if value is not None:
            self.best, gap = float((value - self.program.offset) / self.program.scale), self.gap(value)
            # A hair under the gap, so that it still holds between the rounded numbers that are reported.
            self._cut_off_below(value + gap - min(abs(value) / 2**50 + gap / 2**30, gap))

    def _cut_off_below(self, value: Rational) -> None:
        cutoff = (value - self.program.offset) / self.program.scale
        most = self.program.quantities[self.graph.objective].high
        self.cutoff = max(self.cutoff, -round_up(-cutoff) if most is None or cutoff < most else round_up(most))

    def _has_fine_gap(self) -> bool:
        return self.best > -math.inf and self.cutoff - self.best < FINE_GAP * self.unit

    def improve(self, values: np.ndarray) -> None:
        """Look for a better incumbent near the quantities `values`."""
        fine = self._has_fine_gap()
        least_improvement, unit = 0.0 if fine else LEAST_IMPROVEMENT, self.graph.unit[self.graph.objective]
        found: Candidate | None = None
        for least_margin in FINE_MARGINS if fine else MARGINS:
            # An ill-conditioned solve ends a little outside the sets, so the next one aims further in.
            margin = max(least_margin, 10 * found.violation) if found and least_margin else least_margin
            found = self.local.solve(values, margin, self.stopped)
            if not found.violation <= NEARLY_FEASIBLE:
                return
            self._float_limit.see(found)
            if not found.objective > self.best + (found.violation + least_improvement) * unit:
                return
            before, values = self.best, found.values
            self.raise_cutoff(self.accept(self.local.answer(values)))
            if self.best > before and margin > 10 * least_margin and not self.stopped():
                return self.improve(values)  # so wide a margin has a price, and this start is better than the last
            if self.best > before or self.stopped():
                return
        if found and found.violation <= FEASIBLE_IN_FLOATS:
            self._float_limit.note_failure(found.objective)

    def sweeps(self, node_limit: float, work_limit: float = math.inf) -> Iterator[None]:
        """Search, with a pause before each sweep.

        It ends when no box is open, `nodes` or `work` reaches its limit, the halt is raised, or floats can narrow the
        gap no further. A later call with higher limits goes on from there.
        """
        self._work_limit = math.inf  # a member is worth more than any bound, and the root tightens far better with one
        for attempt in range(FIRST_ATTEMPTS):
            if self.best == -math.inf and self.nodes < node_limit and not self.stopped():
                start = self.local.central_point(self.random)
                self.improve(self.local.restore(start, self.stopped) if attempt else start)
        self._work_limit = work_limit
        yield
        with ThreadPoolExecutor(self._threads) as pool:
            while not self.stopped() and self.nodes < node_limit and not self._at_float_limit():
                nodes = self._frontier.take(int(min(self._sweep_size(), node_limit - self.nodes)), self.cutoff)
                if not nodes:
                    return
                self._narrow_unit()
                self._sweep(pool, nodes)
                yield

    def _sweep_size(self) -> float:
        """Few boxes at first, so that the work goes to the best bounds; but enough to keep the threads busy."""
        worth_a_sweep = LEAST_SWEEP_WORK * self.nodes / self._box_work if self._box_work else 0
        return min(max(2 + self.nodes // 8, worth_a_sweep), LARGEST_SWEEP)

    def _narrow_unit(self) -> None:
        """Only values above the incumbent matter. Beside a huge penalty they are a sliver of the root's interval."""
        room = self.root[1, self.graph.objective] - self.best
        self.graph.unit[self.graph.objective] = np.clip(UNIT_PER_ROOM * room, LEAST_UNIT * self.unit, self.unit)

    def _at_float_limit(self) -> bool:
        """Also gives up the boxes under a value that can be neither attained nor ruled out."""
        unreachable = self._float_limit.unreachable()
        if unreachable > self.cutoff:
            value = self.value_of(unreachable)
            self._cut_off_below(value + self.gap(value) / 2)  # half, so that a member found later can close the gap
        return self._float_limit.stalled(self._frontier.bound(), self.cutoff, self.best, self.nodes)

    def _visitors_for(self, count: int) -> list[Visitor]:
        while len(self._visitors) < count:
            self._visitors.append(Visitor(self.program, self.graph, self._prices, self.halt, self._pseudocosts.factors))
        return self._visitors[:count]

    def _use_of_highs(self, exploring: bool) -> Highs:
        """On a sweep's leading box."""
        share = CHEAP_BOXES_SHARE if self._few_unknowns else HIGHS_SHARE
        if self._highs_work > share * self._box_work or (self._few_unknowns and not self.nodes):
            return Highs.NEVER
        # Its finer tolerances can prove a set empty, or close a fine gap. Otherwise they seldom save an early box.
        needed = self.best == -math.inf or self._has_fine_gap()
        if self._by_batches and not needed:  # one of its solves would take as long as dozens of boxes
            return Highs.NEVER
        may_pay = needed or self._box_work >= EARLY_WORK
        return Highs.ALWAYS if exploring and may_pay else Highs.IF_UNSOLVED

    def _sweep(self, pool: ThreadPoolExecutor, nodes: list[Node]) -> None:
        cutoff, due = self.cutoff, self._pivots >= self._next_exploration
        budget, highs = (self._work_limit - self.work) / len(nodes), self._use_of_highs(due)
        waiting, outcomes = deque(enumerate(nodes)), dict[int, tuple[Outcome, bytes]]()

        def visit_all(visitor: Visitor) -> None:
            while True:
                try:
                    place, node = waiting.popleft()
                except IndexError:
                    return
                outcome = visitor.visit(node, cutoff, budget, Highs.NEVER if place else highs)
                outcomes[place] = outcome, visitor.record(node, cutoff, outcome) if self.write else b""
                if due and place == 0 and outcome.quantity != CLOSED and outcome.point is not None:
                    self._explore(outcome.point, outcome.box)

        self.halt.wait([pool.submit(visit_all, each) for each in self._visitors_for(min(self._threads, len(nodes)))])
        for place, (outcome, record) in sorted(outcomes.items()):
            self._note_gain(nodes[place], outcome, cutoff)
            self.nodes += 1
            self._pivots += max(outcome.pivots, BATCHES_AS_PIVOTS if self._by_batches else LEAST_PIVOTS)
            self._box_work += outcome.work
            self._highs_work += outcome.highs_work
            if self.write:
                self.write(record)
            if outcome.quantity == NO_BRANCH:
                assert outcome.point is not None
                self.improve(outcome.point)
                self._frontier.abandon(outcome.box)
            elif outcome.quantity != CLOSED:
                self._frontier.branch(outcome.box, outcome.quantity, outcome.at)
        self._pseudocosts.update()

    def _note_gain(self, node: Node, outcome: Outcome, cutoff: float) -> None:
        if node.number and node.quantity not in self.program.cases and cutoff > -math.inf:
            before, after = (
                -node.priority,
                cutoff if outcome.quantity == CLOSED else outcome.box[1, self.graph.objective],
            )
            self._pseudocosts.note(node.quantity, (before - after) / (before - cutoff))

    def _explore(self, optimum: np.ndarray, box: np.ndarray) -> None:
        """Local solves from the relaxation's optimum, and from a random point of the box. Failures delay the next."""
        before = self.best
        self.improve(optimum)
        if not self.stopped():
            start = self.random.uniform(*np.sort(box, 0))
            self.improve(self.local.solve(start, MARGINS[0], self.stopped, box).values)
        self._fruitless = 0 if self.best > before else self._fruitless + 1
        self._next_exploration = self._pivots + PIVOTS_PER_EXPLORATION * (1 + self._fruitless)

    def tightened_root(self) -> np.ndarray | None:
        """A box that holds every feasible point, by proved steps and with no cutoff. None if there is no such point."""
        node, floor = root_node(self.root, self.graph.objective), 1e-6 * self.graph.unit
        [visitor] = self._visitors_for(1)
        with ThreadPoolExecutor(1) as pool:
            for passes in range(ROOT_PASSES):
                job = pool.submit(visitor.visit, node, -math.inf, math.inf, Highs.NEVER if passes else Highs.ALWAYS)
                self.halt.wait([job])
                outcome = job.result()
                if outcome.quantity == CLOSED:
                    return None
                shares_left = (np.diff(outcome.box, axis=0) + floor) / (np.diff(node.parent, axis=0) + floor)
                node = node._replace(parent=outcome.box)
                if self.halt or shares_left.mean() > 1 - LEAST_SHRINKING:
                    break
        return node.parent
