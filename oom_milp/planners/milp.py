"""The optimistic step as one MILP: piecewise McCormick envelopes of the compiled model, solved by HiGHS.

The member is exact, as from the default planner. The bound is HiGHS's word, and has no proof. The box and the cuts do
not depend on the number of segments, so the MILP's optimum can only fall when that number is multiplied.
"""

from __future__ import annotations

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
from gmpy2 import mpq

from oom_milp.errors import InputError
from oom_milp.formulation import build_program
from oom_milp.planners.members import Incumbent, answer_of
from oom_milp.planners.outcome import report
from oom_milp.planners.protocol import Plan, Progress, Request, Status
from oom_milp.rational import Rational, decimal, round_up
from oom_milp.search import Halt, Halted, Search, warm_up
from oom_milp.search._relaxation.intervals import root_box
from oom_milp.search._tree.tightening import CLOSED, new_workspace, tighten_box
from oom_milp.search.piecewise.digits import with_digits
from oom_milp.search.piecewise.relaxation import Relaxation, load_kernels
from oom_milp.search.piecewise.solving import Answer
from oom_milp.sets import Problem

SEGMENTS, MOST_SEGMENTS = 4, 1024
SUFFIXES = (".lp", ".mps")
CONTRACTIONS, CUT_ROUNDS, RANDOM_STARTS = 10, 20, 2
LEAST_SHRINKING = 0.02  # the mean share of a width that one contraction must remove to earn another
GAP_SHARE = 0.001  # of the gap asked for, to which the MILP itself is solved
SOLVER_TOLERANCE = 1e-6  # as a share of the rewards' range; it is added to what HiGHS reports


def plan_milp(
    problem: Problem, request: Request | None = None, segments: int = SEGMENTS, export: Path | str | None = None
) -> Plan:
    """A member and the MILP's bound. `export` names an .lp or .mps file, which is written whatever the time limit."""
    request, export = request or Request(), None if export is None else Path(export)
    _check(request, segments, export)
    warm_up()
    load_kernels()
    with Halt(request.time_limit).armed() as halt:
        attempt = _Attempt(problem, request, halt, export)
        with suppress(Halted):
            attempt.run(int(segments))
        out_of_nodes = request.node_limit is not None and attempt.nodes >= request.node_limit
        stop, best = Status.NODE_LIMIT if out_of_nodes else Status.GAP_OPEN, attempt.incumbent.best
        return report(problem, request, best, attempt.bound(), halt, stop, certified=False, nodes=attempt.nodes)


def _check(request: Request, segments: int, export: Path | None) -> None:
    if request.certificate:
        raise InputError("the MILP's bound is the solver's word, so it has no certificate; use the default search")
    if not isinstance(segments, int | np.integer) or not 1 <= segments <= MOST_SEGMENTS:
        raise InputError(f"segments is {segments!r}; it must be a whole number from 1 to {MOST_SEGMENTS}")
    if export and (export.suffix not in SUFFIXES or export.is_dir() or not export.parent.is_dir()):
        raise InputError(f"export {export} must name an {' or '.join(SUFFIXES)} file in a folder that exists")


