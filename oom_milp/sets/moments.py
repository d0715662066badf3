"""OOM-UCB's confidence set.

With N and M the frequencies of two and three successive observations, a model is a member if
sigma_min(emission) >= alpha at every step, |b_0 - first frequencies|_2 <= beta, and
|B[h, a, o] N[h, a~, a] - M[h, a~, a, o]|_F <= gamma for every step h, previous action a~, action a and observation o.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gmpy2 import mpq

from oom_milp.errors import InputError
from oom_milp.pomdp import POMDP, Reward, Sizes, checks
from oom_milp.pomdp.operators import first_law, operators, smallest_singular_values
from oom_milp.rational import decimal, is_semidefinite
from oom_milp.sets.classes import ModelClass

OTHER_SET = "the likelihood set (--set likelihood) needs no such assumption"
SMALLEST_ALPHA = 1e-12


def require_alpha(alpha: float | None) -> None:
    if alpha is not None and not 0 < alpha <= 1:
        raise InputError(f"alpha is {alpha}; it must lie in (0, 1]")
    if alpha is not None and alpha < SMALLEST_ALPHA:
        raise InputError(f"alpha is {alpha}; below {SMALLEST_ALPHA:g}, floats cannot tell it from 0")


def require_moment_assumptions(models: ModelClass, reward: Reward) -> None:
    S, _, O, _ = models.sizes
    if S > O:
        raise InputError(f"states ({S}) exceeds observations ({O}), which the moment set forbids; {OTHER_SET}")
    if models.emission_depends_on_action:
        raise InputError(f"action_emission: the moment set needs emissions that ignore the action; {OTHER_SET}")
    if reward.state is not None:
        raise InputError(f"state_reward: the moment set needs rewards on what is observed; {OTHER_SET}")


class Moments(NamedTuple):
    first: np.ndarray  # [o]
    pairs: np.ndarray  # N[h, previous a, a, o, previous o]
    triples: np.ndarray  # M[h, previous a, a, o, next o, previous o]

    @classmethod
    def of(cls, first: np.ndarray, triples: np.ndarray) -> Moments:
        """From frequencies or probabilities in the layout of the counts."""
        return cls(first, triples.sum(5).swapaxes(3, 4), triples.transpose(0, 1, 2, 4, 5, 3))

    def residuals(self, model: POMDP) -> tuple[np.ndarray, np.ndarray]:
        """b_0 - first, and B N - M in the layout of M."""
        return first_law(model) - self.first, operators(model)[:, None] @ self.pairs[:, :, :, None] - self.triples


@dataclass(frozen=True, eq=False, repr=False)
class MomentSet:
    """Build one with `MomentSet.of`, which checks its input."""

    alpha: float
    iterations: int  # with 0 there are no data constraints
    first_counts: np.ndarray  # [o]
    triple_counts: np.ndarray  # [h, previous a, a, previous o, o, next o]
    gamma: float
    beta: float
    tolerance: ClassVar[float] = 1e-9  # how far below 0 rounding can push a member's margin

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
        _, A, O, H = sizes
        require_alpha(alpha)
        for field, radius in {"gamma": gamma, "beta": beta}.items():
            if checks.numbers(field, radius) < 0:
                raise InputError(f"{field} is {radius}; a radius cannot be negative")
        k = int(checks.counts("iterations", iterations))
        first = checks.shaped("first_counts", checks.counts("first_counts", first_counts), {"[o]": (O,)})
        layout = {"[h][previous a][a][previous o][o][next o]": (H - 1, A, A, O, O, O)}
        triples = checks.shaped("triple_counts", checks.counts("triple_counts", triple_counts), layout)
        for field, sums in {"first_counts": first.sum(), "triple_counts": triples.sum((3, 4, 5))}.items():
            for index in np.argwhere(sums != k)[:1]:
                raise InputError(f"{checks.cell(field, index)} sums to {sums[tuple(index)]}, but iterations is {k}")
        for h, previous, a, seen, *rest in np.argwhere(triples[:1, :, :, 1:])[:1]:
            place = checks.cell("triple_counts", (h, previous, a, seen + 1, *rest))
            raise InputError(f"{place} is not 0, but at the first step the previous observation is always 0")
        return cls(float(alpha), k, first, triples, float(gamma), float(beta))

    @cached_property
    def moments(self) -> Moments:
        k = max(self.iterations, 1)
        return Moments.of(self.first_counts / k, self.triple_counts / k)

    @cached_property
    def exact_moments(self) -> Moments:
        share = mpq(1, max(self.iterations, 1))
        return Moments.of(self.first_counts.astype(object) * share, self.triple_counts.astype(object) * share)

    def require_suitable(self, models: ModelClass, reward: Reward) -> None:
        _, A, O, H = models.sizes
        require_moment_assumptions(models, reward)
        if self.triple_counts.shape != (H - 1, A, A, O, O, O):
            raise InputError(f"triple_counts has shape {self.triple_counts.shape}, which does not fit {models.sizes}")

    def margins(self, model: POMDP) -> np.ndarray:
        """In floats, one entry for each constraint; none is negative for a member."""
        conditioning = smallest_singular_values(model) - self.alpha
        if not self.iterations:
            return conditioning
        first, rest = self.moments.residuals(model)
        balls = self.gamma - np.sqrt((rest**2).sum((4, 5))).ravel()
        return np.concatenate([conditioning, [self.beta - np.linalg.norm(first)], balls])

    def misfit(self, model: POMDP) -> float:
        """The squared residual, which the plug-in estimate minimises."""
        return float(sum((part**2).sum() for part in self.moments.residuals(model))) if self.iterations else 0.0

    def contains_exactly(self, model: POMDP) -> bool:
        """Membership of a rational model, with no tolerance."""
        floor = decimal(self.alpha) ** 2 * np.eye(model.sizes.states, dtype=object)
        if not all(is_semidefinite(table @ table.T - floor) for table in model.emission[:, 0]):
            return False
        if not self.iterations:
            return True
        first, rest = self.exact_moments.residuals(model)
        within_balls = ((rest * rest).sum((4, 5)) <= decimal(self.gamma) ** 2).all()
        return bool(first @ first <= decimal(self.beta) ** 2 and within_balls)

    def excludes_exactly(self, model: POMDP) -> bool:
        return not self.contains_exactly(model)

    def __repr__(self) -> str:
        return (
            f"MomentSet({self.iterations} iterations, alpha {self.alpha:g}, gamma {self.gamma:g}, beta {self.beta:g})"
        )
