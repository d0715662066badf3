"""OOM-UCB's probes, and what it counts of them: the first observation, and three observations round each step."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from oom_milp.errors import InputError
from oom_milp.pomdp import Sizes, checks
from oom_milp.pomdp.simulate import FOLLOW

MOST_TRIPLES = 10**7


def moment_probes(sizes: Sizes) -> np.ndarray:
    """The policy alone, for its first observation; then one probe for each (h, previous action, action)."""
    _, A, _, H = sizes
    probes = np.full((1 + (H - 1) * A * A, H), FOLLOW)
    for probe, (h, previous, a) in zip(probes[1:], np.ndindex(H - 1, A, A), strict=True):
        probe[max(h - 1, 0)], probe[h] = previous, a
    return probes


class Moments(NamedTuple):
    first: np.ndarray  # [o]
    pairs: np.ndarray  # N[h, previous a, a, o, previous o]
    triples: np.ndarray  # M[h, previous a, a, o, next o, previous o]


class ProbeCounts(NamedTuple):
    first: np.ndarray  # [o]
    triples: np.ndarray  # [h, previous a, a, previous o, o, next o]

    @classmethod
    def zeros(cls, sizes: Sizes) -> ProbeCounts:
        _, A, O, H = sizes
        if (H - 1) * A * A * O**3 > MOST_TRIPLES:
            raise InputError(f"{sizes} makes more than {MOST_TRIPLES:,} triple counts")
        return cls(np.zeros(O, np.int64), np.zeros((H - 1, A, A, O, O, O), np.int64))

    @classmethod
    def of(cls, sizes: Sizes, iterations: Any, first_counts: Any, triple_counts: Any) -> ProbeCounts:
        """From users' tables, which are checked."""
        (_, A, O, H), k = sizes, int(checks.counts("iterations", iterations))
        first = checks.shaped("first_counts", checks.counts("first_counts", first_counts), {"[o]": (O,)})
        layout = {"[h][previous a][a][previous o][o][next o]": (H - 1, A, A, O, O, O)}
        triples = checks.shaped("triple_counts", checks.counts("triple_counts", triple_counts), layout)
        for field, sums in {"first_counts": first.sum(), "triple_counts": triples.sum((3, 4, 5))}.items():
            if (index := checks.first_where(sums != k)) is not None:
                raise InputError(f"{checks.cell(field, index)} sums to {sums[index]}, but iterations is {k}")
        if index := checks.first_where((triples[:1] != 0) & (np.arange(O)[:, None, None] > 0)):
            place = checks.cell("triple_counts", index)
            raise InputError(f"{place} is not 0, but at the first step the previous observation is always 0")
        return cls(first, triples)

    @property
    def iterations(self) -> int:
        return int(self.first.sum())

    @property
    def total(self) -> int:
        """How many episodes were played."""
        return self.iterations + int(self.triples.sum())

    def plus(self, more: ProbeCounts) -> ProbeCounts:
        return ProbeCounts(self.first + more.first, self.triples + more.triples)

    def moments(self) -> Moments:
        """The frequencies, as exact fractions."""
        share = mpq(1, max(self.iterations, 1))
        parts = self.first, self.triples.sum(5).swapaxes(3, 4), self.triples.transpose(0, 1, 2, 4, 5, 3)
        return Moments(*(part.astype(object) * share for part in parts))

    def tally(self, probe: np.ndarray, observations: np.ndarray) -> None:
        """Count episodes [n, h], given the index of each one's row in `moment_probes`."""
        np.add.at(self.first, observations[probe == 0, 0], 1)
        if self.triples.size:
            h, previous, a = np.unravel_index(probe[probe > 0] - 1, self.triples.shape[:3])
            padded = np.pad(observations[probe > 0], ((0, 0), (1, 0)))  # the observation before the first is 0
            three = np.take_along_axis(padded, h[:, None] + np.arange(3), 1)
            np.add.at(self.triples, (h, previous, a, *three.T), 1)
