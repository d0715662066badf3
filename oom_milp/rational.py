"""Exact arithmetic. A float given by a user stands for the shortest decimal that prints as it."""

from __future__ import annotations

import math
import re
from typing import Any

import gmpy2
import numpy as np
from gmpy2 import mpq

Rational = Any  # gmpy2.mpq, whose stubs do not describe its arithmetic
LOG_BITS = 96  # stored certificates depend on it
RATIO = re.compile(r"-?[0-9]{1,2000}(/[1-9][0-9]{0,2000})?")  # a rational in a file, such as "-7/20"


def decimal(number: Any) -> Rational:
    return mpq(repr(float(number))) if isinstance(number, float) else mpq(number)


def decimals(array: np.ndarray) -> np.ndarray:
    return np.frompyfunc(decimal, 1, 1)(array)


def round_up(number: Rational) -> float:
    """A float that is no smaller than `number`, whether read in binary or as its printed decimal."""
    nearest = float(number)
    while mpq(nearest) < number or decimal(nearest) < number:
        nearest = math.nextafter(nearest, math.inf)
    return nearest


def round_down(number: Rational) -> float:
    return 0.0 - round_up(-number)


def short_above(number: Rational) -> Rational:
    """A number that is no smaller, and has few digits."""
    with gmpy2.context(precision=LOG_BITS, round=gmpy2.RoundUp):
        return mpq(gmpy2.mpfr(mpq(number)))


def log_above(number: Rational) -> Rational:
    """A rational upper bound on the logarithm of a positive number. MPFR rounds each step as it is told."""
    with gmpy2.context(precision=LOG_BITS, round=gmpy2.RoundUp):
        return mpq(gmpy2.log(gmpy2.mpfr(number)))


def root_above(number: Rational) -> Rational:
    """A rational upper bound on the square root of a number that is not negative."""
    with gmpy2.context(precision=LOG_BITS, round=gmpy2.RoundUp):
        return mpq(gmpy2.sqrt(gmpy2.mpfr(number)))


def log_below(number: Rational) -> Rational:
    return -log_above(1 / mpq(number))


def inverse(matrix: np.ndarray) -> np.ndarray:
    """The inverse of a positive definite rational matrix."""
    size = len(matrix)
    table = np.hstack([matrix, np.eye(size, dtype=object)])
    for pivot in range(size):
        row = table[pivot] / table[pivot, pivot]
        table = table - np.outer(table[:, pivot], row)
        table[pivot] = row
    return table[:, size:]


def determinant(matrix: np.ndarray) -> Rational:
    """By elimination on the first row whose first entry is not 0."""
    if not matrix.size:
        return mpq(1)
    row = next((i for i, entry in enumerate(matrix[:, 0]) if entry), None)
    if row is None:
        return mpq(0)
    rest = np.delete(matrix - np.outer(matrix[:, 0], matrix[row] / mpq(matrix[row, 0])), row, 0)
    return (-1) ** row * matrix[row, 0] * determinant(rest[:, 1:])


def is_semidefinite(matrix: np.ndarray) -> bool:
    """Whether a symmetric rational matrix is positive semidefinite, by Schur complements."""
    while matrix.size:
        corner, edge, matrix = matrix[0, 0], matrix[0, 1:], matrix[1:, 1:]
        if corner < 0 or (corner == 0 and edge.any()):
            return False
        if corner:
            matrix = matrix - np.outer(edge, edge) / corner
    return True
