"""Local minimisation over a polytope by SLSQP, with derivatives from a complex step."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.optimize import minimize

from oom_milp.planners.heuristics.polytope import Polytope

COMPLEX_STEP = 1e-60
MOST_ITERATIONS = 150


def descend(
    polytope: Polytope, measure: Callable[[np.ndarray], np.ndarray], start: np.ndarray, tolerance: float
) -> np.ndarray:
    """Minimise column 0 of `measure(points)`, and keep the other columns from being negative.

    The end may break these constraints, so the caller must check it.
    """
    if not polytope.dimension:
        return start
    steps = 1j * COMPLEX_STEP * np.eye(polytope.dimension)

    @lru_cache(1)
    def linearised(key: bytes) -> tuple[np.ndarray, np.ndarray]:
        point = np.frombuffer(key)
        found = measure(point + steps)
        values = np.concatenate([found[0].real, polytope.walls @ point + polytope.room])
        return values, np.vstack([found.imag.T / COMPLEX_STEP, polytope.walls])

    constraints = {
        "type": "ineq",
        "fun": lambda x: linearised(x.tobytes())[0][1:],
        "jac": lambda x: linearised(x.tobytes())[1][1:],
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Values in x were outside bounds")  # by a rounding error
        end = minimize(
            lambda x: linearised(x.tobytes())[0][0],
            start,
            jac=lambda x: linearised(x.tobytes())[1][0].copy(),
            method="SLSQP",
            bounds=[(0, 1)] * polytope.dimension,
            constraints=constraints,
            options={"maxiter": MOST_ITERATIONS, "ftol": tolerance},
        ).x
    return end.clip(0, 1) if np.isfinite(end).all() else start
