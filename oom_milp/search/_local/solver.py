"""The local solve: sequential quadratic programming on the free quantities, each measured in its unit."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from oom_milp.local_solver import minimize_in_box
from oom_milp.program.program import ConvexSet, Program, Shape
from oom_milp.search._local.evaluation import evaluate, new_evaluation
from oom_milp.search._relaxation.graph import BINARY, Graph

MOST_ITERATIONS = 60
LEAST_SHARE = 1e-6  # of its centre, for a logarithm's argument; smaller ones would round to 0
SMALL_RADIUS = 1e-6  # the margin inside a smaller ball shrinks with its radius
FINEST_TOLERANCE = 1e-14
Functions = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # from a point to values and their Jacobian


class Candidate(NamedTuple):
    objective: float
    violation: float  # the largest, in its condition's unit
    rounding: float  # what a proved bound on the objective would add for rounding, near this point
    values: np.ndarray  # [quantity]


class LocalSolver:
    """It works on *conditions*: minus the objective, then equations, then inequalities that are >= 0 where they hold.

    Binaries keep their starting values, and implicit quantities follow the others through the equations.
    """

    def __init__(self, program: Program, graph: Graph, box: np.ndarray) -> None:
        self.graph, self.outputs = graph, np.array(program.outputs, int).reshape(-1, 2).T
        self.free = np.flatnonzero(graph.kind <= BINARY)[1:]
        self.low, self.high = box[:, self.free]
        implicit, self.binary = np.isin(self.free, program.implicit), graph.kind[self.free] == BINARY
        self.implicit = np.flatnonzero(implicit)
        self.moving = np.flatnonzero(~implicit & ~self.binary & (self.low < self.high))
        self.unit = graph.unit[self.free][self.moving]
        self.guesses, self.evaluations = dict(program.guesses), 0

        # A row or a set of constants is left out. No step can repair it, and exact arithmetic decides whether it holds.
        constant = _constants(program)
        # Each is (quantity, sign, end), for sign * (quantity - end).
        equations = [(q, 1, low) for q, low, high in program.required if low == high]
        ranges = [row for row in program.required if row.low != row.high and row.quantity not in constant]
        lower = [(q, 1, low) for q, low, _ in ranges if low is not None]
        for convex in program.sets:
            lower += [(q, 1, LEAST_SHARE * c) for q, c in zip(convex.members, convex.centre, strict=False)]
        upper = [(q, -1, high) for q, _, high in ranges if high is not None]
        watched, signs, ends = zip((graph.objective, -1, 0), *equations, *lower, *upper, strict=True)
        self.evaluation = new_evaluation(graph, self.free, np.array(watched))
        self.factors = np.r_[signs / graph.unit[list(watched)], np.ones(len(program.sets))]
        self.ends = np.r_[np.array(ends, float), np.zeros(len(program.sets))]
        tested = [float(q in program.tested) for q in watched]
        self.margin_share = np.r_[0, tested[1:], [_margin_share(convex) for convex in program.sets]]
        self.equations = slice(1, 1 + len(equations))
        varying = [i for i, convex in enumerate(program.sets) if not constant.issuperset(convex.members)]
        self.inequalities = np.r_[self.equations.stop : len(watched), len(watched) + np.array(varying, int)]

    def _conditions(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The conditions and their Jacobian in the moving quantities. It moves the point's implicit quantities."""
        at, implicit = self.evaluation, self.implicit
        self.evaluations += 1
        evaluate(self.graph, at, point)
        jacobian = at.jacobian.take(self.moving, 1)
        if len(implicit):  # they enter the equations linearly, so one Newton step finds them
            inverse = np.linalg.pinv(at.jacobian[self.equations, implicit], 1e-9)
            point[implicit] -= inverse @ (at.results - self.ends)[self.equations]
            evaluate(self.graph, at, point)
            jacobian = at.jacobian.take(self.moving, 1)
            jacobian = jacobian - at.jacobian[:, implicit] @ (inverse @ jacobian[self.equations])
        self.factors[0] = -1 / self.graph.unit[self.graph.objective]  # the search may have narrowed it
        return self.factors * (at.results - self.ends), self.factors[:, None] * jacobian * self.unit

    def _conditions_from(self, point: np.ndarray) -> Functions:
        """The conditions as a function of the moving quantities over their units. The others are those of `point`."""
        point[self.binary] = point[self.binary].round()

        @lru_cache(1)  # solvers ask for the values and the Jacobian separately
        def at(scaled: bytes) -> tuple[np.ndarray, np.ndarray]:
            x = np.frombuffer(scaled)
            point[self.moving] = (x if np.isfinite(x).all() else np.nan_to_num(x)) * self.unit  # which is slow
            return self._conditions(point)

        return lambda scaled: at(scaled.tobytes())

    def solve(
        self, values: np.ndarray, margin: float, stopped: Callable[[], bool], box: np.ndarray | None = None
    ) -> Candidate:
        """A local optimum near the quantities `values`, `margin` inside every set. It may be infeasible."""
        ends = np.array([self.low, self.high]) if box is None else np.clip(box[:, self.free], self.low, self.high)
        point = np.clip(np.nan_to_num(values[self.free]), *ends)
        conditions, rows = self._conditions_from(point), np.append(0, self.inequalities)
        margins = margin * self.margin_share[rows]

        def functions(scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            results, jacobian = conditions(scaled)
            return results[rows] - margins, jacobian.take(rows, 0)

        low, high = np.sort(ends[:, self.moving], 0) / self.unit
        high += FINEST_TOLERANCE  # SciPy treats a variable with equal bounds apart
        start, tolerance = point[self.moving] / self.unit, max(margin / 10, FINEST_TOLERANCE)
        results, _ = conditions(minimize_in_box(functions, start, low, high, tolerance, MOST_ITERATIONS, stopped))
        violation = max(-results[self.inequalities].min(initial=0), abs(results[self.equations]).max(initial=0))
        at = self.evaluation
        return Candidate(at.results[0], violation, at.rounding[0], at.values.copy())

    def restore(self, values: np.ndarray, stopped: Callable[[], bool]) -> np.ndarray:
        """Quantities that break the conditions least, in squares. A solve fails if it starts far from a narrow set."""
        from scipy.optimize import least_squares  # slow to import

        point, rows = np.clip(values[self.free], self.low, self.high), self.inequalities
        conditions, scaled = self._conditions_from(point), point[self.moving] / self.unit

        def violations(x: np.ndarray) -> np.ndarray:
            return np.zeros(len(rows)) if stopped() else np.minimum(conditions(x)[0][rows], 0)  # zeros end the solve

        def jacobian(x: np.ndarray) -> np.ndarray:
            results, slopes = conditions(x)
            return np.where(results[rows, None] < 0, slopes[rows], 0.0)

        if len(scaled) and len(rows):
            bounds = self.low[self.moving] / self.unit, self.high[self.moving] / self.unit
            scaled = least_squares(violations, scaled, jacobian, bounds, max_nfev=MOST_ITERATIONS // 2).x
        conditions(scaled)
        return self.evaluation.values.copy()

    def central_point(self, random: np.random.Generator) -> np.ndarray:
        """Quantities, of which only the free ones are set: the guesses, and others at random, away from the ends."""
        values = np.zeros(len(self.graph.kind))
        values[self.free] = self.low + (self.high - self.low) * random.uniform(0.2, 0.8, len(self.free))
        values[list(self.guesses)] = list(self.guesses.values())
        return values

    def answer(self, values: np.ndarray) -> np.ndarray:
        """The program's outputs at the quantities `values`."""
        numerators, denominators = values[self.outputs]
        return np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=denominators != 0)


def _margin_share(convex: ConvexSet) -> float:
    """How much of the margin to ask for inside a set."""
    if convex.shape == Shape.BALL:
        return min(1.0, float(convex.level) / SMALL_RADIUS)
    if convex.shape == Shape.SEMIDEFINITE and convex.level >= 1:
        return -1e-3  # a matrix with entries in [0, 1] has no room above the eigenvalue 1
    return 1.0


def _constants(program: Program) -> set[int]:
    """The quantities that have one value at every point."""
    constant: set[int] = set()
    for q, (kind, operands, _, low, high) in enumerate(program.quantities):
        if low == high if kind <= BINARY else constant.issuperset(operands):
            constant.add(q)
    return constant
