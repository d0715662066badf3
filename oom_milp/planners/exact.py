"""The default planner: branch and bound over the compiled Pyomo model.

Whenever it stops, `value` is earned by `policy` in a model that is exactly in the set, and no policy in any member earns
more than `upper_bound`.
"""

from __future__ import annotations

import math
from contextlib import ExitStack, suppress

from oom_milp.formulation import build_program
from oom_milp.planners.certificate import CertificateWriter
from oom_milp.planners.members import Incumbent, answer_of, report
from oom_milp.planners.protocol import Plan, Progress, Request, Status
from oom_milp.rational import Rational, decimal, round_up
from oom_milp.search.halt import Halt, Halted
from oom_milp.search.tree import Search
from oom_milp.search.warm_up import warm_up
from oom_milp.sets import Problem

TRACE_GROWTH = 1.05  # the trace keeps a point whenever the time has grown by this factor
PROGRESS_SECONDS = 0.1


def plan(problem: Problem, request: Request | None = None) -> Plan:
    """The best (policy, member) pair to within `request.gap`, with a bound that does not rest on any solver's word."""
    request = request or Request()
    warm_up()
    incumbent, trace, nodes = Incumbent(problem), list[Progress](), 0
    node_limit = math.inf if request.node_limit is None else request.node_limit
    bound: Rational | None = problem.reward.exact.extremes()[1]
    with ExitStack() as stack:
        halt = stack.enter_context(Halt(request.time_limit).armed())
        proof = request.certificate and stack.enter_context(CertificateWriter(request.certificate))
        with suppress(Halted):
            program = build_program(problem, halt.check)
            search = Search(program, decimal(request.gap), incumbent.offer, halt, request.seed, proof and proof.write)
            if request.start is not None and request.start.sizes == problem.sizes:
                answer = answer_of(problem, request.start)
                search.raise_cutoff(incumbent.offer(answer))
                search.climb(search.local.values_for(answer))
            shown = -math.inf
            for _ in search.sweeps(node_limit):
                due = not trace or halt.seconds > TRACE_GROWTH * trace[-1].seconds
                if (due or halt.seconds > shown + PROGRESS_SECONDS) and (latest := search.upper_bound()) is not None:
                    value, shown = incumbent.best and float(incumbent.best.value), halt.seconds
                    progress = Progress(shown, search.nodes, value, round_up(min(latest, bound)))
                    trace += [progress] * due
                    if request.on_progress:
                        request.on_progress(progress)
            nodes, latest = search.nodes, search.upper_bound()
            bound = None if latest is None else min(latest, bound)
        if incumbent.best and bound is not None:
            bound = max(bound, incumbent.best.value)
        if proof:
            proof.finish(incumbent.best, bound)
        stop = Status.NODE_LIMIT if nodes >= node_limit else Status.GAP_OPEN
        return report(problem, request, incumbent.best, bound, halt, stop, certified=True, nodes=nodes, trace=trace)
