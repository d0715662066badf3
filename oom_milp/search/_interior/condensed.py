"""A box's relaxation in a few variables. No bound depends on this file.

A large program has thousands of noise symbols, but on a narrow box nearly all are tiny. So only the free quantities and
a few products keep their symbols, as the *variables* x in [-1, 1]. All others are lumped into each quantity's *blur*.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.search._interior.ellipsoids import Ellipsoids
from oom_milp.search._jit import entry_point
from oom_milp.search._relaxation.affine import AffineForms, reverse_sweep
from oom_milp.search._relaxation.graph import PRODUCT, SUM, Graph

LEAST_BLUR = 1e-9  # in a quantity's unit; less is only rounding


class Condensed(NamedTuple):
    """Each quantity is within `blur` of centre + slopes @ x."""

    slopes: np.ndarray  # [quantity, variable]
    centre: np.ndarray
    blur: np.ndarray
    by_interval: np.ndarray  # [quantity]: whether its interval stands in for its form, because it is the narrower
    objective: int


def worst_products(graph: Graph, forms: AffineForms, balls: Ellipsoids, most: int) -> np.ndarray:
    """Those whose errors blur the balls most, if that is by more than a radius in all."""
    in_balls = np.zeros(len(graph.kind))
    np.add.at(in_balls, balls.members, balls.scales / balls.radii[:, None])
    spread_back(graph, forms, in_balls)
    errors = in_balls * forms.radius * (graph.kind == PRODUCT)
    worst = np.argsort(-errors, kind="stable")[:most]
    return worst[errors[worst] > 1]


def worst_factors(graph: Graph, forms: AffineForms, most: int) -> np.ndarray:
    """The operands whose products and positive parts blur the objective most."""
    errors = _objective_errors(graph, forms) * (graph.kind > SUM)
    scores = np.bincount(graph.operand, np.repeat(errors, np.diff(graph.start)), len(errors))
    worst = np.argsort(-scores, kind="stable")[:most]
    return worst[scores[worst] > 0]


def _objective_errors(graph: Graph, forms: AffineForms) -> np.ndarray:
    """[quantity]: how far its noise symbol moves the objective."""
    weights = np.eye(1, len(graph.kind), graph.objective)[0]
    substitute_back(graph, forms, weights)
    return abs(weights) * forms.radius


def condense(
    graph: Graph, box: np.ndarray, forms: AffineForms, variables: np.ndarray, replaceable: np.ndarray
) -> Condensed:
    """Only the quantities that are `replaceable` may be known by their intervals alone."""
    count = len(graph.kind)
    column = np.full(count, -1)
    column[variables] = np.arange(len(variables))
    slopes = np.zeros((count, len(variables)))
    model = Condensed(slopes, np.ones(count), np.zeros(count), replaceable & (column < 0), graph.objective)
    substitute(graph, box, forms, column, model)
    if not replaceable.any():  # most of the objective's blur cancels, as u does in u + max(v - u, 0)
        model.blur[graph.objective] = _objective_errors(graph, forms)[column < 0].sum()
    return model


@entry_point
def substitute_back(graph: Graph, forms: AffineForms, weights: np.ndarray) -> None:
    """A reverse sweep that Python can call."""
    reverse_sweep(graph, forms, weights)


@entry_point
def spread_back(graph: Graph, forms: AffineForms, weights: np.ndarray) -> None:
    """A reverse sweep in which nothing cancels."""
    for q in range(len(weights) - 1, 0, -1):
        for t in range(graph.start[q], graph.start[q + 1]):
            weights[graph.operand[t]] += weights[q] * abs(forms.slope[t])


@entry_point
def substitute(graph: Graph, box: np.ndarray, forms: AffineForms, column: np.ndarray, model: Condensed) -> None:
    slopes = model.slopes
    for q in range(1, len(column)):
        centre, blur = forms.offset[q], forms.radius[q]
        if column[q] >= 0:
            slopes[q, column[q]], blur = blur, 0.0
        for t in range(graph.start[q], graph.start[q + 1]):
            x, slope = graph.operand[t], forms.slope[t]
            centre, blur = centre + slope * model.centre[x], blur + abs(slope) * model.blur[x]
        radius = (box[1, q] - box[0, q]) / 2
        model.by_interval[q] &= blur > radius + LEAST_BLUR * graph.unit[q]
        if model.by_interval[q]:
            model.centre[q], model.blur[q] = box[0, q] + radius, radius
            continue
        model.centre[q], model.blur[q] = centre, blur
        for t in range(graph.start[q], graph.start[q + 1]):
            x, slope = graph.operand[t], forms.slope[t]
            for j in range(slopes.shape[1]):
                slopes[q, j] += slope * slopes[x, j]
