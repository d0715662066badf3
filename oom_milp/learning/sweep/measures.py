"""What a sweep keeps of one run: some numbers, and a curve."""

from __future__ import annotations

import math
from bisect import bisect_left
from typing import NamedTuple

from oom_milp.learning.audit import Audit, Cause, Link, audit
from oom_milp.learning.records import Ending, Run
from oom_milp.planners import Status

Measures = dict[str, bool | int | float | None]
Broken = tuple[tuple[str, str], ...]  # each link that broke in a run, with its cause
UNBOUNDED = -math.inf, math.inf
RANGES = {"suboptimal_share": (0.0, 1.0), "optimism": UNBOUNDED, "last_optimism": UNBOUNDED}


def range_of(name: str) -> tuple[float, float]:
    """The values that a measure or a field of `Point` can take. Most are counts or shortfalls."""
    return RANGES.get(name, (0.0, math.inf))


class Point(NamedTuple):
    """A run at one iteration."""

    iteration: int
    optimism: float | None  # of the plan in use
    suboptimality: float
    regret: float  # so far
    bound: float  # on the regret at the end of that round: the proof's, or under the likelihood set the difference's


def measure(run: Run, epsilon: float) -> tuple[Measures, tuple[Point, ...], Broken]:
    """docs/sweeps.md defines each measure. One that the run did not reach is None."""
    checked, played = audit(run, terms=0), [each for each in run.rounds if each.iterations]
    truth, last = checked.by_link()[Link.TRUTH], played[-1] if played else None
    used = [check.left / check.right for check in truth[1:] if check.right] if run.settings.set == "moments" else []
    settled, likely = _iterations_needed(run, epsilon)
    probes = run.rounds[1].episodes // run.rounds[0].iterations if len(run.rounds) > 1 else None
    measures: Measures = {
        "complete": run.ending == Ending.COMPLETE,
        "covered": all(check.holds for check in truth),
        "radius_used": max(used, default=None),
        "audit_passed": checked.passed,
        "contradiction": Cause.CONTRADICTION in checked.causes,
        "regret": run.regret,
        "suboptimal_share": run.suboptimal_share(epsilon) if played else None,
        "output_good": run.output is not None and (run.output.suboptimality or 0) <= epsilon,
        "last_suboptimality": last.suboptimality if last else None,
        "last_optimism": last.optimism if last else None,
        "iterations_to_two_thirds": likely,
        "iterations_to_settle": settled,
        "episodes_to_settle": settled and probes and settled * probes,
        "rounds": len(run.rounds),
        "open_rounds": len(run.open_rounds),
        "cut_short": run.is_cut_short,
        "time_limited_rounds": len(run.rounds_with(Status.TIME_LIMIT)),
    }
    broken = dict.fromkeys((str(check.link), str(check.cause)) for check in checked.broken)
    return measures, _curve(checked), tuple(broken)


def _iterations_needed(run: Run, epsilon: float) -> tuple[int | None, int | None]:
    """The last bad iteration, and the least K from which on at least 2/3 of the iterations so far are good."""
    bad, settled, likely = 0, 0, 1
    for each in run.rounds:
        if each.iterations and (each.suboptimality or 0) > epsilon:
            bad, settled = bad + each.iterations, each.first_iteration + each.iterations - 1
            likely = 3 * bad if 3 * bad > settled else likely
    if run.ending != Ending.COMPLETE:
        return None, None
    return settled if settled < run.iterations else None, likely if likely <= run.iterations else None


def _curve(checked: Audit) -> tuple[Point, ...]:
    """At each power of 2, and at the last iteration."""
    run, points = checked.run, []
    ends = [each.totals.iterations for each in checked.rounds]
    for k in sorted({min(2**power, run.iterations) for power in range(run.iterations.bit_length() + 1)} - {0}):
        index = bisect_left(ends, k)
        each, totals = run.rounds[index], checked.rounds[index].totals
        shortfall = each.suboptimality or 0.0
        regret = (checked.rounds[index - 1].totals.regret if index else 0) + shortfall * (k - each.first_iteration + 1)
        bound = totals.difference_bound if totals.proof_bound is None else totals.proof_bound
        points.append(Point(k, each.optimism, shortfall, regret, bound))
    return tuple(points)
