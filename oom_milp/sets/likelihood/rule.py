"""From the episodes so far to the next likelihood set."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oom_milp.pomdp.checks import LARGEST_NUMBER
from oom_milp.pomdp.episodes import Episodes
from oom_milp.sets.classes import FiniteClass, ParametricClass
from oom_milp.sets.likelihood import predictors
from oom_milp.sets.likelihood.ascent import Ascent
from oom_milp.sets.likelihood.pooling import pooled
from oom_milp.sets.likelihood.predictors import GridPoint
from oom_milp.sets.likelihood.rounding import best_grid_point
from oom_milp.sets.likelihood.set import LikelihoodSet
from oom_milp.sets.likelihood.simplices import Simplices, simplices_of
from oom_milp.sets.problem import Problem
from oom_milp.sets.rule import Data
from oom_milp.sets.space import Clock, ParameterSpace
from oom_milp.sets.space.fit import fitted_point
from oom_milp.sets.space.parameters import polytope_of

FEW_UNKNOWNS = 20  # SLSQP is quick with no more, and it takes any class
SAMPLED_EPISODES = 4000  # distinct ones, on which its starts are explored if there are over three times as many
POLISHING = 500  # its most iterations on all the episodes, after that


def likelihood_set(data: Data) -> LikelihoodSet:
    point = _grid_point(data) if uses_grid(data) else None
    return LikelihoodSet(data.episodes, threshold(data, point), point)


def uses_grid(data: Data) -> bool:
    return isinstance(data.models, ParametricClass) and data.settings.predictor == "mixture" and data.episodes.total > 0


def fitted_grid_point(data: Data) -> GridPoint:
    """The point as release 0.1.0 chose it, by SLSQP and plain rounding. It stored none, so an audit finds it again."""
    assert isinstance(data.models, ParametricClass)
    episodes, fit = _fit_by_slsqp(data, data.models)
    return best_grid_point(episodes, data.models, data.reward, fit, apportion=False)


def _grid_point(data: Data) -> GridPoint:
    """The grid point with the most evidence, of those next to the best fit."""
    models = data.models
    assert isinstance(models, ParametricClass)
    if len(models.parameters) > FEW_UNKNOWNS and (simplices := simplices_of(models)):
        episodes, fit = data.episodes, _fit_by_ascent(data, models, simplices)
    else:
        episodes, fit = _fit_by_slsqp(data, models)
    return best_grid_point(episodes, models, data.reward, fit)


def _recent_point(data: Data) -> GridPoint | None:
    """A run may have hundreds of short rounds. Until its data have doubled, it only improves on the last round's."""
    before = data.before
    if isinstance(before, LikelihoodSet) and before.episodes.bit_length() >= data.episodes.total.bit_length():
        return before.grid_point
    return None


def _fit_by_ascent(data: Data, models: ParametricClass, simplices: Simplices) -> np.ndarray:
    ascent = Ascent(simplices, data.reward, data.episodes, Clock(data.time_limit))
    if point := _recent_point(data):
        return ascent.improved(np.array(point.ticks) / 2**point.level)
    start = None if data.start is None else polytope_of(models).locate(data.start)
    return ascent.explored(start, np.random.default_rng(data.seed))


def _fit_by_slsqp(data: Data, models: ParametricClass) -> tuple[Episodes, np.ndarray]:
    """With the pooled episodes. Of many, a sample tells which start is best, and all then improve on its fit."""
    reward = data.reward
    problem: Any = pooled(Problem(models, reward, LikelihoodSet(data.episodes, 0)))
    space, episodes = ParameterSpace(problem, models, Clock(data.time_limit)), problem.confidence.data
    if point := _recent_point(data):
        return episodes, fitted_point(space, data.seed, predictors.grid_models(models, reward, [point]).pick(0), False)
    if len(episodes.counts) <= 3 * SAMPLED_EPISODES:
        return episodes, fitted_point(space, data.seed, data.start)
    sample = LikelihoodSet(episodes.thinned(SAMPLED_EPISODES, np.random.default_rng(data.seed)), 0)
    sampled = ParameterSpace(Problem(models, reward, sample), models, space.clock)
    start = sampled.model(fitted_point(sampled, data.seed, data.start))
    return episodes, fitted_point(space, data.seed, start, False, POLISHING)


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
