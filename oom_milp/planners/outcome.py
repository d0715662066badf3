"""From an exact member and an exact bound to a Plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oom_milp.planners.members import Member
from oom_milp.planners.protocol import Plan, Progress, Request, Status
from oom_milp.rational import Rational, decimal, round_up
from oom_milp.search import Halt
from oom_milp.sets import Problem


def allowed_gap(request: Request) -> Callable[[Rational], Rational]:
    """From an incumbent's value to how far above it the bound may stay."""
    return lambda _: decimal(request.gap)


def report(
    problem: Problem,
    request: Request,
    best: Member | None,
    bound: Rational | None,
    halt: Halt,
    stop: Status,
    *,
    certified: bool,
    nodes: int,
    trace: Sequence[Progress] = (),
) -> Plan:
    """A plan in floats. `stop` is the status if the gap is open and the halt was not raised."""
    value, upper_bound = best and float(best.value), None if bound is None else round_up(bound)
    if halt.interrupted:
        stop = Status.INTERRUPTED
    elif bound is None:
        stop = Status.EMPTY_SET
    elif best and bound - best.value <= allowed_gap(request)(best.value):
        stop = Status.OPTIMAL
    elif not halt.remaining:
        stop = Status.TIME_LIMIT
    model, seconds = best and best.model.rounded(problem.reward), halt.seconds
    if upper_bound is not None:
        trace = [*trace, Progress(seconds, nodes, value, upper_bound)]
    return Plan(stop, value, upper_bound, model, best and best.policy, seconds, certified, nodes, tuple(trace))
