"""Thresholds for the likelihood set.

Let Q be a mixture, with weights fixed in advance, of laws for the observations given the actions. Then Q(data) over
the true likelihood is a martingale of mean at most 1, so with probability 1 - delta the true log-likelihood stays above
ln Q(data) - ln(1 / delta) at all times. Any lower bound on Q(data) serves too. A mixture's likelihood is a function of
the counts, whatever their order, so counts that are drawn in batches lose nothing. docs/classes.md has the proof.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp import POMDP, Reward, Sizes
from oom_milp.pomdp.episodes import ENDED, Episodes, EpisodeTree
from oom_milp.sets.classes import FiniteClass, ParametricClass
from oom_milp.sets.classes.layout import unflatten
from oom_milp.sets.space.candidates import log_likelihoods


class GridPoint(NamedTuple):
    """Grid `level` cuts each parameter's interval into 2^level equal parts, and `ticks` counts them."""

    level: int
    ticks: tuple[int, ...]


def mixed(evidence: Sequence[float] | np.ndarray) -> float:
    """ln Q(data), where Q is the mean of predictors with this evidence."""
    return float(np.logaddexp.reduce(evidence)) - math.log(len(evidence))


def dirichlet_evidence(data: Episodes, sizes: Sizes, reward: Reward) -> float:
    """ln Q(data), where each history has its own Dirichlet(1/2) prior on what is seen next."""
    from scipy.special import gammaln

    def extended(history: np.ndarray, column: np.ndarray) -> np.ndarray:
        """The number of each row's history, with one more event."""
        keys = history * (column.max(initial=0) + 2) + column - ENDED
        return (np.bincount(keys) > 0).cumsum()[keys] - 1

    def evidence(before: np.ndarray, after: np.ndarray, counts: np.ndarray, outcomes: int, prior: float) -> float:
        seen = (gammaln(np.bincount(after, counts) + prior) - gammaln(prior)).sum()
        return seen - (gammaln(np.bincount(before, counts) + outcomes * prior) - gammaln(outcomes * prior)).sum()

    total, history, O = 0.0, np.zeros(len(data.counts), int), sizes.observations
    for h, shown in enumerate(data.observations.T):
        if h:
            history = extended(history, data.actions[:, h - 1])
        if h and data.rewards is not None and reward.transition is not None:
            # The reward comes first, since an episode may end on it. Its prior is the sum of those of O outcomes.
            before, history = history, extended(history, np.unique(data.rewards[:, h - 1], return_inverse=True)[1])
            amounts = max(len(np.unique(table)) for table in reward.transition[h - 1])
            total += evidence(before, history, data.counts * (data.actions[:, h - 1] != ENDED), amounts, O / 2)
        before, history = history, extended(history, shown)
        total += evidence(before, history, data.counts * (shown != ENDED), O, 0.5)
    return float(total)


def candidate_evidence(data: Episodes, models: FiniteClass, reward: Reward) -> float:
    """ln Q(data), where Q is the mean of the candidates."""
    return mixed(log_likelihoods(models, reward, data))


def grid_evidence(data: Episodes, models: ParametricClass, reward: Reward, points: Sequence[GridPoint]) -> np.ndarray:
    """For each point, a lower bound on ln Q(data), where Q mixes ever finer grids over the parameters.

    Grid j has the weight 1 / ((j + 1) (j + 2)), which its points share equally. One term of a mixture bounds it from
    below, so the data may choose the term.
    """
    batch, levels = grid_models(models, reward, points), np.array([point.level for point in points], float)
    low, high = models.parameter_bounds
    costs = (high > low).sum() * np.log(2**levels + 1) + np.log((levels + 1) * (levels + 2))
    return EpisodeTree(data).log_likelihood(batch) - costs


def grid_models(models: ParametricClass, reward: Reward, points: Sequence[GridPoint]) -> POMDP:
    """The batch of the points' models."""
    (low, high), (offset, slope) = models.parameter_bounds, models.affine_map
    for level, ticks in points:
        if level not in range(64) or len(ticks) != len(low) or not all(0 <= tick <= 2**level for tick in ticks):
            raise InputError("grid_point is no point of the class's grids")
    levels = np.array([point.level for point in points], float)
    places = np.array([point.ticks for point in points], float).reshape(len(points), len(low)) / 2 ** levels[:, None]
    # A point may lie outside the simplex. Any fixed way back to a model gives a predictor.
    tables = unflatten(np.maximum(offset + (low + (high - low) * places) @ slope.T, 0), models.sizes)
    initial, transition, emission = (table / table.sum(-1, keepdims=True) for table in tables)
    return POMDP(initial, transition, emission, reward)
