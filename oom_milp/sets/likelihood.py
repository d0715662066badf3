"""The likelihood set: the models under which the episodes so far have a log-likelihood of at least `threshold`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp import POMDP, Reward, Sizes, checks
from oom_milp.pomdp.episodes import Episodes
from oom_milp.pomdp.value import trajectory_probabilities
from oom_milp.rational import decimal, log_above, log_below
from oom_milp.sets.classes import ModelClass, ParametricClass

SMALLEST_PROBABILITY = 1e-300


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodSet:
    """Build one with `LikelihoodSet.of`, which checks its input."""

    observations: np.ndarray  # [n, h], one row for each distinct episode
    actions: np.ndarray  # [n, h], H - 1 steps: the last action changes nothing that is seen
    counts: np.ndarray  # [n], all positive
    threshold: float

    @classmethod
    def of(cls, sizes: Sizes, observations: Any, actions: Any, counts: Any, threshold: float) -> LikelihoodSet:
        """Episodes that repeat are added up, and those with count 0 are dropped."""
        _, A, O, H = sizes
        times = checks.counts("counts", counts).ravel()
        seen = checks.shaped("observations", checks.counts("observations", observations), {"[n][h]": (len(times), H)})
        layouts = {"[n][h]": (len(times), H - 1), "with the last action": (len(times), H)}
        played = checks.shaped("actions", checks.counts("actions", actions), layouts)
        for field, table, size in (("observations", seen, O), ("actions", played, A)):
            for index in np.argwhere(table >= size)[:1]:
                raise InputError(f"{checks.cell(field, index)} is {table[tuple(index)]}; {field} are 0 to {size - 1}")
        return cls(
            *Episodes.merged([Episodes(seen, played[:, : H - 1], times)]), float(checks.numbers("threshold", threshold))
        )

    @property
    def data(self) -> Episodes:
        return Episodes(self.observations, self.actions, self.counts)

    def plus(self, more: Episodes, threshold: float) -> LikelihoodSet:
        return LikelihoodSet(*Episodes.merged([self.data, more]), threshold)

    def since(self, earlier: LikelihoodSet) -> LikelihoodSet:
        """The episodes that were added to `earlier`, with this set's threshold."""
        return self.plus(earlier.data._replace(counts=-earlier.counts), self.threshold)

    @property
    def episodes(self) -> int:
        return int(self.counts.sum())

    def require_suitable(self, models: ModelClass, reward: Reward) -> None:
        if self.observations.shape[1] != models.sizes.horizon:
            raise InputError(f"episodes have {self.observations.shape[1]} steps, but horizon is {models.sizes.horizon}")
        if reward.state is not None and isinstance(models, ParametricClass) and models.declares_nothing:
            raise InputError("state_reward needs a class that tells the states apart; declare what is known of them")

    def log_likelihood(self, model: POMDP) -> float:
        """In floats; -inf if an episode is impossible."""
        chances = trajectory_probabilities(model, self.observations, self.actions)
        return float(self.counts @ np.log(chances)) if (chances > 0).all() else -np.inf

    def misfit(self, model: POMDP) -> float:
        """Minus the log-likelihood of the mean episode, kept finite. The plug-in estimate minimises it."""
        chances = trajectory_probabilities(model, self.observations, self.actions)
        return -float(self.counts @ np.log(np.maximum(chances, SMALLEST_PROBABILITY))) / max(self.episodes, 1)

    @property
    def tolerance(self) -> float:
        """How far below 0 rounding can push a member's margin. It grows with the sum over all episodes."""
        return 1e-9 + 1e-14 * abs(self.threshold)

    def margins(self, model: POMDP) -> np.ndarray:
        """In floats, the one constraint's slack in nats; it is not negative for a member."""
        return np.array([self.log_likelihood(model) - self.threshold])

    def contains_exactly(self, model: POMDP) -> bool:
        """Whether rational bounds on the logarithms prove that a rational model is a member."""
        return self._reaches_threshold(model, log_below)

    def excludes_exactly(self, model: POMDP) -> bool:
        """Whether they prove that it is not."""
        return not self._reaches_threshold(model, log_above)

    def _reaches_threshold(self, model: POMDP, log: Any) -> bool:
        chances = trajectory_probabilities(model, self.observations, self.actions)
        if not all(chance > 0 for chance in chances):
            return False
        total = sum(count * log(chance) for count, chance in zip(self.counts.tolist(), chances, strict=True))
        return bool(total >= decimal(self.threshold))

    def __repr__(self) -> str:
        return f"LikelihoodSet({self.episodes} episodes, threshold {self.threshold:g})"
