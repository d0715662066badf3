"""The episodes of one iteration. Each is a probe: a row of H forced actions, with FOLLOW where the policy decides."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp import Sizes
from oom_milp.pomdp.simulate import FOLLOW

MOST_PROBES = 10**5
MOST_TRIPLES = 10**7


class ProbeCounts(NamedTuple):
    first: np.ndarray  # [o]
    triples: np.ndarray  # [h, previous a, a, previous o, o, next o]

    @classmethod
    def zeros(cls, sizes: Sizes) -> ProbeCounts:
        _, A, O, H = sizes
        if (H - 1) * A * A * O**3 > MOST_TRIPLES:
            raise InputError(f"{sizes} makes more than {MOST_TRIPLES:,} triple counts")
        return cls(np.zeros(O, np.int64), np.zeros((H - 1, A, A, O, O, O), np.int64))

    def tally(self, probe: np.ndarray, observations: np.ndarray) -> None:
        """Count episodes [n, h], given the index of each one's row in `moment_probes`."""
        np.add.at(self.first, observations[probe == 0, 0], 1)
        if self.triples.size:
            h, previous, a = np.unravel_index(probe[probe > 0] - 1, self.triples.shape[:3])
            padded = np.pad(observations[probe > 0], ((0, 0), (1, 0)))  # the observation before the first is 0
            three = np.take_along_axis(padded, h[:, None] + np.arange(3), 1)
            np.add.at(self.triples, (h, previous, a, *three.T), 1)


def _require_few(probes: int) -> None:
    if probes > MOST_PROBES:
        raise InputError(f"an iteration would play {probes:,} episodes; the limit is {MOST_PROBES:,}")


def moment_probes(sizes: Sizes) -> np.ndarray:
    """The policy alone, for its first observation; then one probe for each (h, previous action, action)."""
    _, A, _, H = sizes
    _require_few(1 + (H - 1) * A * A)
    probes = np.full((1 + (H - 1) * A * A, H), FOLLOW)
    for probe, (h, previous, a) in zip(probes[1:], np.ndindex(H - 1, A, A), strict=True):
        probe[max(h - 1, 0)], probe[h] = previous, a
    return probes


def exploring_probes(sizes: Sizes, exploration: int) -> np.ndarray:
    """Every sequence of `exploration - 1` actions, at every step from which all of them affect what is seen."""
    _, A, _, H = sizes
    length = min(exploration, H) - 1
    starts = range(H - length if length else 1)
    _require_few(len(starts) * A**length)
    sequences = list(itertools.product(range(A), repeat=length))
    return np.array([(FOLLOW,) * h + forced + (FOLLOW,) * (H - h - length) for h in starts for forced in sequences])
