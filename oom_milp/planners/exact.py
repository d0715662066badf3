"""The default planner: branch and bound over the compiled Pyomo model.

Whenever it stops, `value` is earned by `policy` in a model that is exactly in the set, and no policy in any member
earns more than `upper_bound`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import ExitStack, suppress

from oom_milp.formulation import build_program
from oom_milp.planners.certificate import CertificateWriter
from oom_milp.planners.members import Incumbent, answer_of
from oom_milp.planners.outcome import allowed_gap, report
from oom_milp.planners.protocol import Plan, Progress, Request, Status
from oom_milp.rational import Rational, round_up
from oom_milp.search import Halt, Halted, Search, warm_up
from oom_milp.sets import Problem
from oom_milp.threads import one_blas_thread

TRACE_GROWTH = 1.05  # the trace keeps a point whenever the time has grown by this factor
PROGRESS_SECONDS = 0.1


@one_blas_thread
def plan(problem: Problem, request: Request | None = None) -> Plan:
    """The best (policy, member) pair to within `request.gap`, with a bound that does not rest on any solver's word."""
    request = request or Request()
    with ExitStack() as stack:
        halt = stack.enter_context(Halt(request.time_limit).armed())
        proof = None if request.certificate is None else stack.enter_context(CertificateWriter(request.certificate))
        attempt = _Attempt(problem, request, halt)
        with suppress(Halted):
            attempt.run(proof.write if proof else None)
        best, bound, nodes, trace = attempt.incumbent.best, attempt.bound(), attempt.nodes(), attempt.trace
        if proof:
            proof.finish(best, bound)
        stop = Status.NODE_LIMIT if nodes >= attempt.node_limit else Status.GAP_OPEN
        return report(problem, request, best, bound, halt, stop, certified=True, nodes=nodes, trace=trace)


class _Attempt:
    def __init__(self, problem: Problem, request: Request, halt: Halt) -> None:
        self.problem, self.request, self.halt, self.incumbent = problem, request, halt, Incumbent(problem)
        self.ceiling, self.trace, self.shown = problem.reward.exact.extremes()[1], list[Progress](), -math.inf
        self.node_limit = math.inf if request.node_limit is None else request.node_limit
        self.search: Search | None = None

    def nodes(self) -> int:
        return self.search.nodes if self.search else 0

    def bound(self) -> Rational | None:
        """None if the set is empty."""
        proved, best = self.search.upper_bound() if self.search else self.ceiling, self.incumbent.best
        return None if proved is None else min(self.ceiling, max(proved, best.value) if best else proved)

    def run(self, write: Callable[[bytes], object] | None) -> None:
        problem, request = self.problem, self.request
        warm_up(self.halt)
        program = build_program(problem, self.halt.check)
        search = Search(program, allowed_gap(request), self.incumbent.offer, self.halt, request.seed, write)
        self.search = search
        if request.start is not None and request.start.sizes == problem.sizes:
            answer = answer_of(problem, request.start)
            search.raise_cutoff(self.incumbent.offer(answer))
            search.improve(search.local.values_for(answer))
        for _ in search.sweeps(self.node_limit):
            self._show_progress()

    def _show_progress(self) -> None:
        now, best = self.halt.seconds, self.incumbent.best
        kept = not self.trace or now > TRACE_GROWTH * self.trace[-1].seconds
        if (kept or now > self.shown + PROGRESS_SECONDS) and (bound := self.bound()) is not None:
            self.shown, progress = now, Progress(now, self.nodes(), best and float(best.value), round_up(bound))
            if kept:
                self.trace.append(progress)
            if self.request.on_progress:
                self.request.on_progress(progress)
