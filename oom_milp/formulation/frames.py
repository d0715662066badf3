"""Coordinates that the data pin, for vectors over one step's observations.

A vector is mass * anchor + the sum of tilt_j * axis_j. The anchor is about the average law of the observation. The axes
sum to 0, are orthogonal, and follow the directions in which the data vary, widest first. Any such frame gives the same
optimum. This one makes a factor of most products narrow, which is what makes their envelopes tight.
Only integer and rational arithmetic is used, so every machine builds the same program and can check the same proof.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from oom_milp.program.writer import Expr, dot
from oom_milp.rational import root_above

GRID = 256
POWER_STEPS = 8


class Frame(NamedTuple):
    basis: np.ndarray  # [o, j]: the anchor, and then the axes
    dual: np.ndarray  # [j, o]: its inverse
    length: np.ndarray  # [j]: at least the norm of a basis vector
    extent: np.ndarray  # [j]: the largest magnitude of a distribution's coordinate

    def tilts(self, law: np.ndarray) -> list[Expr]:
        """Of a distribution, in its free entries."""
        return [row[-1] + dot([entry - row[-1] for entry in row[:-1]], law[:-1]) for row in self.dual[1:]]

    def vector(self, coordinates: Sequence[Expr] | np.ndarray) -> list[Expr]:
        return [dot(row, coordinates) for row in self.basis]


def frame_data(samples: Sequence[np.ndarray], stationary: bool) -> dict[str, np.ndarray]:
    """A frame for each step, from that step's count vectors [vector, o]. A stationary class has one for all steps."""
    frames = [_frame(np.vstack(samples))] * len(samples) if stationary else [_frame(counts) for counts in samples]
    basis, dual = (np.array(parts) for parts in zip(*frames, strict=True))
    length = np.frompyfunc(root_above, 1, 1)((basis * basis).sum(1))
    return {"basis": basis, "dual": dual, "length": length, "extent": abs(dual).max(2)}


def frames_of(data: dict[str, Expr]) -> list[Frame]:
    return [Frame(*parts) for parts in zip(*(data[name] for name in Frame._fields), strict=True)]


def _rounded(vector: np.ndarray) -> np.ndarray:
    """On the grid, with the same sum if that is whole."""
    return np.diff([0, *(mpq(round(total * GRID), GRID) for total in vector.cumsum())])


def _frame(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts, O = counts.astype(object), counts.shape[1]
    totals = counts.sum(0) + 1
    anchor, unit = _rounded(totals * mpq(1, totals.sum())), np.eye(O, dtype=object)
    centred = counts - np.outer(counts.sum(1), anchor)
    spread, rest, axes = centred.T @ centred + unit, unit - mpq(1, O), list[np.ndarray]()
    for _ in range(O - 1):
        axis = rest[(rest @ spread @ rest).diagonal().argmax()]
        for _ in range(POWER_STEPS * (len(axes) < O - 2)):
            axis = rest @ (spread @ axis)
            axis = rest @ _rounded(axis / abs(axis).max())
        axes.append(axis / axis[abs(axis).argmax()])
        rest = rest - np.outer(axis, axis) / (axis @ axis)
    dual = [np.ones(O, object), *((axis - axis @ anchor) / (axis @ axis) for axis in axes)]
    return np.array([anchor, *axes]).T, np.array(dual)
