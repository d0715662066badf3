"""The shape of a parametric class. Each parameter is scaled to [0, 1], and the entries' intervals cut that cube."""

from __future__ import annotations

import numpy as np

from oom_milp.local_solver import minimize_in_box
from oom_milp.pomdp import POMDP, Names, Reward
from oom_milp.sets.classes.layout import flat, unflatten
from oom_milp.sets.classes.parametric import ParametricClass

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

        def distance_and_room(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            away = x - centre
            return np.append(away @ away, self.walls @ x + self.room), np.vstack([2 * away, self.walls])

        low, high = np.zeros(self.dimension), np.ones(self.dimension)
        return minimize_in_box(distance_and_room, centre.clip(0, 1), low, high, ROUNDING, most_iterations=100)

    def holds(self, points: np.ndarray) -> np.ndarray:
        in_cube = (abs(points - 0.5) <= 0.5 + ROUNDING).all(1)
        return in_cube & (points @ self.walls.T + self.room >= -ROUNDING).all(1)

    def models(self, points: np.ndarray, reward: Reward, names: Names | None = None) -> POMDP:
        """The model at a point, or a batch."""
        rows = self.offset + points @ self.slope.T
        rows = rows if np.iscomplexobj(rows) else np.maximum(rows, 0)
        return POMDP(*unflatten(rows, self.sizes), reward, names or Names())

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
