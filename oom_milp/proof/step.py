"""One step: multipliers on inequalities prove a new end for one quantity.

Add to sign * target each inequality's slack times its multiplier. No slack is negative at a feasible point, so an upper
bound on the result is one on sign * target. The result is a constant plus L, a weighted sum of quantities. Throughout
`_range`, with quantities in units, at every point of the box,

    scale * L = (something from least to most) + the total of weight * quantity + what rounding took from the weights.

It ends with no weight. Rounding takes from each at most once, and less than its form's denominator. The last lines give
that back, at the largest size of any quantity.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress
from typing import TYPE_CHECKING

from oom_milp.proof.box import BITS, HIGH, ONE, Box, Form, outward
from oom_milp.proof.forms import NEAREST, form_of
from oom_milp.proof.records import InvalidProof
from oom_milp.proof.rows import Inequality

if TYPE_CHECKING:
    from oom_milp.proof.table import Layout

# Every slope in [0, 1] is valid. The search's box is a hair wider, so it may have rounded a near tie the other way.
OTHER_TIE_BREAKS = (0.5001, 0.4999, 0.51, 0.49)
Rows = list[tuple[int, Inequality]]  # each with its multiplier
Weights = dict[int, int]  # of the quantities in L, times ONE * ONE


def take_step(box: Box, target: int, side: int, end: float, rows: Rows, layout: Layout | None) -> None:
    sign, claimed = 1 if side == HIGH else -1, outward(side, end)
    needed = max(sign * claimed, sign * box.end(target, 1 - side) - 1)  # past the other end, the box is empty
    for bound in _upper_bounds(box, target, sign, rows, layout):
        if bound <= needed:
            box.move(target, side, claimed)
            return
    raise InvalidProof(f"the multipliers do not prove that quantity {target} is at {('least', 'most')[side]} {end!r}")


def _upper_bounds(box: Box, target: int, sign: int, rows: Rows, layout: Layout | None) -> Iterator[int]:
    """On sign * target, in units, the cheapest first."""
    if (target, sign) in box.spare:
        yield box.spare.pop((target, sign))
    weights, constant = defaultdict(int, {target: sign * ONE * ONE}), 0
    for multiplier, (terms, limit) in rows:
        constant += multiplier * limit
        for coefficient, q in terms:
            weights[q] -= multiplier * coefficient
    for least, most in _ranges(box, weights, layout):
        if not rows:  # L is then sign * target, so the other end comes free. It is often the next step.
            box.spare[target, -sign] = -least
        yield most - (-constant >> 2 * BITS)


def _ranges(box: Box, weights: Weights, layout: Layout | None) -> Iterator[tuple[int, int]]:
    """Intervals that hold L. Python's integers have the last word, so a table can only save time."""
    if layout and (found := layout.range_of(box, weights)):
        yield found
    yield _range(box, weights, box.forms, NEAREST)
    for tie_break in OTHER_TIE_BREAKS:
        yield _range(box, weights, [None] * len(box.forms), tie_break)


def _range(box: Box, given: Weights, forms: list[Form | None], tie_break: float) -> tuple[int, int]:
    """An interval that holds L, in units. It fills in the `forms` that it needs."""
    last, scale = max(given), box.fineness * ONE * ONE
    weights, least, most = [0] * (last + 1), 0, 0
    for q, weight in given.items():
        weights[q] = weight * box.fineness
    # Each quantity that has a weight when its turn comes. Operands come before their users.
    for q in compress(box.numbers[last::-1], reversed(weights)):
        if (form := forms[q]) is None:
            form = forms[q] = form_of(box, q, tie_break)
        denominator, operands, low, high = form
        weight = weights[q]
        if denominator > 1:
            weight = weight >> BITS if denominator == ONE else weight // denominator  # the same, but quicker
        for numerator, x in operands:
            weights[x] += weight * numerator
        if low or high:
            least += weight * (low if weight > 0 else high)
            most += weight * (high if weight > 0 else low)
    rounding = box.fineness * ONE * box.largest
    return (least - rounding) // scale, -(-(most + rounding) // scale)
