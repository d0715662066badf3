"""The points of a parametric class: its parameters, each scaled to [0, 1]."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from oom_milp.local_solver import Smooth, minimize_in_box
from oom_milp.pomdp import POMDP
from oom_milp.sets.classes import ParametricClass
from oom_milp.sets.classes.polytope import Polytope
from oom_milp.sets.problem import Problem
from oom_milp.sets.space.measured import Clock, Space
from oom_milp.sets.statement.statement import Measures

COMPLEX_STEP = 1e-170  # the imaginary part of f(x + i h) is h f'(x), with no cancellation
MOST_ITERATIONS = 150
NUDGE = 1e-4
polytope_of = lru_cache(maxsize=4)(Polytope)


class ParameterSpace(Space):
    def __init__(self, problem: Problem, models: ParametricClass, clock: Clock | None = None) -> None:
        super().__init__(problem, clock)
        self.models, self.polytope = models, polytope_of(models)
        self._slopes = np.array([each.slope for each in self.statement.constraints])
        self._clearances = np.array([each.clearance for each in self.statement.constraints])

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
        return measures.margins / self._slopes[measures.owners] - self._clearances[measures.owners]

    def minimize(
        self, functions: Smooth, start: np.ndarray, tolerance: float, most_iterations: int = MOST_ITERATIONS
    ) -> np.ndarray:
        """A local minimum of the first function in the class, where no other is negative.

        The end may break these constraints, so the caller must check it.
        """
        walls, room = self.polytope.walls, self.polytope.room

        def with_walls(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            self.clock.check()
            values, jacobian = functions(point)
            return np.concatenate([values, walls @ point + room]), np.vstack([jacobian, walls])

        low, high = np.zeros(len(start)), np.ones(len(start))
        return minimize_in_box(with_walls, start, low, high, tolerance, most_iterations, self.clock.is_out)


def differentiated(functions: Callable[[np.ndarray], np.ndarray]) -> Smooth:
    """Analytic functions, given as [point, function] for a batch of points, with their Jacobian by a complex step."""

    def with_jacobian(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = functions(point + 1j * COMPLEX_STEP * np.eye(len(point)))
        return found[0].real, found.imag.T / COMPLEX_STEP

    return with_jacobian
