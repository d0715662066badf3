"""Episodes with the number of times that each was seen."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Episodes(NamedTuple):
    observations: np.ndarray  # [n, h]
    actions: np.ndarray  # [n, h], H - 1 steps: the last action changes nothing that is seen
    counts: np.ndarray  # [n]

    @classmethod
    def merged(cls, parts: Iterable[Episodes]) -> Episodes:
        """One sorted row for each distinct episode whose counts do not add up to 0."""
        observations, actions, counts = map(np.concatenate, zip(*parts, strict=True))
        rows = np.hstack([observations, actions])
        order = np.lexsort(rows.T[::-1])
        starts = np.flatnonzero(np.diff(rows[order], axis=0, prepend=-1).any(1))
        totals = np.add.reduceat(counts[order], starts)
        kept = order[starts[totals != 0]]
        return cls(observations[kept], actions[kept], totals[totals != 0])
