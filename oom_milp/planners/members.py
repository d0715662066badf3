"""From a solver's approximate answer to a rational model that is in the set with no tolerance."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from oom_milp.pomdp import POMDP, Policy, optimal_policy, policy_value
from oom_milp.rational import Rational
from oom_milp.sets import FiniteClass, ParametricClass, Problem

DIGITS = (12, 15)
SNAPS = (1e-9, 0.0, 1e-4)  # some sets have no interior, and only entries at their very ends are members


class Member(NamedTuple):
    answer: np.ndarray  # rational: the parameters, or a 1 for the chosen candidate
    model: POMDP  # rational
    policy: Policy
    value: Rational


def exact_model(problem: Problem, answer: np.ndarray) -> POMDP | None:
    """The model that a rational answer stands for, if it is exactly in the class and in the confidence set."""
    models = problem.models
    if isinstance(models, FiniteClass):
        if sorted(answer) != [0] * (len(models.candidates) - 1) + [1]:
            return None
        model = replace(models.exact_candidates[answer.argmax()], reward=problem.reward.exact, names=problem.names)
    elif len(answer) == len(models.parameters) and models.admits_exactly(answer):
        model = models.model(answer, problem.reward, problem.names)
    else:
        return None
    return model if problem.confidence.contains_exactly(model) else None


def answer_of(problem: Problem, model: POMDP) -> np.ndarray:
    """The answer, in floats, whose model is nearest to `model`."""
    if isinstance(problem.models, FiniteClass):
        return (np.arange(len(problem.models.candidates)) == problem.models.locate(model)).astype(float)
    return problem.models.locate(model)


def _rounded(models: ParametricClass, answer: np.ndarray, snap: float) -> np.ndarray:
    """Short decimals, moved onto any end of an entry's interval that they are within `snap` of, or beyond."""
    scale = 10 ** DIGITS[snap == 0]
    values = np.array([mpq(round(number * scale), scale) for number in answer.tolist()], object)
    for j, (_, low, high) in enumerate(models.parameters):
        values[j] = low if values[j] < low + snap else high if values[j] > high - snap else values[j]
    for entry in models.entries:
        if entry.slopes:
            now = entry.at(values)
            end = entry.low if now < entry.low + snap else entry.high if now > entry.high - snap else now
            j = max(
                entry.slopes,
                key=lambda j: min(values[j] - models.parameters[j].low, models.parameters[j].high - values[j]),
            )
            values[j] += (end - now) / entry.slopes[j]
    return values


class Incumbent:
    """The best member found so far."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.best: Member | None = None

    def offer(self, answer: np.ndarray) -> Rational | None:
        """Keep a member near `answer` if it is the best. Returns the best value."""
        problem, models = self.problem, self.problem.models
        if isinstance(models, FiniteClass):
            roundings = iter([(np.arange(len(answer)) == answer.argmax()).astype(int).astype(object)])
        else:
            inside = np.clip(np.nan_to_num(answer), *models.parameter_bounds)
            roundings = (_rounded(models, inside, snap) for snap in SNAPS)
        for rounding in roundings:
            if model := exact_model(problem, rounding):
                policy = optimal_policy(model)
                value = policy_value(model, policy)
                if self.best is None or value > self.best.value:
                    self.best = Member(rounding, model, policy, mpq(value))
                break
        return None if self.best is None else self.best.value
