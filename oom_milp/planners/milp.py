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
from oom_milp.planners.members import Incumbent, answer_of, report
from oom_milp.planners.protocol import Plan, Progress, Request, Status
from oom_milp.rational import Rational, decimal, round_up
from oom_milp.search.contract import CLOSED, contract, new_workspace
from oom_milp.search.graph import root_box
from oom_milp.search.halt import Halt, Halted
from oom_milp.search.piecewise.digits import with_digits
from oom_milp.search.piecewise.relaxation import Relaxation
from oom_milp.search.tree import Search
from oom_milp.search.warm_up import warm_up
from oom_milp.sets import Problem

SEGMENTS, MOST_SEGMENTS = 4, 1024
SUFFIXES = (".lp", ".mps")
CONTRACTIONS, CUT_ROUNDS, RANDOM_STARTS = 10, 20, 4
GAP_SHARE = 0.01  # of the gap asked for, to which the MILP itself is solved
SOLVER_TOLERANCE = 1e-6  # as a share of the rewards' range; it is added to what HiGHS reports


def plan_milp(
    problem: Problem, request: Request | None = None, segments: int = SEGMENTS, export: Path | str | None = None
) -> Plan:
    """A member and the MILP's bound. `export` names an .lp or .mps file, which is written whatever the time limit."""
    request, export = request or Request(), None if export is None else Path(export)
    _check(request, segments, export)
    warm_up()
    with Halt(request.time_limit).armed() as halt:
        attempt = _Attempt(problem, request, halt)
        with suppress(Halted):
            attempt.run(segments, export)
        out_of_nodes = request.node_limit is not None and attempt.nodes >= request.node_limit
        stop, best = Status.NODE_LIMIT if out_of_nodes else Status.GAP_OPEN, attempt.incumbent.best
        return report(problem, request, best, attempt.bound(), halt, stop, certified=False, nodes=attempt.nodes)


def _check(request: Request, segments: int, export: Path | None) -> None:
    if request.certificate:
        raise InputError("the MILP's bound is the solver's word, so it has no certificate; the default search has")
    if not isinstance(segments, int | np.integer) or not 1 <= segments <= MOST_SEGMENTS:
        raise InputError(f"segments is {segments!r}; it must be a whole number from 1 to {MOST_SEGMENTS}")
    if export and (export.suffix not in SUFFIXES or export.is_dir() or not export.parent.is_dir()):
        raise InputError(f"export {export} must name an {' or '.join(SUFFIXES)} file in a folder that exists")


class _Attempt:
    def __init__(self, problem: Problem, request: Request, halt: Halt) -> None:
        self.problem, self.request, self.halt = problem, request, halt
        self.incumbent, self.nodes = Incumbent(problem), 0
        self.claims: list[Rational | None] = [problem.reward.exact.extremes()[1]]  # bounds; None for an empty set

    def bound(self) -> Rational | None:
        """The least of the claims that no member refutes."""
        best = self.incumbent.best
        if best is None and None in self.claims:
            return None
        return min(claim for claim in self.claims if claim is not None and (best is None or claim >= best.value))

    def run(self, segments: int, export: Path | None) -> None:
        halt, request = self.halt, self.request
        check = halt.check if export is None else lambda: halt.check() if halt.interrupted else None
        self.program = program = build_program(self.problem, check)
        search = Search(program, decimal(request.gap), self.incumbent.offer, halt, request.seed)  # only to climb
        box = self._contracted(search)
        if None in self.claims and export is None:
            return
        check()
        plain = Relaxation(program, box)
        self._cut_and_climb(plain, search)
        check()
        milp = Relaxation(with_digits(program, plain.box, int(segments)))
        milp.add_cuts(plain.cuts)
        milp.make_integral()
        if export:
            milp.write(export)
        halt.check()
        answer = milp.solve(
            halt, GAP_SHARE * float(decimal(request.gap) / program.scale), request.node_limit, self._show
        )
        self.claims.append(self._claim(answer.bound))
        self.nodes = answer.nodes
        if answer.values is not None and not halt:
            search.climb(answer.values)

    def _claim(self, bound: float, slack: float = SOLVER_TOLERANCE) -> Rational | None:
        if math.isinf(bound):
            return None if bound < 0 else self.claims[0]
        return self.program.offset + self.program.scale * mpq(bound + slack)

    def _contracted(self, search: Search) -> np.ndarray:
        """A box that holds every member. No cutoff is used, so the MILP relaxes the whole problem."""
        box, work = root_box(self.program), new_workspace(self.program, search.graph, self.halt.flag)
        for _ in range(CONTRACTIONS):
            if contract(search.graph, box, work)[0] == CLOSED:
                self.claims.append(None)
                return root_box(self.program)
        self.claims.append(self._claim(box[1, self.program.objective], slack=0))
        return box

    def _cut_and_climb(self, plain: Relaxation, search: Search) -> None:
        """Cut the sets where the LP's optimum leaves them, and where local optima touch them."""
        starts = list(search.random.uniform(*plain.box, (RANDOM_STARTS, plain.box.shape[1])))
        values = None
        for _ in range(CUT_ROUNDS):
            if self.halt or (values := plain.solve(self.halt).values) is None or not plain.cut_at(values):
                break
        if values is not None:
            starts.insert(0, values)
        if self.request.start is not None and self.request.start.sizes == self.problem.sizes:
            answer = answer_of(self.problem, self.request.start)
            search.raise_cutoff(self.incumbent.offer(answer))
            starts.insert(0, search.local.values_for(answer))
        for start in starts:
            if self.halt:
                return
            found = search.local.climb(start, 0.0, self.halt.__bool__)
            if found.objective > search.best + 1e-6:
                plain.cut_at(found.values, touching=True)
                search.climb(found.values)

    def _show(self, bound: float, nodes: int) -> None:
        if self.request.on_progress and math.isfinite(bound) and (known := self.bound()) is not None:
            best = self.incumbent.best
            latest = round_up(min(known, self._claim(bound)))
            self.request.on_progress(Progress(self.halt.seconds, nodes, best and float(best.value), latest))
