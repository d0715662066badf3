"""A box: an interval for each quantity of a program. No operation but `move` ever removes a feasible point.

The ends are integers that count units of 1 / ONE. Lower ends are rounded down and upper ends up.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from typing import Any

from oom_milp.program.program import Kind, Program
from oom_milp.rational import Rational

BITS = 160
ONE = 1 << BITS
LOW, HIGH = 0, 1
FREE, BINARY, SUM, PRODUCT, POSITIVE_PART = map(int, Kind)
# (d, terms, least, most): in units, d * quantity less the total of numerator * operand is from least to most.
Form = tuple[int, Sequence[tuple[int, int]], int, int]


def outward(side: int, number: Rational | float) -> int:
    """A number in units, rounded so that it can serve as that side's end."""
    numerator, denominator = map(int, number.as_integer_ratio())
    return -(-numerator * ONE // denominator) if side == HIGH else numerator * ONE // denominator


def _constrained(program: Program) -> list[bool]:
    """Marks what the constraints depend on, and the sums of those. No marked quantity has an unmarked operand."""
    needed = {q for convex in program.sets for q in convex.members} | {row.quantity for row in program.required}
    for q, quantity in reversed(list(enumerate(program.quantities))):
        needed.update(quantity.operands if q in needed else ())
    for q, quantity in enumerate(program.quantities):
        if quantity.kind <= SUM and needed.issuperset(quantity.operands):
            needed.add(q)
    return [q in needed for q in range(len(program.quantities))]


class Box:
    def __init__(self, program: Program) -> None:
        """The root. A missing end is infinite only until the quantity's operands have bounded it."""
        quantities = program.quantities
        self.kind = [int(quantity.kind) for quantity in quantities]
        self.operands = [quantity.operands for quantity in quantities]
        # A sum is the total of numerator * operand over its terms, divided by its denominator.
        self.denominator = [math.lcm(*(c.denominator for c in quantity.coefficients)) for quantity in quantities]
        self.terms = [
            [(int(c * denominator), x) for c, x in zip(quantity.coefficients, quantity.operands, strict=False)]
            for quantity, denominator in zip(quantities, self.denominator, strict=True)
        ]
        # Propagation takes the constrained quantities first, since many steps need no others.
        self._turn = [q if first else len(quantities) + q for q, first in enumerate(_constrained(program))]
        self._users: list[list[int]] = [[] for _ in quantities]  # by their turns
        for turn, operands in zip(self._turn, self.operands, strict=True):
            for x in operands:
                self._users[x].append(turn)
        self.low: list[Any] = [-math.inf if q.low is None else outward(LOW, q.low) for q in quantities]
        self.high: list[Any] = [math.inf if q.high is None else outward(HIGH, q.high) for q in quantities]
        self.empty = False
        self._stale = bytearray(2 * len(quantities))  # the turns of those whose intervals may shrink in the next pass
        for turn in self._turn:
            self._stale[turn] = True
        # What steps have worked out. It holds on every part of this box, so it can grow weak, but never wrong.
        self.forms: list[Form | None] = [None] * len(quantities)
        self.spare: dict[tuple[int, int], int] = {}  # an upper bound on sign * quantity, by (quantity, sign)
        self.table: Any = None  # the forms as table.py keeps them, if it does
        self.changed: set[int] = set()  # whose forms have grown weak in that table
        self.propagate()
        self.largest = max(max(self.high), -min(self.low))  # no quantity is larger in size, in any part of the root
        self.fineness = sum(1 + d // ONE for d in self.denominator)  # times ONE, above the total of the forms' d
        self.numbers = list(range(len(quantities)))  # a list is quicker to scan than a range

    def copy(self) -> Box:
        other = copy(self)
        other.low, other.high, other._stale = self.low.copy(), self.high.copy(), self._stale.copy()
        other.forms, other.spare = self.forms.copy(), {}
        other.table, other.changed = copy(self.table), self.changed.copy()
        return other

    def end(self, q: int, side: int) -> int:
        return (self.high if side == HIGH else self.low)[q]

    def move(self, q: int, side: int, end: int) -> None:
        """An end moves only inward. The caller must account for the points that this cuts off."""
        if side == HIGH:
            self.high[q] = min(self.high[q], end)
        else:
            self.low[q] = max(self.low[q], end)
        self.empty |= self.low[q] > self.high[q]
        self._stale[self._turn[q]] |= self.kind[q] <= BINARY  # any other's image and form depend only on its operands
        for turn in self._users[q]:
            self._stale[turn] = True

    def propagate(self, last: int | None = None) -> None:
        """One forward pass of interval arithmetic, over all quantities or over those that `last` may depend on."""
        count = len(self.kind)
        self._pass(0, count if last is None else last + 1)
        self._pass(count, 2 * count if last is None else self._turn[last] + 1)

    def _pass(self, first: int, end: int) -> None:
        """Over the constrained quantities' turns, or the others'. It skips what cannot have changed."""
        low, high, stale, turn = self.low, self.high, self._stale, first - 1
        while (turn := stale.find(1, turn + 1, end)) >= 0 and not self.empty:
            stale[turn], q = False, turn - first
            if self.kind[q] != SUM:
                self.forms[q] = None
                self.changed.add(q)
            least, most = self._image(q)
            if least > low[q] or most < high[q]:
                low[q] = least if least > low[q] else low[q]  # much quicker than max and min
                high[q] = most if most < high[q] else high[q]
                for user in self._users[q]:
                    stale[user] = True
            self.empty = low[q] > high[q]

    def _image(self, q: int) -> tuple[int, int]:
        """An interval that holds a quantity, given those of its operands."""
        low, high, kind = self.low, self.high, self.kind[q]
        if kind == SUM:
            least = most = 0
            for numerator, x in self.terms[q]:
                least += numerator * (low[x] if numerator > 0 else high[x])
                most += numerator * (high[x] if numerator > 0 else low[x])
            return (least, most) if (d := self.denominator[q]) == 1 else (least // d, -(-most // d))
        if kind == PRODUCT:
            x, y = self.operands[q]
            if low[x] >= 0 and low[y] >= 0:
                return low[x] * low[y] >> BITS, -(-high[x] * high[y] >> BITS)
            least, _, _, most = sorted((low[x] * low[y], low[x] * high[y], high[x] * low[y], high[x] * high[y]))
            return (max(least, 0) if x == y else least) >> BITS, -(-most >> BITS)
        if kind == POSITIVE_PART:
            [x] = self.operands[q]
            return max(low[x], 0), max(high[x], 0)
        if kind == BINARY:
            return -(-low[q] // ONE) * ONE, high[q] // ONE * ONE
        return low[q], high[q]
