"""From a condensed box to multipliers on the program's own rows. No bound depends on this file."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.search._interior.condensed import Condensed
from oom_milp.search._interior.ellipsoids import Ellipsoids
from oom_milp.search._interior.newton import ConvexRegion, maximize_all
from oom_milp.search._relaxation.rows import CUT, TYPES

BLUR_SHARE = 0.25  # of its blur, by which a constraint is widened: the errors are seldom all at their worst
PRECISION = 0.02  # to which a target is bounded, as a share of its width
THINNEST = 1e-4  # of its range, by which a row is widened, so that an equation has an interior
LEAST_MULTIPLIER = 1e-4  # of the largest; smaller ones only lengthen the certificate


class Proposals(NamedTuple):
    targets: np.ndarray
    codes: np.ndarray  # [row]: the balls' cuts, and then ends of intervals
    multipliers: np.ndarray  # [target, row]
    vectors: np.ndarray  # [target, ball, entry]
    tangents: np.ndarray  # [ball, entry]; see `Ellipsoids`
    by_interval: np.ndarray  # the quantities whose ends take up whatever weight reaches them, last first


def propose(
    box: np.ndarray, model: Condensed, balls: Ellipsoids, ends: np.ndarray, targets: np.ndarray, halt: np.ndarray
) -> Proposals:
    """For each target, from the balls and these `ends` of intervals. Both are numbered 2 * quantity + side."""
    radii = balls.radii + BLUR_SHARE * np.linalg.norm(model.blur[balls.members] * balls.scales, axis=1)
    members, scales = balls.members, balls.scales / radii[:, None]

    q, side = np.divmod(ends, 2)
    sign, reach = 2 * side - 1, abs(model.slopes[q]).sum(1)
    shares = np.where(q == model.objective, 1, BLUR_SHARE)  # a proof that leans on the cutoff pays for all its blur
    room = sign * (box[side, q] - model.centre[q]) + shares * model.blur[q] + THINNEST * reach
    q, side, sign, reach, room = (each[(room < reach) & (reach > 0)] for each in (q, side, sign, reach, room))

    shapes, rows = model.slopes[members] * scales[..., None], model.slopes[q] * (sign / reach)[:, None]
    costs = model.slopes[targets // 2] * (2 * (targets % 2) - 1)[:, None]
    held = shapes.any((0, 1)) | rows.any(0)  # any other variable just goes to its better bound
    held[0] = True  # the method needs one
    region = ConvexRegion(
        shapes[..., held], (model.centre[members] - balls.centres) * scales, rows[:, held], room / reach
    )
    sizes = abs(costs[:, held]).sum(1, keepdims=True) + 1e-300
    precisions = PRECISION * np.minimum(np.ptp(box[:, targets // 2], axis=0) / sizes[:, 0], 1)
    with np.errstate(all="ignore"):
        points, multipliers = maximize_all(region, costs[:, held] / sizes, precisions, halt)
        multipliers[multipliers < LEAST_MULTIPLIER * multipliers.max(1, keepdims=True)] = 0
        multipliers *= sizes / np.r_[radii, reach]
        normals = np.tensordot(points, region.shapes, (1, 2)) + region.centres
        vectors, multipliers[:, : len(radii)] = balls.cuts(normals, multipliers[:, : len(radii)])
    codes = np.r_[TYPES * balls.sets + CUT, TYPES * q + side]
    return Proposals(
        targets, codes, multipliers, vectors, balls.tangents, np.flatnonzero(model.by_interval)[::-1].copy()
    )
