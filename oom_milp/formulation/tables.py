"""Block `tables`: a parametric class, with one variable for each unknown. Known entries stay numbers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyomo.environ as pyo

from oom_milp.program.exact import constant
from oom_milp.program.writer import Expr, Writer, dot, table
from oom_milp.sets import ParametricClass

EMISSION_PRIORITY = 4  # for splitting: the emission enters every operator, and holds the set's nonconvexity
TALL_FACTOR = 10  # with S < O the data pin no operator until the emission is known


class Tables(NamedTuple):
    initial: np.ndarray  # [s]
    transition: np.ndarray  # [h, a, s, s']
    emission: np.ndarray  # [h, previous a, s, o]
    parameters: list[Expr]


def last_emission_is_identity(models: ParametricClass) -> bool:
    """Whether the last state may be taken to be the last observation.

    If every step has its own unknown tables, the last transition can absorb the last emission. No probability and no
    operator changes, and the identity meets any alpha. (At H = 1 the initial law absorbs it.)
    """
    S, _, O, _ = models.sizes
    return models.all_unknown and not models.stationary and S == O


def write_tables(model: pyo.ConcreteModel, models: ParametricClass, observed: bool = False) -> Tables:
    """`observed` says that alpha is 1. Then each row of an emission has norm 1, so its entries are 0 or 1."""
    writer = Writer(model, "tables", "The unknown entries of the initial law, the transitions and the emissions")
    fixed = {j: low for j, (_, low, high) in enumerate(models.parameters) if low == high}
    if last_emission_is_identity(models):
        for (s, o), entry in np.ndenumerate(models.emission[-1, 0, :, :-1]):
            fixed |= dict.fromkeys(entry.slopes, int(s == o))
    shown = set(models.emission.flat)
    emitting = {j for entry in shown for j in entry.slopes}
    whole = {j for entry in shown for j in entry.slopes if observed and entry.slopes == {j: 1} and not entry.constant}
    S, _, O, _ = models.sizes
    leading = EMISSION_PRIORITY * (TALL_FACTOR if S < O else 1)
    parameters = []
    for j, (name, low, high) in enumerate(models.parameters):
        if j in fixed:
            parameters.append(constant(fixed[j]))
        elif j in whole and (low, high) == (0, 1):
            parameters.append(writer.binary("unknown", (name,)))
        else:
            priority = leading if j in emitting else 1
            parameters.append(writer.variable("unknown", (name,), constant(low), constant(high), priority=priority))
    written = {}
    for number, entry in enumerate(models.entries):
        affine = constant(entry.constant) + dot(
            map(constant, entry.slopes.values()), [parameters[j] for j in entry.slopes]
        )
        written[entry] = writer.define("entry", (number,), affine, 0, 1)
        low, high = entry.span(models.parameters)
        if low < entry.low or high > entry.high:
            writer.require("interval", (number,), constant(entry.low), written[entry], constant(entry.high))
    initial, transition, emission = (
        table(entries.shape, lambda *index, entries=entries: written[entries[index]])
        for entries in (models.initial, models.transition, models.emission)
    )
    if models.all_unknown:
        # Relabelling the states at a step changes nothing, so they may be sorted by the chance of observation 0.
        for h in range(1 if models.stationary else models.sizes.horizon):
            for s in range(1, models.sizes.states):
                writer.require("order", (h, s), 0, emission[h, 0, s - 1, 0] - emission[h, 0, s, 0], None)
    return Tables(initial, transition, emission, parameters)