class _Attempt:
    def __init__(self, problem: Problem, request: Request, halt: Halt, export: Path | None) -> None:
        self.problem, self.request, self.halt, self.export = problem, request, halt, export
        self.incumbent, self.nodes, self.ceiling = Incumbent(problem), 0, problem.reward.exact.extremes()[1]
        self.claims: list[Rational | None] = []  # bounds; None says that the set is empty
        self.peaks: list[np.ndarray] = []  # local optima

    def bound(self) -> Rational | None:
        """The least of the claims that no member refutes."""
        best = self.incumbent.best
        if best is None and None in self.claims:
            return None
        standing = (claim for claim in self.claims if claim is not None and (best is None or claim >= best.value))
        return min([self.ceiling, *standing])

    def run(self, segments: int) -> None:
        request = self.request
        self.program = program = build_program(self.problem, self._check_in)
        self.search = Search(program, decimal(request.gap), self.incumbent.offer, self.halt, request.seed)  # to climb
        self._first_members()
        box = self._contracted_box()
        if self.bound() is None and self.export is None:
            return
        self._check_in()
        plain = self._cut(Relaxation(program, box))
        self._check_in()
        milp = Relaxation(with_digits(program, plain.box, segments))
        milp.add_cuts(plain.cuts)
        milp.make_integral()
        if self.export:
            milp.write(self.export)
        self.halt.check()
        gap = GAP_SHARE * float(decimal(request.gap) / program.scale)
        bound, values, self.nodes = milp.solve(self.halt, gap, request.node_limit, self._hear)
        self.claims.append(self._claim(bound + SOLVER_TOLERANCE))
        if values is not None:
            self._climb(values)

    def _check_in(self) -> None:
        if self.export is None or self.halt.interrupted:
            self.halt.check()

    def _claim(self, bound: float) -> Rational | None:
        if math.isinf(bound):
            return None if bound < 0 else self.ceiling
        return self.program.offset + self.program.scale * mpq(bound)

    def _climb(self, start: np.ndarray) -> None:
        if not self.halt:
            found = self.search.local.solve(start, 0.0, self.halt.__bool__)
            self.search.improve(found.values)
            if found.violation < SOLVER_TOLERANCE and not any(
                np.allclose(found.values, x, 0, 1e-4) for x in self.peaks
            ):
                self.peaks.append(found.values)

    def _first_members(self) -> None:
        start, local = self.request.start, self.search.local
        if start is not None and start.sizes == self.problem.sizes:
            answer = answer_of(self.problem, start)
            self.search.raise_cutoff(self.incumbent.offer(answer))
            self._climb(local.values_for(answer))
        values = np.zeros(len(self.program.quantities))
        for _ in range(RANDOM_STARTS):
            values[local.free] = self.search.random.uniform(local.low, local.high)
            self._climb(values)

    def _contracted_box(self) -> np.ndarray:
        """A box that holds every member. No cutoff is used, so the MILP relaxes the whole problem."""
        graph, box = self.search.graph, root_box(self.program)
        work = new_workspace(self.program, graph, self.halt.flag)
        for _ in range(CONTRACTIONS):
            widths = box[1] - box[0] + SOLVER_TOLERANCE
            if tighten_box(graph, box, work)[0] == CLOSED:
                self.claims.append(None)
                return root_box(self.program)
            self._show(box[1, graph.objective], 0)
            if self.halt or np.mean((box[1] - box[0] + SOLVER_TOLERANCE) / widths) > 1 - LEAST_SHRINKING:
                break
        self.claims.append(self._claim(box[1, graph.objective]))
        return box

    def _cut(self, plain: Relaxation) -> Relaxation:
        """Cut the convex sets where the LP's optimum leaves them, and where local optima touch them."""
        values = None
        for _ in range(CUT_ROUNDS):
            if self.halt or (values := plain.solve(self.halt).values) is None or not plain.cut_at(values):
                break
        if values is not None:
            self._climb(values)
        for _ in range(RANDOM_STARTS):
            self._climb(self.search.random.uniform(*plain.box))
        for peak in self.peaks:
            plain.cut_at(peak, touching=True)
        return plain

    def _hear(self, news: Answer) -> None:
        if news.values is not None:
            self._climb(news.values)
        self._show(news.bound, news.nodes)

    def _show(self, bound: float, nodes: int) -> None:
        if self.request.on_progress and math.isfinite(bound) and (known := self.bound()) is not None:
            claim: Rational = self._claim(bound)
            best, latest = self.incumbent.best, round_up(min(known, claim))
            self.request.on_progress(Progress(self.halt.seconds, nodes, best and float(best.value), latest))
