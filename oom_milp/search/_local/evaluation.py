"""The values and gradients of some quantities, and of every convex set's slack, at a point."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.search._jit import entry_point
from oom_milp.search._relaxation.affine import AffineForms, linearize, new_forms, reverse_sweep
from oom_milp.search._relaxation.cuts import best_cut
from oom_milp.search._relaxation.graph import POSITIVE_PART, Graph
from oom_milp.search._relaxation.intervals import propagate
from oom_milp.search._relaxation.rows import CUT, TYPES, new_rows, subtract_row


class Evaluation(NamedTuple):
    """What to evaluate, the answers, and room to work."""

    free: np.ndarray  # the quantities that a point gives
    watched: np.ndarray
    results: np.ndarray  # [watched + set]
    jacobian: np.ndarray  # [watched + set, free]
    rounding: (
        np.ndarray
    )  # [1]: what a proved bound on the first watched quantity, near the point, would add for rounding
    values: np.ndarray  # [quantity]
    box: np.ndarray
    forms: AffineForms
    weights: np.ndarray
    vector: np.ndarray
    scratch: np.ndarray


def new_evaluation(graph: Graph, free: np.ndarray, watched: np.ndarray) -> Evaluation:
    count, rows, vector = len(graph.kind), len(watched) + len(graph.shape), new_rows(graph, 1).vector[0]
    return Evaluation(
        free=free,
        watched=watched,
        results=np.zeros(rows),
        jacobian=np.zeros((rows, len(free))),
        rounding=np.zeros(1),
        values=np.zeros(count),
        box=np.zeros((2, count)),
        forms=new_forms(graph),
        weights=np.zeros(count),
        vector=vector,
        scratch=np.zeros(2 * len(vector) + 2 * len(graph.member)),
    )


@entry_point
def evaluate(graph: Graph, at: Evaluation, point: np.ndarray) -> None:
    """On a box that is one point the affine forms are tangents, so a reverse sweep gives a gradient."""
    box = at.box
    box[0], box[1] = -np.inf, np.inf
    box[:, 0] = 1.0
    for i in range(len(point)):
        box[:, at.free[i]] = point[i]
    propagate(graph, box)
    linearize(graph, box, at.forms)
    for q in range(len(at.values)):
        at.values[q] = (box[0, q] + box[1, q]) / 2
        if graph.kind[q] == POSITIVE_PART:  # its form's slope is 0 up to SLOPE_EDGE, which can be all of its range
            at.forms.slope[graph.start[q]] = 1.0 if at.values[q] > 0 else 0.0
    for row in range(len(at.results)):
        at.weights[:] = 0.0
        index = row - len(at.watched)
        if index < 0:
            at.results[row], at.weights[at.watched[row]] = at.values[at.watched[row]], 1.0
        else:
            at.results[row] = -best_cut(graph, index, at.values, at.vector, at.scratch)[0]
            subtract_row(graph, box, TYPES * index + CUT, at.vector, 1.0, at.weights)
        reverse_sweep(graph, at.forms, at.weights)
        for i in range(len(point)):
            at.jacobian[row, i] = at.weights[at.free[i]]
        if row == 0:
            size = 0.0
            for q in range(len(at.weights)):
                size += abs(at.weights[q]) * at.forms.term_size[q]
            at.rounding[0] = graph.rounding * size
