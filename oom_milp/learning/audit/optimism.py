"""The links that hold for any confidence set: from membership, through optimism, to the two-model difference."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oom_milp.learning.audit.evidence import Evidence
from oom_milp.learning.audit.records import Cause, Link
from oom_milp.learning.settings import Settings
from oom_milp.planners import Status
from oom_milp.pomdp import POMDP
from oom_milp.pomdp.operators import smallest_singular_values
from oom_milp.sets import LikelihoodSet, MomentSet, Problem
from oom_milp.sets.radii import proved_radii

ROUNDING = 1e-12  # of a sum of floats, as a share of its size


class Claim(NamedTuple):
    """left <= right + tolerance. If that fails, it takes the cause of a broken premise, or else `otherwise`."""

    link: str
    left: float
    right: float
    tolerance: float
    where: str = ""
    premises: tuple[Link, ...] = ()
    otherwise: Cause = Cause.CONTRADICTION


def place(table: np.ndarray, *names: str) -> str:
    """Where the largest entry is."""
    return ", ".join(
        f"{name}={i}" for name, i in zip(names, np.unravel_index(table.argmax(), table.shape), strict=True)
    )


def ill_conditioned(model: POMDP, confidence: MomentSet) -> bool:
    return bool(smallest_singular_values(model).min() < confidence.alpha - confidence.tolerance)


def _membership(link: Link, model: POMDP, problem: Problem, class_fault: str | None) -> tuple[Claim, bool]:
    """The constraint that `model` comes nearest to breaking, and whether that one depends on the data."""
    data = problem.confidence
    if class_fault:
        return Claim(link, math.inf, 0, 0, f"outside the class: {class_fault}"), False
    if isinstance(data, LikelihoodSet):
        return Claim(link, data.threshold, data.log_likelihood(model), data.tolerance, "log-likelihood"), True
    if not data.iterations or ill_conditioned(model, data):
        return Claim(link, data.alpha, smallest_singular_values(model).min(), data.tolerance, "sigma_min"), False
    first, rest = data.moments.residuals(model)
    balls = [Claim(link, float(np.linalg.norm(first)), data.beta, data.tolerance, "b_0")]
    if rest.size:
        norms = np.linalg.norm(rest, axis=(4, 5))
        balls.append(Claim(link, norms.max(), data.gamma, data.tolerance, place(norms, "h", "a~", "a", "o")))
    return max(balls, key=lambda ball: ball.left / (ball.right + ball.tolerance)), True


def _has_proof(problem: Problem, settings: Settings) -> bool:
    data = problem.confidence
    if isinstance(data, LikelihoodSet):
        return settings.proved
    gamma, beta = proved_radii(problem.sizes, data.alpha, data.iterations, settings.delta)
    return min(data.gamma / gamma, data.beta / beta) >= 1 - ROUNDING


def _record(now: Evidence, tolerance: float) -> Claim:
    each, data = now.round, now.round.problem.confidence
    pairs = {"optimal_value": (each.optimal_value, now.optimal_value), "true_value": (each.true_value, now.true_value)}
    if now.model is not None:
        pairs["plan.value"] = each.plan.value, now.planned_value
        pairs["plan.upper_bound"] = now.gap, max(now.gap, 0)
    if isinstance(data, MomentSet):
        pairs["iterations"] = data.iterations, now.iterations
    else:
        pairs["episodes"] = data.episodes, each.episodes
    errors = {name: math.inf if stored is None else abs(stored - found) for name, (stored, found) in pairs.items()}
    worst = max(errors, key=errors.__getitem__)
    return Claim(Link.RECORD, errors[worst], 0, tolerance, worst if errors[worst] > tolerance else "")


def optimism_claims(now: Evidence, settings: Settings, truth_fault: str | None) -> Iterator[Claim]:
    """`truth_fault` says why the class does not hold the true model, if it does not."""
    problem, plan, tolerance = now.round.problem, now.round.plan, now.truth.reward.resolution
    yield _record(now, tolerance)

    truth, by_data = _membership(Link.TRUTH, now.truth, problem, truth_fault)
    unlucky = Cause.DELTA_EVENT if _has_proof(problem, settings) else Cause.SMALL_RADIUS
    yield truth._replace(otherwise=unlucky if by_data else Cause.WRONG_CLASS)

    empty = plan.status == Status.EMPTY_SET
    planner = Cause.HEURISTIC if plan.upper_bound is None and not empty else Cause.CONTRADICTION
    if now.model is None:
        bound = -math.inf if plan.upper_bound is None else plan.upper_bound
        where = "the set was found empty" if empty else "no member was found"
        yield Claim(Link.OPTIMISM, now.optimal_value, bound, tolerance, where, (Link.TRUTH,), planner)
        return
    yield _membership(Link.MEMBER, now.model, problem, problem.models.fault(now.model))[0]._replace(otherwise=planner)
    yield Claim(Link.OPTIMISM, now.optimal_value, now.planned_value + now.gap, tolerance, "", (Link.TRUTH,), planner)
    premises = Link.OPTIMISM, Link.TRUTH
    yield Claim(Link.SUBOPTIMALITY, now.suboptimality, now.difference + now.gap, tolerance, "", premises, planner)
