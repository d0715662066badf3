"""From the episodes so far to the next likelihood set."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oom_milp.pomdp.checks import LARGEST_NUMBER
from oom_milp.sets.classes import FiniteClass, ParametricClass
from oom_milp.sets.likelihood import predictors
from oom_milp.sets.likelihood.pooling import pooled
from oom_milp.sets.likelihood.predictors import GridPoint
from oom_milp.sets.likelihood.set import LikelihoodSet
from oom_milp.sets.problem import Problem
from oom_milp.sets.rule import Data
from oom_milp.sets.space import Clock, ParameterSpace
from oom_milp.sets.space.fit import fitted_point

SAMPLED_EPISODES = 4000  # distinct ones, on which the starts are explored if there are over three times as many
POLISHING = 500  # the most iterations on all the episodes, after that


def likelihood_set(data: Data) -> LikelihoodSet:
    point = fitted_grid_point(data) if uses_grid(data) else None
    return LikelihoodSet(data.episodes, threshold(data, point), point)


def uses_grid(data: Data) -> bool:
    return isinstance(data.models, ParametricClass) and data.settings.predictor == "mixture" and data.episodes.total > 0


def fitted_grid_point(data: Data) -> GridPoint:
    """The grid point with the most evidence, of those next to the best fit.

    A run may have hundreds of short rounds. Until its data have doubled, it only improves on the last round's point.
    Of many distinct episodes, a sample tells which start is best, and all of them then improve on its fit.
    """
    models, reward, before = data.models, data.reward, data.before
    assert isinstance(models, ParametricClass)
    problem: Any = pooled(Problem(models, reward, LikelihoodSet(data.episodes, 0)))
    space, episodes = ParameterSpace(problem, models, Clock(data.time_limit)), problem.confidence.data
    start, explore = data.start, True
    if isinstance(before, LikelihoodSet) and before.grid_point is not None:
        explore = before.episodes.bit_length() < episodes.total.bit_length()
        start = start if explore else predictors.grid_models(models, reward, [before.grid_point]).pick(0)
    if explore and len(episodes.counts) > 3 * SAMPLED_EPISODES:
        sample = LikelihoodSet(episodes.thinned(SAMPLED_EPISODES, np.random.default_rng(data.seed)), 0)
        sampled = ParameterSpace(Problem(models, reward, sample), models, space.clock)
        fit = fitted_point(space, data.seed, sampled.model(fitted_point(sampled, data.seed, start)), False, POLISHING)
    else:
        fit = fitted_point(space, data.seed, start, explore)
    return predictors.best_grid_point(episodes, models, reward, fit)


def threshold(data: Data, point: GridPoint | None) -> float:
    """ln Q(episodes) - ln(1 / delta), rounded down. Any grid point gives a valid threshold."""
    episodes, models, scale = data.episodes, data.models, min(data.settings.radius_scale, LARGEST_NUMBER)
    allowance = min(-math.log(data.delta) * scale**2, LARGEST_NUMBER / 2)
    if not episodes.total:
        return -allowance
    evidence = [predictors.dirichlet_evidence(episodes, data.sizes, data.reward)]
    if isinstance(models, ParametricClass) and uses_grid(data) and point is not None:
        evidence.append(float(predictors.grid_evidence(episodes, models, data.reward, [point])[0]))
    if isinstance(models, FiniteClass) and data.settings.predictor == "mixture":
        evidence.append(predictors.candidate_evidence(episodes, models, data.reward))
    mixed = predictors.mixed(evidence)
    rounding = 1e-14 * (abs(mixed) + episodes.total * data.sizes.horizon * math.log1p(episodes.total))
    return math.floor((mixed - allowance - rounding) * 1e6) / 1e6
