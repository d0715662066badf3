"""The shape of a parametric class. Each parameter is scaled to [0, 1], and the entries' intervals cut that cube."""

from __future__ import annotations

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from oom_milp.planners.heuristics.stack import Stack
from oom_milp.pomdp import POMDP
from oom_milp.sets import ParametricClass
from oom_milp.sets.classes import flat

ROUNDING = 1e-12
SWEEPS = 6  # of Gibbs sampling; a row of a table mixes in a few


class Polytope:
    """The points x of the cube with walls @ x + room >= 0."""

    def __init__(self, models: ParametricClass) -> None:
        (offset, slope), (low, high) = models.affine_map, models.parameter_bounds
        self.sizes, self.dimension = models.sizes, len(low)
        self.offset, self.slope = offset + slope @ low, slope * (high - low)
        entries = np.unique(np.column_stack([self.offset, *models.entry_bounds, self.slope]), axis=0)
        (constant, least, most), slopes = entries.T[:3], entries[:, 3:]
        walls, room = np.vstack([slopes, -slopes]), np.concatenate([constant - least, most - constant])
        cutting = np.minimum(walls, 0).sum(1) + room < -ROUNDING
        self.walls, self.room = walls[cutting], room[cutting]
        self.centre = self._centre(models)

    def _centre(self, models: ParametricClass) -> np.ndarray:
        """Named parameters are midway, and the unknown entries of a row go equally far through their intervals."""
        named, (least, most) = len(models.declared.get("parameters", ())), models.entry_bounds
        centre, weights = np.full(self.dimension, 0.5), 1 / np.sqrt(most - least + ROUNDING)
        missing = (least + most) / 2 - self.offset - self.slope @ centre
        centre[named:] += np.linalg.lstsq(weights[:, None] * self.slope[:, named:], weights * missing)[0]
        if not self.dimension or self.holds(centre[None])[0]:
            return centre.clip(0, 1)
        return minimize(
            lambda x: (((x - centre) ** 2).sum(), 2 * (x - centre)),
            centre.clip(0, 1),
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * self.dimension,
            constraints=[LinearConstraint(self.walls, -self.room)] if len(self.room) else [],
            tol=ROUNDING,
        ).x

    def holds(self, points: np.ndarray) -> np.ndarray:
        in_cube = (abs(points - 0.5) <= 0.5 + ROUNDING).all(1)
        return in_cube & (points @ self.walls.T + self.room >= -ROUNDING).all(1)

    def stack(self, points: np.ndarray) -> Stack:
        rows = self.offset + points @ self.slope.T
        return Stack.of(self.sizes, rows if np.iscomplexobj(rows) else np.maximum(rows, 0))

    def locate(self, model: POMDP) -> np.ndarray:
        shift = np.linalg.lstsq(self.slope, flat(model) - self.offset - self.slope @ self.centre)[0]
        return (self.centre + shift).clip(0, 1)

    def draw(self, rng: np.random.Generator, count: int, shape: float = 1.0) -> np.ndarray:
        """Nearly uniform points; or, with a `shape` under 1, points that lean toward the corners."""
        points, cut = rng.beta(shape, shape, (count, self.dimension)), np.flatnonzero(self.walls.any(0))
        points[:, cut] = self.centre[cut]
        slack = points @ self.walls.T + self.room
        for index in np.tile(cut, SWEEPS):
            near = np.flatnonzero(self.walls[:, index])
            rates, now = self.walls[near, index], points[:, index]
            stops = now[:, None] - slack[:, near] / rates
            least, most = stops[:, rates > 0].max(1, initial=0), stops[:, rates < 0].min(1, initial=1)
            step = least + rng.beta(shape, shape, count) * np.maximum(most - least, 0) - now
            points[:, index] += step
            slack[:, near] += step[:, None] * rates
        return points
