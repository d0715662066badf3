"""The default planner: branch and bound over the compiled Pyomo model.

Whenever it stops, `value` is earned by `policy` in a model that is exactly in the set, and no policy in any member
earns more than `upper_bound`.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress

import numpy as np

from oom_milp.formulation import OPTIMAL_VALUE, Objective, choose_formulation
from oom_milp.planners.attempt import Attempt
from oom_milp.planners.pricing import falling_ceilings
from oom_milp.planners.protocol import Plan, Progress, Request, Status
from oom_milp.proof.certificate import CertificateWriter, Claims
from oom_milp.proof.member import Member
from oom_milp.rational import Rational
from oom_milp.search import Halt, Halted, Search, warm_up
from oom_milp.sets import Problem
from oom_milp.threads import one_blas_thread

TRACE_GROWTH = 1.05  # the trace keeps a point whenever the time has grown by this factor
PROGRESS_SECONDS = 0.1
WORK_BEFORE_CEILING = 0.02  # a search that ends sooner needs none


@one_blas_thread
def plan(problem: Problem, request: Request | None = None, objective: Objective = OPTIMAL_VALUE) -> Plan:
    """The best pair of a policy and a member of the set, with a bound that rests on no solver's word.

    Args:
        problem: the class, the reward and the confidence set.
        request: the gap to close, any limits, and where to write a certificate.
        objective: what to maximise over the members.

    Returns:
        The plan. Its value and its bound hold whenever it stops, also at a limit or on Ctrl-C.

    Example:
        >>> found = plan(read_problem("instances/problems/local-trap.json"), Request(gap=1e-4))
        >>> print(found.status, round(found.value, 3))
        optimal 2.233
    """
    request = request or Request()
    with ExitStack() as stack:
        halt = stack.enter_context(Halt(request.time_limit).armed())
        proof = scratch_for(request, stack)
        attempt = Certified(problem, request, objective, halt, proof)
        for _ in attempt.steps():
            pass
        if proof:
            proof.finish(attempt.claims())
        return attempt.plan()


def scratch_for(request: Request, stack: ExitStack) -> CertificateWriter | None:
    """Where one search keeps its records until `stack` closes; None if no certificate is asked for."""
    return None if request.certificate is None else stack.enter_context(CertificateWriter(request.certificate))


class Certified(Attempt):
    """One search. Its incumbent and its bound are valid between any two of its `steps`."""

    def __init__(
        self, problem: Problem, request: Request, objective: Objective, halt: Halt, proof: CertificateWriter | None
    ) -> None:
        super().__init__(problem, request, objective, halt)
        self.proof, self.trace, self.shown = proof, list[Progress](), -math.inf
        self.node_limit = math.inf if request.node_limit is None else request.node_limit
        self.search: Search | None = None
        self.price: Rational | None = None  # that proves the ceiling, where a likelihood has lowered it
        self._ceilings = falling_ceilings(problem, objective)

    def work(self) -> float:
        return self.search.work if self.search else 0.0

    def nodes(self) -> int:
        return self.search.nodes if self.search else 0

    def bound(self) -> Rational | None:
        """None if the set is empty."""
        proved, best = self.search.upper_bound() if self.search else self.ceiling, self.incumbent.best
        return None if proved is None else min(self.ceiling, max(proved, best.value) if best else proved)

    def stop(self) -> Status:
        if self.nodes() >= self.node_limit:
            return Status.NODE_LIMIT
        return Status.WORK_LIMIT if self.search and self.work() >= self.request.work_limit else Status.GAP_OPEN

    def plan(self) -> Plan:
        return self.report(self.bound(), self.stop(), True, self.nodes(), self.trace)

    def claims(self) -> Claims:
        return Claims.of(self.incumbent.best, self.bound(), self.formulation, self.objective, self.price)

    def consider(self, member: Member) -> None:
        """Take note of a member that another search found."""
        value = self.incumbent.consider(member.answer, member.model)
        if self.search:
            self.search.raise_cutoff(value)

    def steps(self) -> Generator[None]:
        """Search, with a pause after the first local solves and after each sweep."""
        with suppress(Halted):
            yield from self._steps()

    def _steps(self) -> Iterator[None]:
        warm_up(self.halt, small=True)
        self.finer = choose_formulation(self.problem, exact=False)
        while self.finer != self.formulation:
            yield from self._search(search := self._begin())
            if search.stopped() or (bound := self.bound()) is None or self.closes(bound):
                return

    def _begin(self) -> Search:
        """A search on the finer formulation. It takes over the last one's incumbent and work, and none of its boxes."""
        last, best, proof = self.search, self.incumbent.best, self.proof
        self.search = search = self.new_search(self.halt.check, proof.write if proof else None)
        if proof:
            proof.discard_records()
        search.earlier_work = last.work if last else 0.0
        search.raise_cutoff(best and best.value)
        self._improve(search, self.start(search))
        return search

    def _improve(self, search: Search, start: np.ndarray | None) -> None:
        if start is not None:
            search.improve(start)

    def _lower_ceiling(self) -> None:
        while not self.halt and (found := next(self._ceilings, None)):
            if found[0] < self.ceiling:
                self.ceiling, self.price = found

    def _search(self, search: Search) -> Iterator[None]:
        fallback, work_limit = self.request.fallback, self.request.work_limit
        if fallback and fallback.work < work_limit:
            yield from self._sweep(search, fallback.work)
            if (bound := self.bound()) is None or self.closes(bound) or search.work < fallback.work:
                return
            self.least_gap = fallback.gap
            if self.closes(bound):  # a higher cutoff would only loosen the bound
                return
            search.raise_cutoff(self.incumbent.best and self.incumbent.best.value)
        yield from self._sweep(search, work_limit)

    def _sweep(self, search: Search, work_limit: float) -> Iterator[None]:
        for _ in search.sweeps(self.node_limit, work_limit):
            if not self.incumbent.best and not search.nodes and not search.stopped() and self.node_limit:
                self._improve(search, self.start_at_best_fit(search))
            if self.finer != self.formulation:
                return
            if search.work >= WORK_BEFORE_CEILING:
                self._lower_ceiling()
            if self.price is not None and self.closes(self.ceiling):
                return
            now = self.halt.seconds
            kept = not self.trace or now > TRACE_GROWTH * self.trace[-1].seconds
            if (kept or now > self.shown + PROGRESS_SECONDS) and (bound := self.bound()) is not None:
                self.shown, progress = now, self.progress(search.nodes, bound)
                if kept:
                    self.trace.append(progress)
                if self.request.on_progress:
                    self.request.on_progress(progress)
            yield
