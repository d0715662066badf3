"""A class that lists its models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp import POMDP, Names, Reward
from oom_milp.sets.classes.layout import ENTRY_TOLERANCE, Tables, flat, unflatten


class FiniteClass:
    """A list of candidate models.

    Args:
        candidates: models of equal sizes. Their own rewards are ignored: the problem has the reward.

    Example:
        >>> FiniteClass([read_model(f"random:seed={seed}").model for seed in range(3)])
        FiniteClass(3 candidates)
    """

    def __init__(self, candidates: Sequence[POMDP]) -> None:
        if not candidates:
            raise InputError("candidates is empty")
        self.candidates, self.sizes = tuple(candidates), candidates[0].sizes
        for index, candidate in enumerate(candidates):
            if candidate.sizes != self.sizes:
                raise InputError(f"candidates[{index}] has {candidate.sizes}, but candidates[0] has {self.sizes}")
        self.stationary = all(candidate.stationary for candidate in candidates)
        self.emission_depends_on_action = any(candidate.emission_depends_on_action for candidate in candidates)

    @cached_property
    def exact_candidates(self) -> tuple[POMDP, ...]:
        return tuple(candidate.exact() for candidate in self.candidates)

    @cached_property
    def _vectors(self) -> np.ndarray:
        return np.array([flat(candidate) for candidate in self.candidates])

    @cached_property
    def largest_entries(self) -> Tables:
        return unflatten(self._vectors.max(0), self.sizes)

    def batch(self, reward: Reward, names: Names | None = None) -> POMDP:
        """All the candidates."""
        return POMDP(*unflatten(self._vectors, self.sizes), reward, names or Names())

    def model(self, answer: np.ndarray, reward: Reward, names: Names | None = None) -> POMDP:
        """The rational candidate at which `answer` is largest."""
        return replace(self.exact_candidates[answer.argmax()], reward=reward.exact, names=names or Names())

    def admits_exactly(self, answer: np.ndarray) -> bool:
        """Whether an answer has a 1 for one candidate, and a 0 for each other."""
        return sorted(answer) == [0] * (len(self.candidates) - 1) + [1]

    def locate(self, model: POMDP) -> int:
        """The index of the candidate that is nearest to `model`."""
        return int(abs(self._vectors - flat(model)).max(1).argmin())

    def fault(self, model: POMDP) -> str | None:
        """Why `model` is not in the class, up to rounding; None if it is."""
        if model.sizes != self.sizes:
            return f"the model has {model.sizes}, and the class has {self.sizes}"
        nearest = self.locate(model)
        distance = abs(self._vectors[nearest] - flat(model)).max()
        if distance <= ENTRY_TOLERANCE:
            return None
        return f"it is no candidate: the nearest, candidates[{nearest}], differs by {distance:.3g} in an entry"

    def __repr__(self) -> str:
        return f"FiniteClass({len(self.candidates)} candidates)"
