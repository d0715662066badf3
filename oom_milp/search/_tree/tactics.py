"""How much to spend on a box before branching. No bound depends on this file.

Halving all d unknowns quarters the relaxation's errors, and makes 2^d boxes. That is dear unless d is small, so a box
usually gets many linear programs. With few unknowns and a large program it gets a few pivots, and is halved. With many
balls in a large program, batches take the place of all linear programs but the objective's.
"""

from __future__ import annotations

from typing import NamedTuple

from oom_milp.program.program import Program, Shape
from oom_milp.search._relaxation.graph import BINARY, Graph

UNLIMITED = 2**62
FEW_SYMBOLS = 120  # with fewer, a box is cheap whatever is done to it
MANY_SYMBOLS, FEW_VARIABLES = 1000, 50  # a pivot's time grows with the first, and a batch's with the second
SYMBOLS_PER_BOX = 10  # halving pays if the program has this many noise symbols for each box that it makes
# A cut's violation is measured against the set's depth from its centre. A likelihood's centre is the frequencies, which
# no model fits, so its members fill a far thinner layer; and all the more so with few unknowns.
TOLERANCE, LOG_SUM_TOLERANCE, FEW_TOLERANCE = 0.02, 0.003, 1e-4
FEW = 7  # with fewer unknowns than this, branching on anything else loses priority
IMPLICIT_PRIORITY = 0.05  # so it does beside implicit quantities, which narrow only as the unknowns do


class Tactics(NamedTuple):
    most_lps: int  # in one pass
    most_pivots: int  # in one LP, until the gap is tiny
    least_gain: float  # the share of a width that a step by affine arithmetic must remove
    tolerance: float  # of the simplex, when it tightens an operand
    other_priority: float  # of branching on anything but an unknown


def count_unknowns(program: Program, graph: Graph) -> int:
    """The free quantities and binaries, but for the constant 1, those that equations fix, auxiliaries and cases."""
    auxiliary = sum(not priority for _, priority in program.priorities)
    others = 1 + len(program.implicit) + len(program.detached) + auxiliary + len(program.cases)
    return int((graph.kind <= BINARY).sum()) - others


def has_few_unknowns(program: Program, graph: Graph) -> bool:
    """For the program's size. Implicit quantities are pinned down by linear programs alone."""
    enough = max(SYMBOLS_PER_BOX * 2 ** count_unknowns(program, graph), FEW_SYMBOLS)
    return len(graph.symbol_quantity) >= enough and not program.implicit


def is_large(program: Program, graph: Graph) -> bool:
    """Whether its root box needs tightening before the objective's linear program can say anything."""
    return bool(program.detached) or len(graph.symbol_quantity) >= FEW_SYMBOLS


def suits_batches(program: Program, graph: Graph) -> bool:
    """Whether the interior-point method tightens every box sooner than the simplex would."""
    has_balls = Shape.BALL in graph.shape and Shape.LOG_SUM not in graph.shape  # it knows logarithms only roughly
    few_variables = (graph.kind <= BINARY).sum() <= FEW_VARIABLES
    is_huge = len(graph.symbol_quantity) >= MANY_SYMBOLS
    return bool(has_balls and few_variables and is_huge and not has_few_unknowns(program, graph))


def tactics_for(program: Program, graph: Graph) -> Tactics:
    unknowns = count_unknowns(program, graph)
    if has_few_unknowns(program, graph):
        return Tactics(2 * unknowns + 2, 20 + 10 * unknowns, 0.1, FEW_TOLERANCE, 0.0)
    tolerance = LOG_SUM_TOLERANCE if (graph.shape == Shape.LOG_SUM).any() else TOLERANCE
    most_lps = min(unknowns * (unknowns + 1), 50 + 2 * unknowns) + 2 * len(program.implicit)
    other_priority = min(1.0, unknowns / FEW) ** 3
    if program.implicit and not program.detached:
        other_priority *= IMPLICIT_PRIORITY
    return Tactics(most_lps, UNLIMITED, 0.05, tolerance, other_priority)
