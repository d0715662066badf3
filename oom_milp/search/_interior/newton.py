"""A primal-dual interior-point method for many objectives over one convex set. No bound depends on this file.

For each row c of a matrix of costs, it solves

    maximise    c . x
    subject to  |shapes[k] x + centres[k]|_2 <= 1    for each ball k
                rows x <= limits
                -1 <= x <= 1.

Each constraint is written f(x) + slack = 0, with f = (|.|^2 - 1) / 2 for a ball. The start need not be feasible, and
the method may stop at any step: any multipliers prove some bound, and if no point is feasible they grow until they
prove that.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

MOST_STEPS = 25
CENTRING = 0.3  # each step aims at this share of the mean of slack * multiplier
LARGEST_MULTIPLIER = 1e4  # one this large proves the region empty, and would soon overflow
TO_BOUNDARY = 0.98  # the longest step, as a share of the one that makes a slack or a multiplier 0


class ConvexRegion(NamedTuple):
    shapes: np.ndarray  # [ball, entry, variable]
    centres: np.ndarray  # [ball, entry]
    rows: np.ndarray  # [row, variable]
    limits: np.ndarray  # [row]


def maximize_all(
    region: ConvexRegion, costs: np.ndarray, precisions: np.ndarray, halt: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points [cost, variable], and the multipliers [cost, constraint] of the balls and then the rows.

    The sizes of each row of costs should sum to 1. Its bound need only be within its precision of the optimum.
    """
    newton, (count, n) = _Newton(region), costs.shape
    x, slacks = np.zeros((count, n)), np.ones((count, newton.listed + 2 * n))
    multipliers, going = slacks / slacks.shape[1], np.arange(count)
    for _ in range(MOST_STEPS):
        try:
            *moved, errors = newton.step(costs[going], x[going], slacks[going], multipliers[going])
        except np.linalg.LinAlgError:
            break
        x[going], slacks[going], multipliers[going] = moved
        going = going[(errors > precisions[going]) & (multipliers[going].max(1) < LARGEST_MULTIPLIER)]
        if not len(going) or halt[0]:
            break
    return x, multipliers[:, : newton.listed]


class _Newton:
    """The constraints are in the order: balls, rows, upper bounds, lower bounds."""

    def __init__(self, region: ConvexRegion) -> None:
        shapes, centres, rows, limits = region
        n = shapes.shape[-1]
        self.rows, self.limits = np.vstack([rows, np.eye(n), -np.eye(n)]), np.r_[limits, np.ones(2 * n)]
        self.hessians, self.linear = shapes.swapaxes(1, 2) @ shapes, np.einsum("ke,ken->kn", centres, shapes)
        self.constant = ((centres**2).sum(1) - 1) / 2
        self.curvatures = np.vstack([self.hessians, rows[:, :, None] * rows[:, None]]).reshape(-1, n * n)
        self.listed = len(self.curvatures)  # all but the bounds

    def step(self, costs: np.ndarray, x: np.ndarray, slacks: np.ndarray, multipliers: np.ndarray) -> list[np.ndarray]:
        """The next points, slacks and multipliers, and about how far each bound was from the optimum."""
        (count, n), K, listed = x.shape, len(self.hessians), self.listed
        gradients = (x @ self.hessians.reshape(-1, n).T).reshape(count, K, n) + self.linear
        in_balls = np.einsum("tkn,tn->tk", gradients + self.linear, x) / 2 + self.constant
        residuals = np.hstack([in_balls, x @ self.rows.T - self.limits]) + slacks
        aim, stiffness = CENTRING * (slacks * multipliers).mean(1, keepdims=True), multipliers / slacks

        def unbalanced(forces: np.ndarray) -> np.ndarray:
            return costs - np.einsum("tk,tkn->tn", forces[:, :K], gradients) - forces[:, K:] @ self.rows

        # Slacks and multipliers are eliminated, which leaves one equation for each variable.
        matrices = (np.hstack([multipliers[:, :K], stiffness[:, K:listed]]) @ self.curvatures).reshape(count, n, n)
        matrices += (gradients * stiffness[:, :K, None]).swapaxes(1, 2) @ gradients
        matrices[:, range(n), range(n)] += stiffness[:, listed:-n] + stiffness[:, -n:]
        step = np.linalg.solve(matrices, unbalanced(aim / slacks + stiffness * residuals)[..., None])[..., 0]
        errors = (multipliers * (slacks + abs(residuals))).sum(1) + abs(unbalanced(multipliers)).sum(1)

        slack_step = -residuals - np.hstack([np.einsum("tkn,tn->tk", gradients, step), step @ self.rows.T])
        multiplier_step = aim / slacks - multipliers - stiffness * slack_step
        share = _longest(slacks, slack_step)
        slacks = slacks + share * slack_step
        multipliers = multipliers + _longest(multipliers, multiplier_step) * multiplier_step
        return [x + share * step, slacks, multipliers, errors]


def _longest(positive: np.ndarray, step: np.ndarray) -> np.ndarray:
    return 1 / np.maximum(1, (-step / positive).max(1, keepdims=True) / TO_BOUNDARY)
