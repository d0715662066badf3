"""Learners by name, and the settings that each one implies."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from oom_milp.addresses import load_function
from oom_milp.errors import InputError
from oom_milp.learning.learners.posterior import PosteriorSampling
from oom_milp.learning.learners.protocol import Choice, Chooser, Experience
from oom_milp.learning.learners.rivals import explore_then_commit, greedy
from oom_milp.learning.learners.user import UserLearner
from oom_milp.learning.settings import OPTIMISTS, Settings
from oom_milp.learning.task import Task
from oom_milp.planners.protocol import Planner
from oom_milp.planners.registry import planner_named
from oom_milp.planners.user.process import NotAMemberError
from oom_milp.sets.moments.set import require_moment_assumptions

LearnerSpec = str | Callable[..., Any]
PAIRS_OF_ACTIONS = 3  # the exploration that forces two actions, as OOM-UCB's probes do


def learner_for(settings: Settings) -> Chooser:
    """A fresh one, for one run."""
    spec = settings.learner
    if settings.is_optimistic:
        return partial(_optimistic, planner_named(settings.planner))
    if not isinstance(spec, str):
        return UserLearner(spec, getattr(spec, "__name__", type(spec).__name__))
    rivals: dict[str, Chooser] = {
        "posterior-sampling": PosteriorSampling(),
        "explore-then-commit": explore_then_commit,
        "greedy": greedy,
    }
    return rivals[spec] if spec in rivals else UserLearner(load_function(spec, "learner"), spec)


def _optimistic(planner: Planner, experience: Experience) -> Choice:
    try:
        return Choice(planner(experience.problem, experience.request))
    except NotAMemberError as error:
        advice = "a planner must return a member; to play any model, write a learner: --learner, or `learner` in Python"
        raise NotAMemberError(f"{error}; {advice}") from None


def implied_settings(learner: LearnerSpec, task: Task, asked_set: Any) -> dict[str, Any]:
    """They replace the instance's defaults, and the caller's own replace them."""
    if learner == "omle":
        return {"set": "likelihood"}
    if learner == "oom-ucb":
        chosen = asked_set or ("likelihood" if why_no_moment_set(task) else "moments")
        return {"set": chosen} | ({"exploration": PAIRS_OF_ACTIONS} if chosen == "likelihood" else {})
    if learner in OPTIMISTS:
        return {}
    # The episodes are kept in a likelihood set. This predictor gives it a valid threshold with no fit to pay for.
    return {"exploration": 1} | ({} if asked_set else {"set": "likelihood", "predictor": "dirichlet"})


def why_no_moment_set(task: Task) -> str | None:
    try:
        require_moment_assumptions(task.models, task.reward)
    except InputError as error:
        return str(error).partition("; ")[0]
    return "the moment set needs emissions of full rank" if task.alpha is None else None
