"""Coordinates for vectors over one step's observations.

A vector is mass * centre + the sum of coordinate_j * axis_j. The centre sums to 1, and the axes sum to 0 and are
orthogonal. Every such basis is inverted exactly, and gives the same optimum. One that follows the data makes a factor
of most products narrow, which is what makes their envelopes tight.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from oom_milp.program.writer import Expr, dot
from oom_milp.rational import RATIO, root_above
from oom_milp.sets import Problem

BasisChoice = tuple[tuple[str, ...], ...]  # the centre, and then the axes, with entries such as "-3/256"


class Basis(NamedTuple):
    vectors: np.ndarray  # [o, j]: the centre, and then the axes
    inverse: np.ndarray  # [j, o]
    norms: np.ndarray  # [j]: at least the norm of each vector
    limits: np.ndarray  # [j]: the largest size of that coordinate, for a vector that is >= 0 and sums to at most 1

    @classmethod
    def of(cls, choice: BasisChoice) -> Basis:
        centre, *axes = vectors = _rationals(choice)
        inverse = np.array([np.ones(len(centre), object), *((axis - axis @ centre) / (axis @ axis) for axis in axes)])
        return cls(vectors.T, inverse, np.frompyfunc(root_above, 1, 1)((vectors**2).sum(1)), abs(inverse).max(1))

    def dual_norms(self) -> np.ndarray:
        """[j]: at least the largest size of that coordinate, for a vector of length 1."""
        return np.frompyfunc(root_above, 1, 1)((self.inverse**2).sum(1))

    def coordinates(self, law: np.ndarray) -> list[Expr]:
        """Of a distribution, along the axes, in terms of its free entries."""
        return [row[-1] + dot([entry - row[-1] for entry in row[:-1]], law[:-1]) for row in self.inverse[1:]]

    def vector(self, coordinates: Sequence[Expr] | np.ndarray) -> list[Expr]:
        return [dot(row, coordinates) for row in self.vectors]

    def weights(self, payoff: Sequence[Expr]) -> list[Expr]:
        """What each coordinate adds to the sum of payoff[o] * vector[o]."""
        return [dot(payoff, column) for column in self.vectors.T]


def _rationals(choice: BasisChoice) -> np.ndarray:
    return np.array([[mpq(entry) for entry in vector] for vector in choice], object)


def are_bases(choices: Sequence[BasisChoice], problem: Problem) -> bool:
    """Whether there is a basis for each step, or in a stationary class one for all."""
    _, _, O, H = problem.sizes
    return len(choices) == (1 if problem.models.stationary else H) and all(_is_basis(each, O) for each in choices)


def _is_basis(choice: BasisChoice, size: int) -> bool:
    if [len(vector) for vector in choice] != [size] * size or not all(map(RATIO.fullmatch, sum(choice, ()))):
        return False
    vectors = _rationals(choice)
    orthogonal = ((vectors[1:] @ vectors[1:].T != 0) == np.eye(size - 1, dtype=bool)).all()
    return bool(orthogonal and (vectors.sum(1) == np.eye(size, dtype=int)[0]).all())


def bases_of(choices: Sequence[BasisChoice], horizon: int) -> list[Basis]:
    """One for each step."""
    return [Basis.of(choice) for choice in choices] * (horizon // len(choices))


def basis_numbers(bases: Sequence[Basis]) -> dict[str, np.ndarray]:
    return {name: np.array(parts) for name, parts in zip(Basis._fields, zip(*bases, strict=True), strict=True)}


def bases_in(data: dict[str, Expr]) -> list[Basis]:
    """Those of `basis_numbers`, as the model's mutable parameters."""
    return [Basis(*parts) for parts in zip(*(data[name] for name in Basis._fields), strict=True)]


def fitted_bases(samples: Sequence[np.ndarray], stationary: bool, grid: int, steps: int) -> tuple[BasisChoice, ...]:
    """From each step's count vectors [vector, o]: their mean, and the directions in which they vary, widest first.

    The directions come from `steps` steps of the power method, and entries are multiples of about 1 / `grid`.
    """
    return tuple(_fitted(counts, grid, steps) for counts in ([np.vstack(samples)] if stationary else samples))


def _fitted(counts: np.ndarray, grid: int, steps: int) -> BasisChoice:
    def rounded(vector: np.ndarray) -> np.ndarray:  # with the same sum, if that is whole
        return np.diff([0, *(mpq(round(total * grid), grid) for total in vector.cumsum())])

    counts, O = counts.astype(object), counts.shape[1]
    totals = counts.sum(0) + 1
    centre, unit = rounded(totals * mpq(1, totals.sum())), np.eye(O, dtype=object)
    centred = counts - np.outer(counts.sum(1), centre)
    spread, rest, axes = centred.T @ centred + unit, unit - mpq(1, O), list[np.ndarray]()
    for number in range(O - 1):
        axis = rest[(rest @ spread @ rest).diagonal().argmax()]
        for _ in range(steps if number < O - 2 else 0):  # for the last axis only one direction is left
            axis = rest @ (spread @ axis)
            axis = rest @ rounded(axis / abs(axis).max())
        axes.append(axis / axis[abs(axis).argmax()])
        rest = rest - np.outer(axis, axis) / (axis @ axis)
    return tuple(tuple(map(str, vector)) for vector in (centre, *axes))
