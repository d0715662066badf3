"""Planners beside the exact optimum.

The optimum lies between the best value that any planner attains in a member, and the exact planner's bound. A member's
shortfall lies between its distances to those two ends. No planner's own account of itself is used.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from oom_milp.errors import InputError
from oom_milp.planners.protocol import Plan, Planner, Request, Status
from oom_milp.planners.registry import PlannerSpec, planner_named
from oom_milp.planners.user import UserPlanner
from oom_milp.pomdp import POMDP, optimal_value, policy_value
from oom_milp.rational import round_up
from oom_milp.sets import Problem
from oom_milp.threads import one_blas_thread

HEURISTICS = ("greedy", "sample", "grid", "alternate", "multistart")
DEFAULT = Request(time_limit=60.0)
EXCESS = 1e-6  # by which a model that is a member up to rounding may pass the bound, as a share of the rewards' scale
ABOVE_BOUND = "a member above the certified bound; please report this problem"
ONLY_BY_ROUNDING = "a member only up to rounding: the set is empty"

Planners = Iterable[PlannerSpec] | Mapping[str, PlannerSpec]


@dataclass(frozen=True)
class Score:
    """None stands for what is unknown or does not apply: a model outside the set has no shortfall."""

    planner: str
    value: float | None = None  # of the planner's policy in its model
    shortfall_low: float | None = None
    shortfall_high: float | None = None
    member: bool | None = None
    optimism: float | None = None  # value minus the true model's optimum
    optimistic: bool | None = None
    seconds: float = 0.0
    note: str = ""


@dataclass(frozen=True)
class Comparison:
    """Planners on one problem.

    Attributes:
        exact: the exact planner's plan.
        scores: by name, with the exact planner's first.
        true_optimum, truth_in_set: of the true model; None without one.
        lower_bound: the best value that any planner attained in a model that is exactly in the set.
        gap: what was asked of the exact planner.
    """

    exact: Plan
    scores: dict[str, Score]
    true_optimum: float | None
    truth_in_set: bool | None
    lower_bound: float | None
    gap: float

    @property
    def closed(self) -> bool:
        """Whether the optimum is known to within the gap, or the set is known to be empty."""
        return self.exact.status in (Status.OPTIMAL, Status.EMPTY_SET)

    def rows(self) -> list[dict[str, Any]]:
        """One for each planner, with what they share."""
        shared = {"lower_bound": self.lower_bound, "upper_bound": self.exact.upper_bound}
        shared |= {"true_optimum": self.true_optimum, "truth_in_set": self.truth_in_set}
        return [asdict(score) | shared for score in self.scores.values()]

    @property
    def contradicted(self) -> bool:
        return any(score.note == ABOVE_BOUND for score in self.scores.values())


def named_planners(planners: Planners) -> dict[str, Planner]:
    """Each planner, loaded, under a name of its own. Pass the result to `compare` to load them only once."""
    if isinstance(planners, str) or callable(planners):
        planners = [planners]
    pairs = planners.items() if isinstance(planners, Mapping) else ((_name(spec), spec) for spec in planners)
    loaded: dict[str, Planner] = {}
    for name, spec in pairs:
        if spec != "exact":  # it always runs
            while name in loaded or name == "exact":
                name += "'"
            loaded[name] = planner_named(spec)
    return loaded


def _name(spec: PlannerSpec) -> str:
    function = getattr(spec, "func", spec)
    return spec if isinstance(spec, str) else getattr(function, "__name__", getattr(function, "name", "planner"))


@one_blas_thread
def compare(
    problem: Problem, planners: Planners = HEURISTICS, request: Request = DEFAULT, truth: POMDP | None = None
) -> Comparison:
    """Score planners against the exact optimum. A planner that fails gets a note.

    Args:
        problem: one optimistic step.
        planners: names, addresses or functions; or a mapping from names to those. The exact planner always runs.
        request: given to each planner.
        truth: the true model, to say which planners are optimistic.

    Returns:
        Each planner's value, and an interval for its shortfall.

    Example:
        >>> found = compare(read_problem("instances/problems/local-trap.json"), ["greedy"])
        >>> round(found.scores["greedy"].shortfall_low, 2)
        0.32
    """
    loaded = named_planners(planners)
    if truth is not None and truth.sizes != problem.sizes:
        raise InputError(f"the true model has {truth.sizes}, and the problem has {problem.sizes}")
    try:
        exact, refusal = planner_named("exact")(problem, request), None
    except InputError as error:  # too large, say; the others can still be set beside each other
        ceiling = round_up(problem.reward.exact.extremes()[1])
        exact, refusal = Plan(Status.GAP_OPEN, None, ceiling, None, None, 0.0), error
    judge = _Judge(problem, exact, truth)
    scores = {"exact": Score("exact", note=str(refusal)) if refusal else judge.score("exact", exact)}
    for name, planner in loaded.items():
        began, ask = time.perf_counter(), planner.answer if isinstance(planner, UserPlanner) else planner
        try:
            scores[name] = judge.score(name, ask(problem, replace(request, certificate=None, on_progress=None)))
        except InputError as error:
            scores[name] = Score(name, seconds=time.perf_counter() - began, note=str(error))
    scores = {name: judge.with_shortfall(score) for name, score in scores.items()}
    truth_in_set, gap = None if truth is None else problem.contains(truth), request.gap_for(problem, exact.value)
    return Comparison(exact, scores, judge.true_optimum, truth_in_set, judge.best, gap)


class _Judge:
    def __init__(self, problem: Problem, exact: Plan, truth: POMDP | None) -> None:
        self.problem, self.exact, self.best = problem, exact, exact.value
        self.true_optimum = None if truth is None else float(optimal_value(replace(truth, reward=problem.reward)))

    def score(self, name: str, plan: Plan) -> Score:
        if plan.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        note = "" if plan.status in (Status.OPTIMAL, Status.HEURISTIC) else plan.status.replace("_", " ")
        if plan.model is None or plan.policy is None:
            return Score(name, seconds=plan.seconds, note=note or "found no member")
        value, fault = float(policy_value(plan.model, plan.policy)), self.problem.fault(plan.model)
        score = Score(name, value, member=fault is None, seconds=plan.seconds, note=fault or note)
        if self.true_optimum is not None:
            optimism = self.problem.reward.difference(value, self.true_optimum)
            score = replace(score, optimism=optimism, optimistic=optimism >= 0)
        if fault:
            return score
        problem, upper = self.problem, self.exact.upper_bound
        inside = problem.confidence.contains_exactly(plan.model.exact())
        if upper is None:
            return replace(score, note=ABOVE_BOUND if inside else ONLY_BY_ROUNDING)
        if value > upper + EXCESS * problem.scale.at(value) + problem.reward.resolution(value):
            return replace(score, note=ABOVE_BOUND)
        if inside and (self.best is None or problem.reward.difference(value, self.best) > 0):
            self.best = min(value, upper)
        return replace(score, shortfall_high=max(upper - value, 0.0))

    def with_shortfall(self, score: Score) -> Score:
        """Once every planner has been scored."""
        if score.value is None or score.shortfall_high is None:
            return score
        low = 0.0 if self.best is None else self.problem.reward.difference(self.best, score.value)
        return replace(score, shortfall_low=max(low, 0.0))


def summarise(comparisons: Sequence[Comparison]) -> list[dict[str, Any]]:
    """One row for each planner. Shortfalls are the proved lower ends, and `short` counts those above the gap.

    Only on the `closed` problems is a shortfall known to be no more than that, to within the gap.
    """
    rows = []
    for name in dict.fromkeys(name for comparison in comparisons for name in comparison.scores):
        entered = [comparison for comparison in comparisons if name in comparison.scores]
        scores = [comparison.scores[name] for comparison in entered]
        shortfalls = [score.shortfall_low for score in scores if score.shortfall_low is not None]
        truth_known = any(comparison.true_optimum is not None for comparison in comparisons)
        rows.append(
            {
                "planner": name,
                "problems": len(scores),
                "closed": sum(comparison.closed for comparison in entered),
                "members": sum(bool(score.member) for score in scores),
                "short": sum((each.scores[name].shortfall_low or 0) > each.gap for each in entered),
                "mean_shortfall": statistics.fmean(shortfalls) if shortfalls else None,
                "worst_shortfall": max(shortfalls, default=None),
                "optimistic": sum(bool(score.optimistic) for score in scores) if truth_known else None,
                "median_seconds": statistics.median(score.seconds for score in scores),
            }
        )
    return rows
