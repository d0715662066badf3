"""Thresholds for the likelihood set.

Let Q be a mixture, with weights fixed in advance, of laws for the observations given the actions. Then Q(data) over
the true likelihood is a martingale of mean at most 1, so with probability 1 - delta the true log-likelihood stays above
ln Q(data) - ln(1 / delta) at all times. Any lower bound on Q(data) serves too. A mixture's likelihood is a function of
the counts, whatever their order, so counts that are drawn in batches lose nothing. docs/classes.md has the proof.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from oom_milp.pomdp import POMDP
from oom_milp.sets.classes import FiniteClass, ParametricClass
from oom_milp.sets.likelihood import LikelihoodSet


def dirichlet_evidence(data: LikelihoodSet, observations: int) -> float:
    """ln Q(data), where each history has its own Dirichlet(1/2) prior on the next observation."""
    total, history = 0.0, np.zeros(len(data.counts), int)
    for h, shown in enumerate(data.observations.T):
        if h:
            played = data.actions[:, h - 1]
            history = np.unique(history * (played.max(initial=0) + 1) + played, return_inverse=True)[1]
        visits = np.bincount(history, data.counts)
        history = np.unique(history * observations + shown, return_inverse=True)[1]
        total += (gammaln(np.bincount(history, data.counts) + 0.5) - gammaln(0.5)).sum()
        total -= (gammaln(visits + observations / 2) - gammaln(observations / 2)).sum()
    return float(total)


def candidate_evidence(data: LikelihoodSet, models: FiniteClass) -> float:
    """ln Q(data), where Q is the mean of the candidates."""
    each = models.log_likelihoods(data.observations, data.actions, data.counts)
    return float(np.logaddexp.reduce(each)) - math.log(len(each))


def grid_evidence(data: LikelihoodSet, models: ParametricClass, fit: POMDP) -> float:
    """A lower bound on ln Q(data), where Q mixes ever finer grids over the parameters.

    Grid j has 2^j + 1 values of each parameter, and the weight 1 / ((j + 1) (j + 2)). One term of a mixture bounds it
    from below, so the data may choose the term: the point of each grid next to `fit`. A poor fit only widens the set.
    """
    low, high = models.parameter_bounds
    free = high > low
    place = (models.locate(fit) - low) / np.where(free, high - low, 1)
    best = -math.inf
    for level in range(data.episodes.bit_length() + 1):
        # Rounding may leave the simplex, or make an episode impossible by landing on an end of an interval.
        nearest = np.round(place * 2**level)
        inner = np.where((place > 1e-12) & (place < 1 - 1e-12), np.clip(nearest, 1, 2**level - 1), nearest)
        cost = free.sum() * math.log(2**level + 1) + math.log((level + 1) * (level + 2))
        for point in {tuple(nearest), tuple(inner)}:
            model = models.model(low + (high - low) * np.array(point) / 2**level, fit.reward)
            best = max(best, data.log_likelihood(_stochastic(model)) - cost)
    return best


def _stochastic(model: POMDP) -> POMDP:
    tables = {name: np.maximum(getattr(model, name), 0) for name in ("initial", "transition", "emission")}
    return replace(model, **{name: table / table.sum(-1, keepdims=True) for name, table in tables.items()})


def threshold(data: LikelihoodSet, evidence: list[float], allowance: float) -> float:
    """From the evidence of equally weighted predictors, and the allowance ln(1 / delta)."""
    mixed = float(np.logaddexp.reduce(evidence)) - math.log(len(evidence))
    rounding = 1e-14 * (abs(mixed) + data.episodes * data.observations.shape[1] * math.log1p(data.episodes))
    return math.floor((mixed - allowance - rounding) * 1e6) / 1e6
