"""OOM-UCB's confidence set.

With N and M the frequencies of two and three successive observations, a model is a member if
sigma_min(emission) >= alpha at every step, |b_0 - first frequencies|_2 <= beta, and
|B[h, a, o] N[h, a~, a] - M[h, a~, a, o]|_F <= gamma for every step h, previous action a~, action a and observation o.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp import Reward, Sizes, checks
from oom_milp.sets.classes import ModelClass
from oom_milp.sets.confidence import OTHER_SET, ConfidenceSet
from oom_milp.sets.moments.counts import Moments, ProbeCounts
from oom_milp.sets.problem import require_revealing
from oom_milp.sets.statement import Ball, Constraint, Quantities, Revealing
from oom_milp.sets.statement.constraints import require_alpha


def require_moment_assumptions(models: ModelClass, reward: Reward) -> None:
    require_revealing(models, "the moment set")
    if not reward.is_observable:
        field = "transition_reward" if reward.state is None else "state_reward"
        raise InputError(f"{field}: the moment set needs rewards on what is observed; {OTHER_SET}")


@dataclass(frozen=True, eq=False, repr=False)
class MomentSet(ConfidenceSet):
    """The models whose operators nearly explain the counts. Build one with `MomentSet.of`, which checks its input.

    Attributes:
        alpha: a lower bound on sigma_min of every emission.
        iterations: k, the episodes of each probe. With 0 there are no constraints from data.
        first_counts: [o].
        triple_counts: [h, previous a, a, previous o, o, next o].
        gamma, beta: the radii for the operators and for the first observation, on frequencies.

    Example:
        >>> MomentSet.of(Sizes(2, 2, 2, 1), 0.5, 10, first_counts=[7, 3], triple_counts=[], gamma=0.4, beta=0.2)
        MomentSet(10 iterations, alpha 0.5, gamma 0.4, beta 0.2)
    """

    alpha: float
    iterations: int
    first_counts: np.ndarray
    triple_counts: np.ndarray
    gamma: float
    beta: float

    @classmethod
    def of(
        cls,
        sizes: Sizes,
        alpha: float,
        iterations: int,
        first_counts: Any,
        triple_counts: Any,
        gamma: float,
        beta: float,
    ) -> MomentSet:
        require_alpha(alpha)
        for field, radius in {"gamma": gamma, "beta": beta}.items():
            if checks.numbers(field, radius) < 0:
                raise InputError(f"{field} is {radius}; a radius cannot be negative")
        counts = ProbeCounts.of(sizes, iterations, first_counts, triple_counts)
        return cls(float(alpha), counts.iterations, counts.first, counts.triples, float(gamma), float(beta))

    @property
    def data(self) -> ProbeCounts:
        return ProbeCounts(self.first_counts, self.triple_counts)

    @cached_property
    def moments(self) -> Moments:
        """The frequencies, in floats."""
        return Moments(*(part.astype(float) for part in self.exact_moments))

    @cached_property
    def exact_moments(self) -> Moments:
        return self.data.moments()

    def constraints(self, model: Quantities) -> Iterator[Constraint]:
        yield Revealing(self.alpha)
        if not self.iterations:
            return
        first, pairs, triples = self.exact_moments
        yield Ball(model.first_law - first, self.beta, name="b_0")
        for h, (N, M) in enumerate(zip(pairs, triples, strict=True)):
            columns = slice(None if h else 1)  # at the first step the previous observation is always 0
            residuals = model.operators_times(h, N[..., columns]) - M[..., columns]
            vectors = residuals.swapaxes(3, 4).reshape(*M.shape[:3], -1)
            yield Ball(vectors, self.gamma, name=f"h={h}", axes=("a~", "a", "o"))

    def require_suitable(self, models: ModelClass, reward: Reward) -> None:
        _, A, O, H = models.sizes
        require_moment_assumptions(models, reward)
        if self.triple_counts.shape != (H - 1, A, A, O, O, O):
            raise InputError(f"triple_counts has shape {self.triple_counts.shape}, which does not fit {models.sizes}")

    def __repr__(self) -> str:
        return (
            f"MomentSet({self.iterations} iterations, alpha {self.alpha:g}, gamma {self.gamma:g}, beta {self.beta:g})"
        )
