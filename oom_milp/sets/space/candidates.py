"""The points of a finite class: the candidates' indices."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from oom_milp.pomdp import POMDP, Reward
from oom_milp.pomdp.episodes import Episodes, EpisodeTree
from oom_milp.sets.classes import FiniteClass
from oom_milp.sets.problem import Problem
from oom_milp.sets.space.measured import TIE, Clock, Space
from oom_milp.sets.statement.quantities import Probability
from oom_milp.sets.statement.statement import Measures

MOST_KEPT = 10**7  # probabilities; a larger class is measured afresh, in batches


@lru_cache(maxsize=4)
def _known_values(models: FiniteClass, reward: Reward) -> np.ndarray:
    """NaN until needed. A run may plan after every episode, and no data change a candidate's optimal value."""
    return np.full(len(models.candidates), np.nan)


@lru_cache(maxsize=2)
def _known_probabilities(models: FiniteClass, reward: Reward) -> dict[bytes, np.ndarray]:
    return {}


def episode_probabilities(models: FiniteClass, reward: Reward, episodes: Episodes) -> np.ndarray:
    """[candidate, episode]. They are kept, since most of a round's episodes were seen in the rounds before it."""
    known, (seen, played, _, paid) = _known_probabilities(models, reward), episodes
    if len(known) * len(models.candidates) > MOST_KEPT:
        known.clear()
    rows = np.hstack([seen, played, np.full(played.shape, np.nan) if paid is None else paid])
    keys = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist()  # each row's bytes
    if new := [n for n, key in enumerate(keys) if key not in known]:
        tree = EpisodeTree(Episodes(seen[new], played[new], np.ones(len(new)), None if paid is None else paid[new]))
        known.update(zip([keys[n] for n in new], tree.probabilities(models.batch(reward)).T, strict=True))
    return np.array([known[key] for key in keys]).reshape(len(keys), len(models.candidates)).T


def log_likelihoods(models: FiniteClass, reward: Reward, episodes: Episodes) -> np.ndarray:
    """[candidate]; -inf where an episode is impossible."""
    if len(models.candidates) * len(episodes.counts) * models.sizes.states > MOST_KEPT:
        return EpisodeTree(episodes).log_likelihood(models.batch(reward))
    chances, totals = episode_probabilities(models, reward, episodes), np.full(len(models.candidates), -np.inf)
    possible = chances.all(1)
    totals[possible] = np.log(chances[possible]) @ episodes.counts
    return totals


class CandidateSpace(Space):
    def __init__(self, problem: Problem, models: FiniteClass, clock: Clock | None = None) -> None:
        super().__init__(problem, clock)
        self.models, self.points = models, np.arange(len(models.candidates))
        self._batch = models.batch(problem.reward, problem.names)

    def model(self, points: Any) -> POMDP:
        return self._batch.pick(points)

    @cached_property
    def measures(self) -> Measures:
        """Of every candidate, whatever the time: no answer can do without them."""
        if len(self.points) * self.statement.cost(1) * self.problem.sizes.states > MOST_KEPT:
            return CandidateSpace(self.problem, self.models).measure(self.points)
        laws = (x for x in self.statement.expressions if isinstance(x, Probability))
        known: dict[Any, np.ndarray] = {
            x: episode_probabilities(self.models, self.problem.reward, x.detail) for x in laws
        }
        return self.statement.measure(self._batch, known)

    @cached_property
    def members(self) -> np.ndarray:
        """The candidates that are in the set up to rounding."""
        return np.flatnonzero(~self.statement.excess(self.measures).any(1))

    def is_member(self, point: int) -> bool:
        """For one of `members`. Where rounding could decide, exact arithmetic does."""
        plainly = (self.measures.margins[point] > self.statement.tolerances[self.measures.owners]).all()
        return bool(plainly) or self.statement.contains_exactly(self.model(point).exact())

    def best_fits(self) -> np.ndarray:
        """The candidates with the least misfit, among those that keep what was known before the data."""
        broken = self.statement.excess(self.measures)[:, self.is_prior(self.measures)].any(1)
        misfits = self.measures.misfit if broken.all() else np.where(broken, np.inf, self.measures.misfit)
        return np.flatnonzero(misfits <= misfits.min() + TIE)

    def optimal_values(self, points: np.ndarray) -> np.ndarray:
        values = _known_values(self.models, self.problem.reward)
        if len(unknown := points[np.isnan(values[points])]):
            values[unknown] = super().optimal_values(unknown)
        return values[points]
