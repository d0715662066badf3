"""Noticing that floats can take a search no further.

Either the gap is down to the rounding of the bounds, or a point is feasible in floats and not in exact arithmetic.
"""

from __future__ import annotations

import math

from oom_milp.search._local.solver import Candidate

NEAR = 1e4  # a gap under this many times one bound's rounding may be out of reach
LEAST_NODES = 200
FEASIBLE_IN_FLOATS = 1e-11  # a violation that no proof in floats can show
PATIENCE = 8  # local optima that exact arithmetic must refuse before their value is given up


class FloatLimit:
    """All values are those of the objective quantity."""

    def __init__(self) -> None:
        self._rounding = 0.0
        self._way, self._nodes = math.inf, 0  # from the bound to the cutoff when that last halved, and the nodes then
        self._failures, self._unrefuted = 0, -math.inf

    def see(self, candidate: Candidate) -> None:
        self._rounding = candidate.rounding

    def stalled(self, bound: float, cutoff: float, best: float, nodes: int) -> bool:
        """Whether the gap is down near the bounds' rounding, and twice the nodes have not halved the way to go."""
        if bound - cutoff < self._way / 2:
            self._way, self._nodes = bound - cutoff, nodes
        near = bound - max(best, self.unreachable()) <= NEAR * self._rounding
        return near and nodes - self._nodes >= max(LEAST_NODES, self._nodes)

    def note_failure(self, objective: float) -> None:
        """Floats cannot rule out this value, but no point that has it was accepted in exact arithmetic."""
        self._failures += 1
        self._unrefuted = max(self._unrefuted, objective)

    def unreachable(self) -> float:
        """A value under which the bound cannot fall, once many tries to attain it have failed; or minus infinity."""
        return self._unrefuted if self._failures >= PATIENCE else -math.inf
