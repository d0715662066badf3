"""Local search for good feasible points, by sequential quadratic programming on the free quantities."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oom_milp.local_solver import minimize_in_box
from oom_milp.program.program import Program, Shape
from oom_milp.search._jit import entry_point
from oom_milp.search._relaxation.affine import (
    AffineForms,
    linearize,
    new_forms,
    reverse_sweep,
)
from oom_milp.search._relaxation.cuts import best_cut
from oom_milp.search._relaxation.graph import BINARY, Graph
from oom_milp.search._relaxation.intervals import propagate
from oom_milp.search._relaxation.rows import CUT, TYPES, new_rows, subtract_row

MOST_ITERATIONS = 60
LEAST_SHARE = 1e-6  # of its centre, for a logarithm's argument; smaller ones would round to 0


class Probe(NamedTuple):
    """Room to evaluate some quantities, and then the slack of every set, at a point."""

    free: np.ndarray
    watched: np.ndarray
    results: np.ndarray  # [watched + set]
    slopes: np.ndarray  # [watched + set, free]
    box: np.ndarray
    forms: AffineForms
    values: np.ndarray
    weights: np.ndarray
    vector: np.ndarray
    scratch: np.ndarray


@entry_point
def evaluate(graph: Graph, probe: Probe, point: np.ndarray) -> None:
    box = probe.box
    box[0], box[1] = -np.inf, np.inf
    box[:, 0] = 1.0
    for i in range(len(point)):
        box[:, probe.free[i]] = point[i]
    propagate(graph, box)
    linearize(graph, box, probe.forms)
    for q in range(len(probe.values)):
        probe.values[q] = (box[0, q] + box[1, q]) / 2
    for row in range(len(probe.results)):
        probe.weights[:] = 0.0
        index = row - len(probe.watched)
        if index < 0:
            probe.results[row], probe.weights[probe.watched[row]] = probe.values[probe.watched[row]], 1.0
        else:
            probe.results[row] = -best_cut(graph, index, probe.values, probe.vector, probe.scratch)[0]
            subtract_row(graph, box, TYPES * index + CUT, probe.vector, 1.0, probe.weights)
        reverse_sweep(graph, probe.forms, probe.weights)
        for i in range(len(point)):
            probe.slopes[row, i] = probe.weights[probe.free[i]]


class Candidate(NamedTuple):
    objective: float
    violation: float
    values: np.ndarray  # [quantity]


class LocalSolver:
    def __init__(self, program: Program, graph: Graph, box: np.ndarray) -> None:
        self.graph, self.outputs = graph, np.array(program.outputs, int).reshape(-1, 2).T
        self.free = np.flatnonzero(graph.kind <= BINARY)[1:]
        self.low, self.high = box[:, self.free]
        self.implicit = np.isin(self.free, program.implicit)
        self.binary = graph.kind[self.free] == BINARY
        self.moving = ~self.implicit & ~self.binary & (self.low < self.high)
        # Each condition is sign * (quantity - end) >= 0; the equations come first, and the sets last.
        equations = [(q, 1, low) for q, low, high in program.required if low == high]
        rows = [row for row in program.required if row.low != row.high]
        lower = [(q, 1, low) for q, low, _ in rows if low is not None]
        lower += [
            (q, 1, LEAST_SHARE * c)
            for convex in program.sets
            for q, c in zip(convex.members, convex.centre, strict=False)
        ]
        upper = [(q, -1, high) for q, _, high in rows if high is not None]
        watched, signs, ends = zip((graph.objective, -1, 0), *equations, *lower, *upper, strict=True)
        self.equations, self.inequalities = slice(1, 1 + len(equations)), slice(1 + len(equations), None)
        self.signs = np.r_[signs, np.ones(len(program.sets))]
        self.ends = np.r_[np.array(ends, float), np.zeros(len(program.sets))]
        # A matrix with entries in [0, 1] has no room above the eigenvalue 1, so it is asked for none.
        roomy = [convex.shape != Shape.SEMIDEFINITE or convex.level < 1 for convex in program.sets]
        self.margin_share = np.r_[np.zeros(len(watched)), np.where(roomy, 1, -1e-3)]
        self.probe = self._probe(np.array(watched))

    def _probe(self, watched: np.ndarray) -> Probe:
        count, rows, vector = (
            len(self.graph.kind),
            len(watched) + len(self.graph.shape),
            new_rows(self.graph, 1).vector[0],
        )
        return Probe(
            self.free, watched, np.zeros(rows), np.zeros((rows, len(self.free))), np.zeros((2, count)),
            new_forms(self.graph), np.zeros(count), np.zeros(count), vector,
            np.zeros(2 * len(vector) + 2 * len(self.graph.member)),
        )  # fmt: skip

    def _conditions(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Minus the objective and all conditions, and their slopes. The implicit quantities follow the others."""
        probe, implicit = self.probe, self.implicit
        evaluate(self.graph, probe, point)
        slopes = probe.slopes[:, self.moving]
        if implicit.any():
            solve = np.linalg.pinv(probe.slopes[self.equations, implicit], 1e-9)
            point[implicit] -= solve @ (probe.results - self.ends)[self.equations]
            evaluate(self.graph, probe, point)
            slopes = probe.slopes[:, self.moving]
            slopes = slopes - probe.slopes[:, implicit] @ (solve @ slopes[self.equations])
        return self.signs * (probe.results - self.ends), self.signs[:, None] * slopes

    def _tracker(self, point: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """`_conditions` as a function of the moving quantities. It remembers, since solvers ask twice."""
        latest: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}
        point[self.binary] = point[self.binary].round()

        def at(moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            key = moving.tobytes()
            if key not in latest:
                latest.clear()
                point[self.moving] = np.nan_to_num(moving)
                latest[key] = self._conditions(point)
            return latest[key]

        return at

    def solve(
        self, values: np.ndarray, margin: float, stopped: Callable[[], bool], box: np.ndarray | None = None
    ) -> Candidate:
        """A local optimum near the quantities `values`, `margin` inside every set. It may be infeasible."""
        ends = np.array([self.low, self.high]) if box is None else np.clip(box[:, self.free], self.low, self.high)
        point = np.clip(np.nan_to_num(values[self.free]), *ends)
        at, rows = self._tracker(point), self.inequalities
        inside = (margin * self.margin_share)[rows]

        def functions(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            conditions, slopes = at(x)
            return np.r_[conditions[0], conditions[rows] - inside], np.vstack([slopes[:1], slopes[rows]])

        low, high = np.sort(ends.T[self.moving]).T
        moving = minimize_in_box(
            functions, point[self.moving], low, high + 1e-14, max(margin / 10, 1e-14), MOST_ITERATIONS, stopped
        )
        conditions = at(moving)[0]
        violation = max(-conditions[rows].min(initial=0), abs(conditions[self.equations]).max(initial=0))
        return Candidate(-conditions[0], violation, self.probe.values.copy())

    def restore(self, values: np.ndarray, stopped: Callable[[], bool]) -> np.ndarray:
        """Quantities that break the conditions least, in squares. A climb fails if it starts far from a narrow set."""
        from scipy.optimize import least_squares

        point, rows = np.clip(values[self.free], self.low, self.high), self.inequalities
        at = self._tracker(point)
        if self.moving.any() and len(self.ends[rows]):
            at(
                least_squares(
                    lambda x: np.minimum(at(x)[0][rows], 0) * (not stopped()),
                    point[self.moving],
                    lambda x: at(x)[1][rows] * (at(x)[0][rows, None] < 0),
                    (self.low[self.moving], self.high[self.moving]),
                    max_nfev=MOST_ITERATIONS // 2,
                ).x
            )
        else:
            at(point[self.moving])
        return self.probe.values.copy()

    def central_point(self, random: np.random.Generator) -> np.ndarray:
        """Quantities, of which only the free ones are set: at random, away from the ends."""
        values = np.zeros(len(self.graph.kind))
        values[self.free] = self.low + (self.high - self.low) * random.uniform(0.2, 0.8, len(self.free))
        return values

    def answer(self, values: np.ndarray) -> np.ndarray:
        """The program's outputs at the quantities `values`."""
        numerators, denominators = values[self.outputs]
        return np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=denominators != 0)

    def values_for(self, answer: np.ndarray) -> np.ndarray:
        """Quantities whose outputs are near `answer`, by Newton's method."""
        probe, count = self._probe(self.outputs.ravel()), len(answer)
        point = self.low + (self.high - self.low) * np.linspace(0.7, 0.3, len(self.free))
        for _ in range(4):
            evaluate(self.graph, probe, point)
            residual = probe.results[:count] - answer * probe.results[count : 2 * count]
            slopes = probe.slopes[:count] - answer[:, None] * probe.slopes[count : 2 * count]
            point = np.clip(point - np.linalg.lstsq(slopes, residual)[0], self.low, self.high)
            point[self.binary] = point[self.binary].round()
        evaluate(self.graph, probe, point)
        return probe.values
