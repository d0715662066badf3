"""A box's forms as 256-bit integers, on which compiled code does the sweep of `step.py`, for a large proof.

Weights, slopes and errors all count units of 1 / ONE. Each product is rounded down, which takes less than a unit from
a weight or from a total. `range_of` gives that back, at the largest size of any quantity.
"""

from __future__ import annotations

from itertools import accumulate
from sys import byteorder

import numpy as np
from numba.extending import is_jitted

from oom_milp.program.program import Program
from oom_milp.proof.box import BITS, ONE, Box, Form
from oom_milp.proof.forms import NEAREST, form_of
from oom_milp.proof.wide import LEAST, MOST, SIZE, WEIGHTS, sweep


class Layout:
    """Of a box's table: the least and the most of the total so far, each quantity's weight, and then the forms.

    The form of q begins at starts[q]. It is the least and the most of the error, and then a slope for each operand.
    """

    def __init__(self, program: Program) -> None:
        forms = [(0, 0, *quantity.operands) for quantity in program.quantities]
        self.starts = list(accumulate(map(len, forms), initial=WEIGHTS + len(forms)))
        operands = [0] * self.starts[0] + [x for form in forms for x in form]  # at the places of their slopes
        self._arrays = np.array(self.starts), np.array(operands)
        self._compiled = is_jitted(sweep)  # NUMBA_DISABLE_JIT can forbid it

    def range_of(self, box: Box, weights: dict[int, int]) -> tuple[int, int] | None:
        """An interval that holds L, for the `Weights` of step.py. None if some number is too large for the table."""
        if box.table is None:
            box.table, box.changed = np.zeros(SIZE * self.starts[-1], np.uint8), set(range(len(box.kind)))
        size, last, data = (box.largest >> BITS) + 1, max(weights), box.table.data
        box.table[: SIZE * (WEIGHTS + last + 1)] = 0
        try:
            for q in box.changed:
                _write(data, self.starts[q], _in_units(form_of(box, q, NEAREST), size))
            box.changed.clear()
            for q, weight in weights.items():
                _write(data, WEIGHTS + q, [weight >> BITS])
        except OverflowError:
            return None
        if not (self._compiled and sweep(box.table, *self._arrays, last)):
            return None
        rounding = self.starts[-1] * size  # each place in the table causes one rounding at most
        return _read(data, LEAST) - rounding, _read(data, MOST) + rounding


def _in_units(form: Form, size: int) -> list[int]:
    """Its slopes are rounded down, and its error is widened by as much as that can lose."""
    d, terms, least, most = form
    if d == ONE:  # the same, but quicker
        return [least >> BITS, -(-most >> BITS), *[numerator for numerator, _ in terms]]
    lost = len(terms) * size if ONE % d else 0
    return [least // d - lost, -(-most // d) + lost, *[(numerator << BITS) // d for numerator, _ in terms]]


def _write(data: memoryview, place: int, numbers: list[int]) -> None:
    first = SIZE * place
    for number in numbers:
        data[first : (first := first + SIZE)] = number.to_bytes(SIZE, byteorder, signed=True)


def _read(data: memoryview, place: int) -> int:
    return int.from_bytes(data[SIZE * place : SIZE * (place + 1)], byteorder, signed=True)
