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
FREE_ENTRIES = 4000  # below this, a point's derivatives take no longer than its values alone


def descend(
    polytope: Polytope, measure: Callable[[np.ndarray], np.ndarray], start: np.ndarray, tolerance: float, cost: int
) -> np.ndarray:
    """Minimise column 0 of `measure(points)`, and keep the other columns from being negative.

    One point takes arrays of `cost` entries. The end may break these constraints, so the caller must check it.
    """
    if not polytope.dimension:
        return start
    steps = 1j * COMPLEX_STEP * np.eye(polytope.dimension)

    @lru_cache(1)
    def stepped(key: bytes) -> np.ndarray:
        return measure(np.frombuffer(key) + steps)

    @lru_cache(1)
    def values(key: bytes) -> np.ndarray:
        point = np.frombuffer(key)
        found = stepped(key).real if cost * polytope.dimension < FREE_ENTRIES else measure(point[None])
        return np.concatenate([found[0], polytope.walls @ point + polytope.room])

    @lru_cache(1)
    def slopes(key: bytes) -> np.ndarray:
        return np.vstack([stepped(key).imag.T / COMPLEX_STEP, polytope.walls])

    constraints = {"type": "ineq", "fun": lambda x: values(x.tobytes())[1:], "jac": lambda x: slopes(x.tobytes())[1:]}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Values in x were outside bounds")  # by a rounding error
        end = minimize(
            lambda x: values(x.tobytes())[0],
            start,
            jac=lambda x: slopes(x.tobytes())[0].copy(),
            method="SLSQP",
            bounds=[(0, 1)] * polytope.dimension,
            constraints=constraints,
            options={"maxiter": MOST_ITERATIONS, "ftol": tolerance},
        ).x
    return end.clip(0, 1) if np.isfinite(end).all() else start
