"""The optimistic step as one MILP: piecewise McCormick envelopes of the compiled model, solved by HiGHS.

The member is exact, as from the default planner. The bound is HiGHS's word, and has no proof. Only proved
bound tightening may call the set empty. The box and the cuts do not depend on the number of segments, so the MILP's
optimum can only fall when that number is multiplied.
"""

from __future__ import annotations

import math
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np

from oom_milp.errors import InputError
from oom_milp.formulation import OPTIMAL_VALUE
from oom_milp.planners.attempt import Attempt
from oom_milp.planners.outputs import require_export_path
from oom_milp.planners.protocol import Plan, Request, Status
from oom_milp.rational import Rational
from oom_milp.search import Halt, Halted, warm_up
from oom_milp.search.piecewise import Answer, Relaxation, with_digits
from oom_milp.sets import Problem
from oom_milp.threads import one_blas_thread

SEGMENTS, MOST_SEGMENTS = 4, 1024
CUT_ROUNDS, RANDOM_STARTS = 20, 2
GAP_SHARE = 0.001  # of the gap asked for, to which the MILP itself is solved
SOLVER_TOLERANCE = 1e-6  # in the objective's unit; it is added to what HiGHS reports
SAME_POINT = 1e-4  # in each quantity's unit


@one_blas_thread
def plan_milp(
    problem: Problem, request: Request | None = None, segments: int = SEGMENTS, export: Path | str | None = None
) -> Plan:
    """The optimistic step as one mixed-integer linear relaxation, which HiGHS solves.

    Args:
        problem, request: as for `plan`, but there is no certificate.
        segments: into how many pieces one factor of each product is cut.
        export: an .lp or .mps file for the MILP, which is written whatever the time limit.

    Returns:
        An exact member, and a bound that is the solver's word.
    """
    request, export = request or Request(), None if export is None else Path(export)
    _check(request, segments, export)
    with Halt(request.time_limit).armed() as halt:
        attempt = _Milp(problem, request, halt, export)
        with suppress(Halted):
            attempt.run(int(segments))
        out_of_nodes = request.node_limit is not None and attempt.nodes >= request.node_limit
        stop = Status.NODE_LIMIT if out_of_nodes else Status.GAP_OPEN
        return attempt.report(attempt.bound(), stop, certified=False, nodes=attempt.nodes)


def _check(request: Request, segments: int, export: Path | None) -> None:
    if request.certificate:
        raise InputError("the MILP's bound is the solver's word, so it has no certificate; use the default search")
    if not isinstance(segments, int | np.integer) or not 1 <= segments <= MOST_SEGMENTS:
        raise InputError(f"segments is {segments!r}; it must be a whole number from 1 to {MOST_SEGMENTS}")
    if export:
        require_export_path(export, request.force)


class _Milp(Attempt):
    def __init__(self, problem: Problem, request: Request, halt: Halt, export: Path | None) -> None:
        super().__init__(problem, request, OPTIMAL_VALUE, halt)
        self.export, self.nodes = export, 0
        self.proved: Rational | None = self.ceiling  # by bound tightening; None if that shows the set to be empty
        self.claimed = math.inf  # HiGHS's latest bound on the objective quantity
        self.optima: list[np.ndarray] = []  # local ones

    def bound(self) -> Rational | None:
        """HiGHS's bound if it is the better one, and no member refutes it."""
        if self.proved is None or not math.isfinite(self.claimed):
            return self.proved
        claim, best = self.search.value_of(self.claimed + SOLVER_TOLERANCE * self.search.unit), self.incumbent.best
        return self.proved if best and claim < best.value else min(self.proved, claim)

    def run(self, segments: int) -> None:
        request = self.request
        with self.halt.paused() if self.export else nullcontext():  # an export needs the compiled loops
            warm_up(self.halt)
        self.search = search = self.new_search(self._check_in)
        program = search.program
        self._first_members()
        box = search.tightened_root()
        self.proved = None if box is None else min(self.ceiling, search.value_of(box[1, program.objective]))
        if box is None and self.export is None:
            return
        self._show()
        self._check_in()
        plain = self._cut(Relaxation(program, box, search.needs_rescaling))
        self._check_in()
        milp = Relaxation(with_digits(program, plain.box, segments), rescale=search.needs_rescaling)
        milp.add_cuts(plain.cuts)
        milp.make_integral()
        if self.export:
            milp.write(self.export)
        self.halt.check()
        if box is not None:
            best = self.incumbent.best
            gap = GAP_SHARE * float(search.gap(best.value if best else self.proved) / program.scale)
            self._hear(milp.solve(self.halt, gap, request.node_limit, self._hear))

    def _check_in(self) -> None:
        """An export outlasts a time limit, but not Ctrl-C."""
        if self.export is None or self.halt.interrupted:
            self.halt.check()

    def _improve(self, start: np.ndarray) -> None:
        if self.halt:
            return
        found, unit = self.search.local.solve(start, 0.0, self.search.stopped), self.search.graph.unit
        self.search.improve(found.values)
        known = any((abs(found.values - optimum) <= SAME_POINT * unit).all() for optimum in self.optima)
        if found.violation < SOLVER_TOLERANCE and not known:
            self.optima.append(found.values)

    def _first_members(self) -> None:
        local = self.search.local
        if (start := self.start(self.search)) is not None:
            self._improve(start)
        values = np.zeros(len(self.search.program.quantities))
        for _ in range(RANDOM_STARTS):
            values[local.free] = self.search.random.uniform(local.low, local.high)
            self._improve(values)

    def _cut(self, plain: Relaxation) -> Relaxation:
        """Cut the convex sets where the LP's optimum leaves them, and where local optima touch them."""
        values = None
        for _ in range(CUT_ROUNDS):
            if self.halt or (values := plain.solve(self.halt).values) is None or not plain.cut_at(values):
                break
        if values is not None:
            self._improve(values)
        for _ in range(RANDOM_STARTS):
            self._improve(self.search.random.uniform(*plain.box))
        for optimum in self.optima:
            plain.cut_at(optimum, touching=True)
        return plain

    def _hear(self, news: Answer) -> None:
        self.claimed, self.nodes = news.bound, news.nodes
        if news.values is not None:
            self._improve(news.values)
        self._show()

    def _show(self) -> None:
        if self.request.on_progress and (bound := self.bound()) is not None:
            self.request.on_progress(self.progress(self.nodes, bound))
