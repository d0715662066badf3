"""The state of a small dual simplex, and its pivot. No bound depends on this file.

The columns are the noise terms, each in [-1, 1]. The tableau has a line for each basic column. It has a slot for each
other column, and for the slack of each row that binds; rows that do not bind are not stored.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.search.graph import FREE, Graph
from oom_milp.search.jit import kernel, loose_kernel
from oom_milp.search.rows import BALL, CUT, ENVELOPE, TYPES, Rows, new_rows, vector_length

MOST_LINES = 250
ROW = -1  # in place of a column, for a slot that holds a row
# Most slots cost nothing, and would take turns for ever. So each costs at least this share of the target's width.
LEAST_COST = 1e-7
RELUCTANCE = 20  # rows and free quantities disturb more than a product's noise does, so they move last


class Tableau(NamedTuple):
    lines: np.ndarray  # [line, slot]: how each basic column moves with each slot
    basic: np.ndarray  # [line]: its column
    held: np.ndarray  # [slot]: its column, or ROW
    cost: np.ndarray  # [slot]
    rows: Rows  # [slot]
    row_scale: np.ndarray  # [slot]
    row_range: np.ndarray  # [slot]: how far the row is from its opposite side, if it has one
    point: np.ndarray  # [column]
    entering: np.ndarray  # [slot]: how the violation in hand moves with each slot
    move: np.ndarray  # [slot]
    order: np.ndarray  # the ratio test's slots
    ratio: np.ndarray  # [slot]
    relief: np.ndarray  # [slot]


def new_tableau(graph: Graph) -> Tableau:
    slots, lines = len(graph.owner), min(len(graph.owner) + 1, MOST_LINES)
    basic, held, order = np.zeros(lines, int), np.zeros(slots, int), np.zeros(slots, int)
    cost, scale, span, point, entering, move, ratio, relief = np.zeros((8, slots))
    rows = new_rows(graph, slots)
    return Tableau(
        np.zeros((lines, slots)), basic, held, cost, rows, scale, span, point, entering, move, order, ratio, relief
    )


@loose_kernel
def add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@loose_kernel
def inner(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def jitter(slot: int) -> float:
    """A number in [1, 2) that differs from slot to slot, to break ties."""
    return 1 + (slot * 40503 & 65535) / 65536


@kernel
def ratio_test(graph: Graph, lp: Tableau, violation: float, width: float) -> tuple[int, int, float]:
    """Relieve the violation with the cheapest slots, which a weighted median finds.

    The first `flips` slots in `order` are to move to their other end. Returns flips, the slot that takes up the rest
    (or -1 if none can), and that rest.
    """
    count = 0
    for slot in range(len(lp.held)):
        slope, column = lp.entering[slot], lp.held[slot]
        if abs(slope) > 1e-10:
            relief = -slope * lp.row_range[slot] if column == ROW else abs(slope) + slope * lp.point[column]
            if relief > 0:
                reluctant = column == ROW or graph.kind[graph.owner[column]] == FREE
                least = LEAST_COST * width * jitter(slot) * (RELUCTANCE if reluctant else 1)
                if lp.cost[slot] * np.sign(slope) < least / 10:
                    lp.cost[slot] = least * np.sign(slope)
                lp.order[count], lp.ratio[slot], lp.relief[slot] = slot, lp.cost[slot] / slope, relief
                count += 1
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        chosen, lp.order[middle] = lp.order[middle], lp.order[high - 1]
        split, cheaper = low, 0.0
        for i in range(low, high - 1):
            slot = lp.order[i]
            if lp.ratio[slot] < lp.ratio[chosen]:
                lp.order[i], lp.order[split] = lp.order[split], slot
                split, cheaper = split + 1, cheaper + lp.relief[slot]
        lp.order[high - 1], lp.order[split] = lp.order[split], chosen
        if cheaper >= violation:
            high = split
        elif cheaper + lp.relief[chosen] >= violation or split + 1 == high < count:
            return split, chosen, violation - cheaper
        else:
            low, violation = split + 1, violation - cheaper - lp.relief[chosen]
    return count, -1, violation


@kernel
def flip(graph: Graph, lp: Tableau, flips: int, lines: int) -> None:
    """Start `move` with the flips. A row that flips gives its slot to its opposite side."""
    lp.move[:] = 0.0
    for slot in lp.order[:flips]:
        column = lp.held[slot]
        if column != ROW:
            end = -np.sign(lp.entering[slot])
            lp.move[slot], lp.point[column] = end - lp.point[column], end
            continue
        if lp.rows.code[slot] % TYPES < ENVELOPE:
            lp.rows.code[slot] ^= 1
        for i in range(vector_length(graph, lp.rows.code[slot])):
            lp.rows.vector[slot, i] *= -1
        lp.move[slot], lp.cost[slot], lp.entering[slot] = -lp.row_range[slot], -lp.cost[slot], -lp.entering[slot]
        for line in range(lines):
            lp.lines[line, slot] *= -1


@kernel
def pivot(lp: Tableau, slot: int, leaving: int, lines: int) -> int:
    """Make `move`, and give `slot` to the basic column on line `leaving`, or (for -1) to a new row's slack.

    Returns the new number of lines.
    """
    column, steepness = lp.held[slot], lp.entering[slot]
    end = np.sign(lp.point[lp.basic[leaving]]) if leaving >= 0 else -1.0
    for line in range(lines):
        lp.point[lp.basic[line]] += inner(lp.lines[line], lp.move)
        factor = lp.lines[line, slot] / steepness
        if factor != 0:
            add_multiple(lp.lines[line], -factor, lp.entering)
            lp.lines[line, slot] = factor * end
    price = lp.cost[slot] / steepness
    add_multiple(lp.cost, -price, lp.entering)
    lp.cost[slot] = price * end
    if leaving >= 0:
        lp.held[slot], lp.rows.code[slot], lines = lp.basic[leaving], -1, lines - 1
        lp.point[lp.held[slot]], lp.basic[leaving] = end, lp.basic[lines]
        for i in range(len(lp.held)):
            lp.lines[leaving, i] = lp.lines[lines, i]
    if column == ROW:
        return lines
    lp.basic[lines], lp.lines[lines] = column, 0.0
    lp.point[column] += lp.move[slot]
    add_multiple(lp.lines[lines], -1 / steepness, lp.entering)
    lp.lines[lines, slot] = end / steepness
    return lines + 1


@kernel
def hold_row(
    graph: Graph, box: np.ndarray, lp: Tableau, slot: int, code: int, vector: np.ndarray, scale: float
) -> None:
    index, span = code // TYPES, np.inf
    if code % TYPES < ENVELOPE:
        span = box[1, index] - box[0, index]
    elif code % TYPES == CUT and graph.shape[index] == BALL:
        span = 2 * graph.level[index]
    lp.held[slot], lp.rows.code[slot], lp.row_scale[slot], lp.row_range[slot] = ROW, code, scale, span * scale + 1e-300
    for i in range(vector_length(graph, code)):
        lp.rows.vector[slot, i] = vector[i]
