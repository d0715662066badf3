"""Local minimisation with inequality constraints in a box, by SciPy's SLSQP."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

Smooth = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # from a point to some values and their Jacobian


class _Evaluated(NamedTuple):
    key: bytes
    values: np.ndarray
    jacobian: np.ndarray


def _has_settled(before: np.ndarray, after: np.ndarray, tolerance: float) -> bool:
    """Whether a step left the objective as it was, and either met the constraints or did nothing for them.

    SLSQP's line search may refuse such a step and try it again and again, with ten evaluations each time.
    """
    if not abs(after[0] - before[0]) <= tolerance:
        return False
    was_violated, violated = (-np.minimum(values[1:], 0).sum() for values in (before, after))
    return min(violated, abs(violated - was_violated)) <= tolerance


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

    start = np.clip(start, low, high)
    last = before = _Evaluated(start.tobytes(), *functions(start.copy()))
    end = start

    def at(point: np.ndarray) -> _Evaluated:
        """SLSQP asks for the objective, the constraints and their derivatives separately."""
        nonlocal last, before
        if (key := point.tobytes()) != last.key:
            before, last = last, _Evaluated(key, *functions(point.copy()))
        return last

    def stop_if_done(point: np.ndarray) -> None:
        nonlocal end
        if (at(point) is not before and _has_settled(before.values, last.values, tolerance)) or stopped():
            end = point.copy()
            raise StopIteration

    constraints = {"type": "ineq", "fun": lambda x: at(x).values[1:], "jac": lambda x: at(x).jacobian[1:]}
    with warnings.catch_warnings(), suppress(StopIteration):  # only the newest SciPy catches it itself
        warnings.filterwarnings("ignore", "Values in x were outside bounds")  # by a rounding error
        end = minimize(
            lambda x: at(x).values[0],
            start,
            jac=lambda x: at(x).jacobian[0].copy(),  # SLSQP writes to it
            method="SLSQP",
            bounds=np.column_stack([low, high]),
            constraints=constraints,
            callback=stop_if_done,
            options={"maxiter": most_iterations, "ftol": tolerance},
        ).x
    return np.clip(end if np.isfinite(end).all() else start, low, high)
