"""The linear inequalities that a step may use. Each holds at every feasible point of the box, whatever its vector."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import gmpy2
from gmpy2 import mpq

from oom_milp.program.program import ConvexSet, Program, Shape
from oom_milp.proof.box import BITS, HIGH, ONE, POSITIVE_PART, PRODUCT, Box, outward
from oom_milp.proof.records import require
from oom_milp.rational import LOG_BITS

ENVELOPE, CUT, TYPES = 2, 6, 8
# (terms, limit): the total of coefficient * quantity is at most limit / ONE. Coefficients are in units.
Inequality = tuple[list[tuple[int, int]], int]


def read_rows(program: Program, box: Box, count: int, words: Iterator[float]) -> Iterator[tuple[int, Inequality]]:
    """One step's inequalities, each with a multiplier in units that is not negative."""
    for _ in range(count):
        index, row_type = divmod(whole(next(words, -1.0)), TYPES)
        multiplier = next(words, -1.0)
        require(multiplier >= 0, "a multiplier is negative or missing")
        if row_type == CUT:
            require(index < len(program.sets), "a cut is of a set that the program lacks")
            size = len(program.sets[index].members)
            length = math.isqrt(size) if program.sets[index].shape == Shape.SEMIDEFINITE else size
            vector = tuple(islice(words, length))
            require(len(vector) == length, "a cut's vector is cut short")
            box.propagate(max(program.sets[index].members, default=0))
            yield int(multiplier * ONE), _cut(program, index, vector)
        else:
            require(index < len(program.quantities), "a row is of a quantity that the program lacks")
            box.propagate(index)
            yield int(multiplier * ONE), _row(box, index, row_type)


def whole(word: float) -> int:
    require(word >= 0 and word.is_integer(), "a count or a code is missing, or is not a whole number")
    return int(word)


def _row(box: Box, q: int, row_type: int) -> Inequality:
    if row_type < ENVELOPE:
        sign = ONE if row_type == HIGH else -ONE
        return [(sign, q)], sign * box.end(q, row_type)
    if row_type == ENVELOPE and box.kind[q] == POSITIVE_PART:
        return [(ONE, box.operands[q][0]), (-ONE, q)], 0
    require(row_type < CUT and box.kind[q] == PRODUCT, "a row's type does not fit its quantity")
    (x, y), (x_side, y_side) = box.operands[q], divmod(row_type - ENVELOPE, 2)
    a, b, sign = box.end(x, x_side), box.end(y, y_side), 1 if x_side == y_side else -1
    return [(sign * b, x), (sign * a, y), (-sign * ONE, q)], sign * a * b  # sign * (x - a) (y - b) >= 0


@lru_cache(maxsize=256)  # successive steps share most of their cuts
def _cut(program: Program, index: int, vector: tuple[float, ...]) -> Inequality:
    convex = program.sets[index]
    coefficients, limit = _CUTS[convex.shape](convex, vector)
    return list(zip(coefficients, convex.members, strict=True)), limit


def _ball_cut(ball: ConvexSet, vector: tuple[float, ...]) -> tuple[list[int], int]:
    """v . x <= level |v|."""
    v = [int(entry * ONE) for entry in vector]
    return v, outward(HIGH, ball.level * (math.isqrt(sum(entry * entry for entry in v)) + 1))


def _semidefinite_cut(cone: ConvexSet, vector: tuple[float, ...]) -> tuple[list[int], int]:
    """v' X v >= level |v|^2. With half the bits in v, its products are whole units."""
    v = [int(entry * 2 ** (BITS // 2)) for entry in vector]
    return [-left * right for left in v for right in v], outward(HIGH, -cone.level * sum(entry * entry for entry in v))


def _log_cut(logs: ConvexSet, vector: tuple[float, ...]) -> tuple[list[int], int]:
    """level <= the total of w ln p, and w ln p <= v p - w (1 + ln(v / w)) for any v > 0."""
    v = [int(entry * ONE) for entry in vector]
    require(min(v) > 0, "a logarithm's tangent has a slope that is not positive")
    with gmpy2.context(precision=LOG_BITS, round=gmpy2.RoundDown):  # which costs more than a logarithm
        lower = [mpq(gmpy2.log(gmpy2.mpfr(mpq(s, ONE) / w))) for s, w in zip(v, logs.weights, strict=True)]
    least = logs.level + sum(w * (1 + logarithm) for w, logarithm in zip(logs.weights, lower, strict=True))
    return [-slope for slope in v], outward(HIGH, -least * ONE)


_CUTS = {Shape.BALL: _ball_cut, Shape.SEMIDEFINITE: _semidefinite_cut, Shape.LOG_SUM: _log_cut}
