"""Local minimisation with inequality constraints in a box, by SciPy's SLSQP."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import numpy as np

Smooth = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # from a point to some values and their Jacobian


def minimize_in_box(
    functions: Smooth,
    start: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    tolerance: float,
    most_iterations: int,
    stopped: Callable[[], bool] = lambda: False,
) -> np.ndarray:
    """Minimise f[0](x), subject to f[i](x) >= 0 for i > 0 and to low <= x <= high.

    Parameters
    ----------
    functions : gives the values f(x) and their Jacobian [function, coordinate]. It is called once for each point.
    start, low, high : the first point, and the box.
    tolerance : the change in f[0], and the violation, at which to end. It is absolute, so scale the functions.
    most_iterations : of SLSQP.
    stopped : asked after each iteration; True ends the solve there.

    Returns
    -------
    A point of the box. It may break the constraints, so the caller must check it.
    """
    from scipy.optimize import minimize  # slow to import, and many commands never need it

    if not len(start):
        return start

    @lru_cache(1)  # SLSQP asks for the objective, the constraints and their derivatives separately
    def at(point: bytes) -> tuple[np.ndarray, np.ndarray]:
        return functions(np.frombuffer(point).copy())

    end = start

    def stop_if_asked(point: np.ndarray) -> None:
        nonlocal end
        if stopped():
            end = point.copy()
            raise StopIteration

    constraints = {"type": "ineq", "fun": lambda x: at(x.tobytes())[0][1:], "jac": lambda x: at(x.tobytes())[1][1:]}
    with warnings.catch_warnings(), suppress(StopIteration):  # only the newest SciPy catches it itself
        warnings.filterwarnings("ignore", "Values in x were outside bounds")  # by a rounding error
        end = minimize(
            lambda x: at(x.tobytes())[0][0],
            start,
            jac=lambda x: at(x.tobytes())[1][0].copy(),  # SLSQP writes to it
            method="SLSQP",
            bounds=np.column_stack([low, high]),
            constraints=constraints,
            callback=stop_if_asked,
            options={"maxiter": most_iterations, "ftol": tolerance},
        ).x
    return np.clip(end if np.isfinite(end).all() else start, low, high)
