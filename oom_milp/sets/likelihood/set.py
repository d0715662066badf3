"""The likelihood set: the models under which the episodes so far have a log-likelihood of at least `threshold`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp import POMDP, Reward, Sizes, checks
from oom_milp.pomdp.episodes import Episodes, EpisodeTree
from oom_milp.sets.classes import ModelClass
from oom_milp.sets.confidence import ConfidenceSet
from oom_milp.sets.likelihood.predictors import GridPoint
from oom_milp.sets.statement import Constraint, LogSum, Quantities


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodSet(ConfidenceSet):
    """The models that make the episodes likely enough. Build one with `LikelihoodSet.of`, which checks its input.

    Attributes:
        data: each distinct episode, with its count. `observations`, `actions` and `counts` give its parts.
        threshold: a member's least log-likelihood, in nats.
        grid_point: if a run set the threshold from a parametric class's grid, the point that did so.

    Example:
        >>> LikelihoodSet.of(Sizes(2, 2, 2, 2), [[0, 1], [1, 1]], actions=[[0], [1]], counts=[3, 2], threshold=-9)
        LikelihoodSet(5 episodes, threshold -9)
    """

    data: Episodes
    threshold: float
    grid_point: GridPoint | None = None

    @classmethod
    def of(
        cls, sizes: Sizes, observations: Any, actions: Any, counts: Any, threshold: float, rewards: Any = None
    ) -> LikelihoodSet:
        """Episodes that repeat are added up, and those with count 0 are dropped.

        With rewards[n][h], what each move paid of a `transition_reward` is part of the data.
        """
        episodes = Episodes.merged([Episodes.of(sizes, observations, actions, counts, rewards)])
        return cls(episodes, float(checks.numbers("threshold", threshold)))

    @property
    def observations(self) -> np.ndarray:
        return self.data.observations

    @property
    def actions(self) -> np.ndarray:
        return self.data.actions

    @property
    def counts(self) -> np.ndarray:
        return self.data.counts

    @property
    def episodes(self) -> int:
        return self.data.total

    def constraints(self, model: Quantities) -> Iterator[Constraint]:
        observations, actions, counts, rewards = self.data
        yield LogSum(model.probability(observations, actions, rewards), counts, self.threshold, name="log-likelihood")

    def require_suitable(self, models: ModelClass, reward: Reward) -> None:
        if self.observations.shape[1] != models.sizes.horizon:
            raise InputError(f"episodes have {self.observations.shape[1]} steps, but horizon is {models.sizes.horizon}")

    def log_likelihood(self, model: POMDP) -> float:
        """In floats; -inf if an episode is impossible."""
        return float(EpisodeTree(self.data).log_likelihood(model))

    def __repr__(self) -> str:
        return f"LikelihoodSet({self.episodes} episodes, threshold {self.threshold:g})"
