"""Many models of the same sizes, measured against a confidence set all at once, in floats.

Every formula here is analytic in the tables. So a stack of complex models, each a step of i * h from one real model,
yields that model's derivatives, exact to rounding.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oom_milp.pomdp import POMDP, Names, Reward, Sizes
from oom_milp.sets import MomentSet

SINGULAR = 1e-14  # an emission whose sigma_min^2 is below this has no usable pseudoinverse
TINY = 1e-40  # keeps roots and logarithms differentiable at 0


class Prefixes(NamedTuple):
    """Episodes as a tree, so that the work on a shared beginning is done once."""

    steps: list[tuple[np.ndarray, np.ndarray, np.ndarray]]  # each node's parent, previous action and observation
    ends: np.ndarray  # each episode's last node

    @classmethod
    def of(cls, observations: np.ndarray, actions: np.ndarray, sizes: Sizes) -> Prefixes:
        _, A, O, _ = sizes
        nodes, steps = np.zeros(len(observations), int), []
        for h, seen in enumerate(observations.T):
            keys, nodes = np.unique((nodes * A + (actions[:, h - 1] if h else 0)) * O + seen, return_inverse=True)
            steps.append((keys // O // A, keys // O % A, keys % O))
        return cls(steps, nodes)


@dataclass(frozen=True, eq=False)
class Stack:
    initial: np.ndarray  # [n, s]
    transition: np.ndarray  # [n, h, a, s, s']
    emission: np.ndarray  # [n, h, previous a, s, o]

    @classmethod
    def of(cls, sizes: Sizes, rows: np.ndarray) -> Stack:
        """From one `flat(model)` in each row."""
        (S, A, O, H), n = sizes, len(rows)
        middle = S + (H - 1) * A * S * S
        return cls(rows[:, :S], rows[:, S:middle].reshape(n, H - 1, A, S, S), rows[:, middle:].reshape(n, H, A, S, O))

    def __len__(self) -> int:
        return len(self.initial)

    def __getitem__(self, chosen: np.ndarray) -> Stack:
        return Stack(self.initial[chosen], self.transition[chosen], self.emission[chosen])

    @property
    def sizes(self) -> Sizes:
        _, H, A, S, O = self.emission.shape
        return Sizes(S, A, O, H)

    def model(self, index: int, reward: Reward, names: Names) -> POMDP:
        return POMDP(self.initial[index], self.transition[index], self.emission[index], reward, names)

    def moved(self, h: int, joint: np.ndarray, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The weights [n, i, s] of the next state, when actions[i] is played on joint[n, rows[i], s]."""
        return (joint[:, None] @ self.transition[:, h])[:, actions, rows]

    def chances(self, episodes: Prefixes) -> np.ndarray:
        """[n, episode]: the probability of each episode's observations, given its actions."""
        shown, joint = self.emission.swapaxes(3, 4), self.initial[:, None]
        for h, (parents, played, seen) in enumerate(episodes.steps):
            joint = (self.moved(h - 1, joint, parents, played) if h else joint) * shown[:, h, played, seen]
        return (joint @ np.ones(self.sizes.states))[:, episodes.ends]

    @cached_property
    def _distinct_emissions(self) -> np.ndarray:
        tables = self.emission[:, :, 0]
        return tables[:, :1] if (tables == tables[:, :1]).all() else tables

    @cached_property
    def _gram(self) -> np.ndarray:
        return self._distinct_emissions @ self._distinct_emissions.swapaxes(2, 3)

    @cached_property
    def _least_eigenvalues(self) -> np.ndarray:
        # A Rayleigh quotient has the eigenvalue's first derivative, and unlike `eigh` it is analytic.
        vector = np.linalg.eigh(self._gram.real)[1][..., :1]
        return ((vector * self._distinct_emissions).sum(2) ** 2).sum(2)

    @cached_property
    def smallest_singular_values(self) -> np.ndarray:
        """[n, h]."""
        return np.sqrt(self._least_eigenvalues + TINY).repeat(self.sizes.horizon // self._gram.shape[1], 1)

    @cached_property
    def operators(self) -> np.ndarray:
        """B[n, h, a, o]. Those of a singular emission are finite, and mean nothing."""
        S, _, _, H = self.sizes
        ridge = (self._least_eigenvalues.real < SINGULAR)[..., None, None] * SINGULAR * np.eye(S)
        pseudoinverse = np.linalg.solve(self._gram + ridge, self._distinct_emissions)
        split = self._distinct_emissions.swapaxes(2, 3)[..., None] * pseudoinverse[:, :, None]  # [n, h, o, s, j]
        ahead = (self.transition @ self.emission[:, 1:]).swapaxes(3, 4)  # [n, h, a, next o, s]
        return np.einsum("nhaps,nhosj->nhaopj", ahead, split[:, : H - 1])

    def against_moments(self, confidence: MomentSet) -> tuple[np.ndarray, np.ndarray]:
        """Each model's `misfit` [n] and `margins` [n, constraint]. The first H margins are those of sigma_min."""
        conditioning = self.smallest_singular_values - confidence.alpha
        if not confidence.iterations:
            return np.zeros(len(self), conditioning.dtype), conditioning
        (_, A, O, H), n, (first, pairs, triples) = self.sizes, len(self), confidence.moments
        start = (((self.initial[:, :, None] * self.emission[:, 0, 0]).sum(1) - first) ** 2).sum(1, keepdims=True)
        rows = self.operators.transpose(1, 2, 0, 3, 4, 5).reshape(H - 1, 1, A, n * O * O, O)
        residuals = (rows @ pairs).reshape(H - 1, A, A, n, O, O * O) - triples.reshape(H - 1, A, A, 1, O, O * O)
        balls = np.einsum("hpanoj,hpanoj->nhpao", residuals, residuals).reshape(n, (H - 1) * A * A * O)
        room = [conditioning, confidence.beta - np.sqrt(start + TINY), confidence.gamma - np.sqrt(balls + TINY)]
        return start[:, 0] + balls.sum(1), np.concatenate(room, axis=1)
