"""Pseudocosts: how much branching on each quantity has lowered the bound so far. No bound depends on this file."""

from __future__ import annotations

import numpy as np

PRIOR_BRANCHINGS = 2  # each quantity starts as if this many had made the mean gain
FIRST_GAIN = 0.1  # and that mean as if one had made this


class Pseudocosts:
    """A branching's *gain* is the share of its parent's gap that a child has lost, once it is tightened."""

    def __init__(self, quantities: int) -> None:
        self._gains, self._counts = np.zeros((2, quantities))
        self.factors = np.ones(quantities)  # for the branching scores: each quantity's mean gain, over that of all

    def note(self, quantity: int, gain: float) -> None:
        self._gains[quantity] += gain
        self._counts[quantity] += 1

    def update(self) -> None:
        """Only between sweeps, since every thread reads the factors."""
        mean = (self._gains.sum() + FIRST_GAIN) / (self._counts.sum() + 1)
        self.factors[:] = (self._gains / mean + PRIOR_BRANCHINGS) / (self._counts + PRIOR_BRANCHINGS)
