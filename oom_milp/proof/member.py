"""A member of the set, in rationals: the proof of a lower bound."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.pomdp import POMDP, Policy
from oom_milp.rational import Rational
from oom_milp.sets import Problem


class Member(NamedTuple):
    answer: np.ndarray  # the class's parameters, or a 1 for the chosen candidate
    model: POMDP
    policy: Policy
    value: Rational


def exact_model(problem: Problem, answer: np.ndarray) -> POMDP | None:
    """The model that a rational answer stands for, if it is exactly in the class and in the confidence set."""
    if not problem.models.admits_exactly(answer):
        return None
    model = problem.models.model(answer, problem.reward, problem.names)
    return model if problem.statement.contains_exactly(model) else None
