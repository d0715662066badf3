"""Affine forms: each quantity is a weighted sum of its operands, plus an error whose range on a box is known."""

from __future__ import annotations

import math

from oom_milp.proof.box import HIGH, ONE, POSITIVE_PART, PRODUCT, SUM, Box, Form, outward

SLOPE_GRID, SLOPE_EDGE = 2**16, outward(HIGH, 1e-9)
NEAREST = 0.5  # the tie break that rounds a slope to the nearest


def form_of(box: Box, q: int, tie_break: float) -> Form:
    """`tie_break`, from 0 to under 1, is added to a secant's slope before that is rounded down to the grid."""
    low, high, kind = box.low, box.high, box.kind[q]
    if kind == SUM:
        return box.denominator[q], box.terms[q], 0, 0
    if kind == PRODUCT:  # x y = b x + a y - a b + (x - a) (y - b), and a square is not negative
        x, y = box.operands[q]
        a, b = low[x] + high[x] >> 1, low[y] + high[y] >> 1  # rounded down, so the upper ends are the further
        offset, error = -a * b, (high[x] - a) * (high[y] - b)
        return ONE, ((b, x), (a, y)), offset if x == y else offset - error, offset + error
    if kind == POSITIVE_PART:  # for any slope in [0, 1], max(x, 0) - slope * x is convex and not negative
        [x] = box.operands[q]
        if high[x] <= SLOPE_EDGE:
            return 1, ((0, x),), 0, max(high[x], 0)
        if low[x] >= -SLOPE_EDGE:
            return 1, ((1, x),), 0, max(-low[x], 0)
        slope = math.floor(high[x] / (high[x] - low[x]) * SLOPE_GRID + tie_break)
        return SLOPE_GRID, ((slope, x),), 0, max(-slope * low[x], (SLOPE_GRID - slope) * high[x])
    return 1, (), low[q], high[q]
