"""Branching scores: whose widths hold the bound up, and so what to tighten and what to branch on.

A product or positive part scores its error at the relaxation's optimum, times its weight in the proof of the bound.
That can explain little of the gap, since an active upper end hides all that lies under it. So it also scores by the
objective's sensitivity to it. Scores then pass down to the operands. No bound depends on this file.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.program.program import Program
from oom_milp.search._jit import kernel
from oom_milp.search._relaxation.affine import (
    SLOPE_EDGE,
    AffineForms,
    reverse_sweep,
)
from oom_milp.search._relaxation.graph import BINARY, POSITIVE_PART, PRODUCT, SUM, Graph
from oom_milp.search._relaxation.intervals import root_box
from oom_milp.search._relaxation.rows import CUT, ENVELOPE, TYPES, Rows

NO_BRANCH = -2
NARROWEST = 1e-10  # in a quantity's unit; no narrower interval is tightened or branched on
RADIUS_SHARE = 0.05  # of a noise symbol's radius, added to the error
LEAST_SENSITIVITY = 0.02  # for products that reach the objective only through constraints
SIGN_PRIORITY, DERIVED_PRIORITY = 2.0, 0.4  # of a positive part's sign and a derived quantity; a free one has 1
DETACHED_PRIORITY = 1.0


class Scores(NamedTuple):
    dual: np.ndarray  # [quantity]: error times weight in the proof, for each product and positive part
    sensitivity: np.ndarray  # error times the objective's sensitivity, scaled to sum to 1
    as_operand: np.ndarray  # the scores of the products and positive parts of which it is an operand
    total: np.ndarray  # that, and what is passed down to it
    priority: np.ndarray  # of branching on a free quantity, for each unit of its width
    flat_priority: np.ndarray  # and whatever its width: for a detached one, whose first interval says nothing
    factors: np.ndarray  # of every branching score; see pseudocosts.py
    other_priority: float  # of branching on anything else
    has_implicit: bool  # until implicit quantities are pinned down, deciding signs does nothing


def new_scores(program: Program, graph: Graph, other_priority: float) -> Scores:
    low, high = root_box(program)
    priority = np.where(graph.kind <= BINARY, 1 / (high - low + NARROWEST * graph.unit), 0)
    for q, factor in program.priorities:
        priority[q] *= factor
    dual, sensitivity, as_operand, total, flat = np.zeros((5, len(graph.kind)))
    flat[[each.quantity for each in program.detached]] = DETACHED_PRIORITY
    factors = np.ones(len(graph.kind))
    return Scores(dual, sensitivity, as_operand, total, priority, flat, factors, other_priority, bool(program.implicit))


@kernel
def score_errors(
    graph: Graph, forms: AffineForms, scores: Scores, values: np.ndarray, weights: np.ndarray, rows: Rows
) -> tuple[float, float]:
    """From the optimum `values`, and the `weights` that `proved_bound` left. Returns the sums of both scores."""
    dual, sensitivity = scores.dual, scores.sensitivity
    for q in range(len(dual)):
        dual[q], sensitivity[q] = abs(weights[q]), 0.0
    for r in range(len(rows.code)):  # a McCormick plane takes over its product's weight
        if rows.code[r] >= 0 and ENVELOPE <= rows.code[r] % TYPES < CUT:
            dual[rows.code[r] // TYPES] += max(rows.multiplier[r], 0)
    sensitivity[graph.objective] = 1.0
    reverse_sweep(graph, forms, sensitivity)
    dual_sum, sensitivity_sum = 0.0, 1e-300
    for q in range(len(dual)):
        error = 0.0
        if graph.kind[q] > SUM:
            left = values[graph.operand[graph.start[q]]]
            true = left * values[graph.operand[graph.start[q] + 1]] if graph.kind[q] == PRODUCT else max(left, 0.0)
            error = abs(values[q] - true) + RADIUS_SHARE * forms.radius[q]
        dual[q] = dual[q] * error if np.isfinite(dual[q]) else 0.0  # multipliers that overflowed say nothing
        least = LEAST_SENSITIVITY * graph.unit[graph.objective] / max(graph.unit[q], 1.0)
        sensitivity[q] = (abs(sensitivity[q]) + least) * error
        dual_sum += dual[q]
        sensitivity_sum += sensitivity[q]
    for q in range(len(sensitivity)):
        sensitivity[q] /= sensitivity_sum
    return dual_sum, sensitivity_sum


@kernel
def pass_scores_down(
    graph: Graph, box: np.ndarray, forms: AffineForms, scores: Scores, sensitivity_weight: float, derived: bool
) -> None:
    """Hand the scores to the operands, and on down in proportion to the widths.

    With `derived`, a quantity that is narrower than its operands imply keeps a part: branching on those does little.
    """
    scores.as_operand[:], scores.total[:] = 0.0, 0.0
    for q in range(len(graph.kind) - 1, 0, -1):
        scores.total[q] += scores.as_operand[q]
        if graph.kind[q] <= BINARY:
            continue
        operands_width = forms.implied_width[q] - 2 * forms.radius[q] + 1e-300
        passed = scores.total[q]
        if derived:
            passed *= min(1.0, (box[1, q] - box[0, q]) / max(operands_width, 1e-300))
            scores.total[q] -= passed
        for t in range(graph.start[q], graph.start[q + 1]):
            x = graph.operand[t]
            scores.as_operand[x] += scores.dual[q] + sensitivity_weight * scores.sensitivity[q]
            if operands_width > NARROWEST * graph.unit[q]:
                scores.total[x] += passed * abs(forms.slope[t]) * (box[1, x] - box[0, x]) / operands_width


@kernel
def choose_branch(
    graph: Graph, box: np.ndarray, scores: Scores, values: np.ndarray, derived: bool
) -> tuple[int, float]:
    """A quantity (or NO_BRANCH) and a point. Sums and products are candidates only with `derived`."""
    best, where, most = NO_BRANCH, 0.0, 0.0
    for q in range(1, len(graph.kind)):
        candidate, at, width, score = q, (box[0, q] + box[1, q]) / 2, box[1, q] - box[0, q], 0.0
        if graph.kind[q] == POSITIVE_PART:  # cutting its operand at 0 is branching on its binary
            candidate, at = int(np.int64(graph.operand[graph.start[q]])), 0.0
            undecided = box[0, candidate] < -SLOPE_EDGE and box[1, candidate] > SLOPE_EDGE
            if undecided and (derived or not scores.has_implicit):
                score = scores.as_operand[candidate] * SIGN_PRIORITY * scores.other_priority
        elif graph.kind[q] <= BINARY:
            fractional = max(min(values[q], 1 - values[q]), 0.0) if graph.kind[q] == BINARY else 0.0
            # The score is never 0, so that a box can be cut also where only a convex set is violated.
            score = scores.total[q] + (fractional + 1e-15) * graph.unit[graph.objective]
            score *= scores.priority[q] * width + scores.flat_priority[q]
        elif derived:
            score = scores.total[q] * DERIVED_PRIORITY * scores.other_priority
        score *= scores.factors[candidate]
        if score > most and width > NARROWEST * graph.unit[q]:
            best, where, most = candidate, at, score
    return best, where
