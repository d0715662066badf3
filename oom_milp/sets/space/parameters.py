"""The points of a parametric class: its parameters, each scaled to [0, 1]."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from oom_milp.local_solver import minimize_in_box
from oom_milp.pomdp import POMDP
from oom_milp.sets.classes import ParametricClass
from oom_milp.sets.classes.polytope import Polytope
from oom_milp.sets.problem import Problem
from oom_milp.sets.space.measured import Clock, Space
from oom_milp.sets.statement.statement import Measures

COMPLEX_STEP = 1e-170  # the imaginary part of f(x + i h) is h f'(x), with no cancellation
MOST_ITERATIONS = 150
NUDGE = 1e-4
_polytope_of = lru_cache(maxsize=4)(Polytope)


class ParameterSpace(Space):
    def __init__(self, problem: Problem, models: ParametricClass, clock: Clock | None = None) -> None:
        super().__init__(problem, clock)
        self.models, self.polytope = models, _polytope_of(models)

    def model(self, points: np.ndarray) -> POMDP:
        return self.polytope.models(points, self.problem.reward, self.problem.names)

    def nudged(self, points: np.ndarray) -> np.ndarray:
        """A little toward the centre, where no history is impossible without need."""
        return points + NUDGE * (self.polytope.centre - points)

    def is_member(self, points: np.ndarray) -> np.ndarray:
        inside = self.polytope.holds(points)
        if inside.any():
            inside[inside] = ~self.statement.excess(self.measure(points[inside])).any(1)
        return inside

    def room(self, measures: Measures) -> np.ndarray:
        """[point, column]: the margins in like units, less the clearance that a local solve should keep."""
        slopes, clearances = np.reshape([(c.slope, c.clearance) for c in self.statement.constraints], (-1, 2)).T
        return measures.margins / slopes[measures.owners] - clearances[measures.owners]

    def minimize(
        self, functions: Callable[[np.ndarray], np.ndarray], start: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """A local minimum of column 0 of `functions(points)` in the class, where no other column is negative.

        The end may break these constraints, so the caller must check it.
        """
        polytope, steps = self.polytope, 1j * COMPLEX_STEP * np.eye(len(start))

        def with_slopes(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = functions(point + steps)
            values = np.concatenate([found[0].real, polytope.walls @ point + polytope.room])
            return values, np.vstack([found.imag.T / COMPLEX_STEP, polytope.walls])

        low, high = np.zeros(len(start)), np.ones(len(start))
        return minimize_in_box(with_slopes, start, low, high, tolerance, MOST_ITERATIONS, self.clock.is_out)
