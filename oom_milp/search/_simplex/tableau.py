"""The dual simplex's condensed tableau, its ratio test and its pivot.

The *variables* are the noise symbols, each in [-1, 1], and the slacks of the constraints that bind. The tableau has a
row for each basic symbol, and a column for each nonbasic variable. A constraint that does not bind is not stored, so
there are always as many columns as symbols, and at first there are no tableau rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.search._jit import kernel, loose_kernel
from oom_milp.search._relaxation.graph import FREE, Graph
from oom_milp.search._relaxation.rows import BALL, CUT, ENVELOPE, TYPES, Rows, new_rows, vector_length

MOST_BASIC = 250
SLACK = -1  # in place of a symbol, for a column that holds a constraint's slack
LEAST_PIVOT = 1e-10  # in a row of unit size
# Most reduced costs are 0, and the method would cycle. So each is at least this share of the target's width.
LEAST_COST = 1e-7
RELUCTANCE = 20  # slacks and free quantities disturb more than a product's symbol does, so their least cost is higher


class Tableau(NamedTuple):
    entries: np.ndarray  # [tableau row, column]: how each basic symbol moves with each nonbasic variable
    basic: np.ndarray  # [tableau row]: its symbol
    nonbasic: np.ndarray  # [column]: its symbol, or SLACK
    cost: np.ndarray  # [column]: the reduced cost
    rows: Rows  # [column]: for a slack, its constraint
    row_scale: np.ndarray  # [column]: the factor that gave that constraint unit size
    slack_range: np.ndarray  # [column]: how far that constraint is from its opposite side, if it has one
    point: np.ndarray  # [symbol]
    pivot_row: np.ndarray  # [column]: how the violation being repaired moves with each nonbasic variable
    step: np.ndarray  # [column]: how far each moves in this iteration
    candidates: np.ndarray  # the columns in the ratio test
    ratio: np.ndarray  # [column]: reduced cost over pivot-row entry
    relief: np.ndarray  # [column]: how much of the violation goes if it moves to its other bound


def new_tableau(graph: Graph) -> Tableau:
    columns = len(graph.symbol_quantity)
    most_basic = min(columns + 1, MOST_BASIC)
    return Tableau(
        entries=np.zeros((most_basic, columns)),
        basic=np.zeros(most_basic, int),
        nonbasic=np.zeros(columns, int),
        cost=np.zeros(columns),
        rows=new_rows(graph, columns),
        row_scale=np.zeros(columns),
        slack_range=np.zeros(columns),
        point=np.zeros(columns),
        pivot_row=np.zeros(columns),
        step=np.zeros(columns),
        candidates=np.zeros(columns, int),
        ratio=np.zeros(columns),
        relief=np.zeros(columns),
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
def jitter(column: int) -> float:
    """A number in [1, 2) that differs from column to column, to break ties."""
    return 1 + (column * 40503 & 65535) / 65536


@kernel
def ratio_test(graph: Graph, lp: Tableau, violation: float, width: float) -> tuple[int, int, float]:
    """The bound-flipping ratio test: repair the violation with the columns of least ratio.

    The first `flips` of `lp.candidates` are to move to their other bound. Returns flips, the entering column, which
    takes up what remains of the violation (or -1 if none can), and that remainder.
    """
    count = 0
    for column in range(len(lp.nonbasic)):
        slope, symbol = lp.pivot_row[column], lp.nonbasic[column]
        if abs(slope) > LEAST_PIVOT:
            relief = -slope * lp.slack_range[column] if symbol == SLACK else abs(slope) + slope * lp.point[symbol]
            if relief > 0:
                reluctant = symbol == SLACK or graph.kind[graph.symbol_quantity[symbol]] == FREE
                least = LEAST_COST * width * jitter(column) * (RELUCTANCE if reluctant else 1)
                if lp.cost[column] * np.sign(slope) < least / 10:
                    lp.cost[column] = least * np.sign(slope)
                lp.candidates[count], lp.ratio[column], lp.relief[column] = column, lp.cost[column] / slope, relief
                count += 1
    # Quickselect finds the weighted median with no full sort.
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        chosen, lp.candidates[middle] = lp.candidates[middle], lp.candidates[high - 1]
        split, cheaper = low, 0.0
        for i in range(low, high - 1):
            column = lp.candidates[i]
            if lp.ratio[column] < lp.ratio[chosen]:
                lp.candidates[i], lp.candidates[split] = lp.candidates[split], column
                split, cheaper = split + 1, cheaper + lp.relief[column]
        lp.candidates[high - 1], lp.candidates[split] = lp.candidates[split], chosen
        if cheaper >= violation:
            high = split
        elif cheaper + lp.relief[chosen] >= violation or split + 1 == high < count:
            return split, chosen, violation - cheaper
        else:
            low, violation = split + 1, violation - cheaper - lp.relief[chosen]
    return count, -1, violation


@kernel
def flip_bounds(graph: Graph, lp: Tableau, flips: int, basics: int) -> None:
    """Start `lp.step` with the flips. A two-sided constraint that flips gives its column to its opposite side."""
    lp.step[:] = 0.0
    for column in lp.candidates[:flips]:
        symbol = lp.nonbasic[column]
        if symbol != SLACK:
            end = -np.sign(lp.pivot_row[column])
            lp.step[column], lp.point[symbol] = end - lp.point[symbol], end
            continue
        if lp.rows.code[column] % TYPES < ENVELOPE:
            lp.rows.code[column] ^= 1  # the interval's other end
        for i in range(vector_length(graph, lp.rows.code[column])):
            lp.rows.vector[column, i] *= -1
        lp.step[column] = -lp.slack_range[column]
        lp.cost[column] *= -1
        lp.pivot_row[column] *= -1
        for row in range(basics):
            lp.entries[row, column] *= -1


@kernel
def pivot(lp: Tableau, column: int, leaving: int, basics: int) -> int:
    """Take `lp.step`, and give `column` to the basic symbol of tableau row `leaving`, or (for -1) to a new slack.

    Returns the new number of basic symbols.
    """
    symbol, element = lp.nonbasic[column], lp.pivot_row[column]
    end = np.sign(lp.point[lp.basic[leaving]]) if leaving >= 0 else -1.0
    for row in range(basics):
        lp.point[lp.basic[row]] += inner(lp.entries[row], lp.step)
        factor = lp.entries[row, column] / element
        if factor != 0:
            add_multiple(lp.entries[row], -factor, lp.pivot_row)
            lp.entries[row, column] = factor * end
    price = lp.cost[column] / element
    add_multiple(lp.cost, -price, lp.pivot_row)
    lp.cost[column] = price * end
    if leaving >= 0:
        lp.nonbasic[column], lp.rows.code[column] = lp.basic[leaving], -1
        lp.point[lp.basic[leaving]] = end
        basics -= 1  # the last tableau row fills the hole
        lp.basic[leaving] = lp.basic[basics]
        for i in range(len(lp.nonbasic)):
            lp.entries[leaving, i] = lp.entries[basics, i]
    if symbol == SLACK:
        return basics
    lp.basic[basics], lp.entries[basics] = symbol, 0.0
    lp.point[symbol] += lp.step[column]
    add_multiple(lp.entries[basics], -1 / element, lp.pivot_row)
    lp.entries[basics, column] = end / element
    return basics + 1


@kernel
def store_constraint(
    graph: Graph, box: np.ndarray, lp: Tableau, column: int, code: int, vector: np.ndarray, scale: float
) -> None:
    """Note that `column` now holds the slack of the constraint `code`."""
    index, width = code // TYPES, np.inf
    if code % TYPES < ENVELOPE:
        width = box[1, index] - box[0, index]
    elif code % TYPES == CUT and graph.shape[index] == BALL:
        width = 2 * graph.level[index]
    lp.nonbasic[column], lp.rows.code[column] = SLACK, code
    lp.row_scale[column], lp.slack_range[column] = scale, width * scale + 1e-300
    for i in range(vector_length(graph, code)):
        lp.rows.vector[column, i] = vector[i]
