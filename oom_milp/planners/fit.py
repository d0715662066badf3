"""The plug-in estimate: the model of the class with the least squared residual, or the greatest likelihood."""

from __future__ import annotations

from oom_milp.planners.heuristics import heuristic_for
from oom_milp.planners.protocol import Request
from oom_milp.pomdp import POMDP
from oom_milp.sets import Problem
from oom_milp.threads import one_blas_thread


@one_blas_thread
def best_fit(problem: Problem, seed: int = 0, start: POMDP | None = None) -> POMDP:
    """The best fit to the data, with the problem's reward. It need not lie in the confidence set.

    Under the moment set it keeps to sigma_min >= alpha. Of a finite class it is the first of the best candidates.
    In a parametric class it is the best of a few local searches, one of them from `start`, and parameters that the
    data say nothing about are at their centre.
    """
    search = heuristic_for(problem, Request(seed=seed, start=start))
    return search.space.model(search.fit())
