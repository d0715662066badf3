"""A dual simplex over the noise terms, which finds good multipliers in microseconds. No bound depends on this file.

Every column lies in [-1, 1], so the start, with no rows, is dual feasible. Violated rows enter one at a time, and only
the few that bind are kept. The tableau has a line for each basic column, and a slot for each column at an end of its
interval or each row that binds.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.search.graph import GATE, PRODUCT, Graph, Planes, pull, push
from oom_milp.search.jit import kernel, loose_kernel
from oom_milp.search.rows import BALL, CUT, ENVELOPE, LOG_SUM, TYPES, Rows, new_rows, subtract_row, vector_length
from oom_milp.search.separate import envelope_excess, set_excess

MOST_LINES = 200
ROW = -1  # in place of a column, for a slot that holds a row


class Simplex(NamedTuple):
    tableau: np.ndarray  # [line, slot]: how each basic column moves with each slot
    basic: np.ndarray  # [line]: its column
    held: np.ndarray  # [slot]: its column, or ROW
    cost: np.ndarray  # [slot]
    rows: Rows  # [slot]
    row_scale: np.ndarray  # [slot]
    point: np.ndarray  # [column]
    values: np.ndarray  # [quantity], at the point
    weights: np.ndarray  # [quantity]
    entering: np.ndarray  # [slot]: how the violation moves with each slot
    cut: np.ndarray  # [2, entry]: the vectors of the best cut so far, and of the one on trial
    set_price: np.ndarray  # [set]: the sum of its cuts' multipliers
    order: np.ndarray  # [slot], for the ratio test
    ratio: np.ndarray
    relief: np.ndarray
    scratch: np.ndarray
    halt: np.ndarray
    knobs: np.ndarray
    stats: np.ndarray


def new_simplex(graph: Graph, halt, knobs) -> Simplex:
    slots, lines, rows = len(graph.owner), min(len(graph.owner), MOST_LINES) + 1, new_rows(graph, len(graph.owner))
    cost, row_scale, point, entering, ratio, relief = np.zeros((6, slots))
    values, weights = np.zeros((2, len(graph.kind)))
    longest = rows.vector.shape[1]
    return Simplex(
        np.zeros((lines, slots)), np.zeros(lines, np.int64), np.zeros(slots, np.int64), cost, rows, row_scale, point,
        values, weights, entering, np.zeros((2, longest), np.float32), np.zeros(len(graph.shape)),
        np.zeros(slots, np.int64), ratio, relief, np.zeros(2 * longest), halt, knobs, np.zeros(8)
    )  # fmt: skip


@loose_kernel
def _add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@loose_kernel
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def _worst_row(graph: Graph, box: np.ndarray, planes: Planes, lp: Simplex, worthwhile: float) -> tuple[int, float, float]:
    """The row to add: its code (or -1), its violation, and that violation as a share of its range.

    A McCormick plane or a further cut is added only if it looks set to lower the bound by `worthwhile`.
    """
    values, code, violation, worst = lp.values, -1, 0.0, lp.knobs[0]
    for q in range(1, len(values)):
        excess = max(box[0, q] - values[q], values[q] - box[1, q])
        if excess > 1e-12 and excess > worst * (box[1, q] - box[0, q] + lp.knobs[10]):
            code, violation = TYPES * q + (values[q] > box[1, q]), excess
            worst = excess / (box[1, q] - box[0, q] + lp.knobs[10])
    lp.set_price[:] = 0.0
    gain, envelope, envelope_violation = worthwhile * lp.knobs[1], -1, 0.0
    for slot in range(len(lp.held)):
        if lp.held[slot] == ROW:
            if lp.rows.code[slot] % TYPES == CUT:
                lp.set_price[lp.rows.code[slot] // TYPES] -= lp.cost[slot] * lp.row_scale[slot]
            continue
        q = graph.owner[lp.held[slot]]
        if graph.kind[q] == GATE:
            excess = values[graph.operand[graph.start[q]]] - values[q]
            if excess > 1e-12 and excess > worst * 2 * planes.noise[q] > 0:
                code, violation, worst = TYPES * q + ENVELOPE, excess, excess / (2 * planes.noise[q])
        elif graph.kind[q] == PRODUCT and 2 * abs(lp.cost[slot]) > gain:
            excess, kind = envelope_excess(graph, box, q, values)
            if excess * abs(lp.cost[slot]) > gain * planes.noise[q] and excess > 1e-12:
                gain, envelope, envelope_violation = excess * abs(lp.cost[slot]) / planes.noise[q], TYPES * q + kind, excess
    for index in range(len(graph.shape)):
        level = graph.level[index]
        if graph.shape[index] == BALL:
            square = 0.0
            for i in range(graph.set_start[index], graph.set_start[index + 1]):
                square += values[graph.member[i]] ** 2
            if square <= (level * (1 + worst * lp.knobs[11])) ** 2 and lp.set_price[index] <= 0 or square <= level * level:
                continue
        elif graph.shape[index] != LOG_SUM and code >= 0:
            continue
        excess = set_excess(graph, box, index, values, lp.cut[1], lp.scratch)
        share = excess / (level * lp.knobs[11] + 1e-300) if graph.shape[index] == BALL else 1.0
        if lp.set_price[index] > 0:
            share = max(share, 2 * lp.knobs[0]) if excess * lp.set_price[index] > worthwhile or share > 0.1 and graph.shape[index] == BALL else 0.0
        if excess > 1e-11 and share > worst:
            code, violation, worst = TYPES * index + CUT, excess, share
            for i in range(vector_length(graph, code)):
                lp.cut[0, i] = lp.cut[1, i]
    if envelope >= 0 and worst < lp.knobs[2]:
        return envelope, envelope_violation, lp.knobs[2]
    return code, violation, worst


@kernel
def _express(graph: Graph, box: np.ndarray, planes: Planes, lp: Simplex, code: int, lines: int) -> float:
    """Write a row, scaled to unit size, in terms of the slots. Returns the scale."""
    lp.weights[:] = 0.0
    subtract_row(graph, box, code, lp.cut[0], 1.0, lp.weights)
    pull(graph, planes, lp.weights)
    dense, size = lp.ratio, 1e-300
    for column in range(len(dense)):
        dense[column] = -lp.weights[graph.owner[column]] * planes.noise[graph.owner[column]]
        size += abs(dense[column])
    scale = 1 / size
    for slot in range(len(dense)):
        lp.entering[slot] = 0.0 if lp.held[slot] == ROW else dense[lp.held[slot]] * scale
    for line in range(lines):
        if dense[lp.basic[line]] != 0:
            _add_multiple(lp.entering, dense[lp.basic[line]] * scale, lp.tableau[line])
    return scale


@kernel
def _ratio_test(lp: Simplex, violation: float) -> tuple[int, int, float]:
    """Relieve the violation with the cheapest slots, found as a weighted median.

    The first `flips` slots in `order` move to their other end. Returns flips, the slot that takes up the rest (or -1 if
    none can), and that rest.
    """
    count = 0
    for slot in range(len(lp.held)):
        slope = lp.entering[slot]
        if abs(slope) > 1e-10:
            if lp.held[slot] == ROW:
                relief = np.inf if slope < 0 else 0.0
            else:
                relief = abs(slope) + slope * lp.point[lp.held[slot]]
            if relief > 0:
                # Among equal prices the steepest slope goes first.
                lp.order[count], lp.ratio[slot], lp.relief[slot] = slot, (abs(lp.cost[slot]) + lp.knobs[25]) / abs(slope), relief
                count += 1
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        chosen = lp.order[middle]
        lp.order[middle] = lp.order[high - 1]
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
def maximize(graph: Graph, box: np.ndarray, planes: Planes, lp: Simplex, target: int, most_pivots: int, precision: float) -> tuple[int, bool]:
    """Leave in `lp.rows` multipliers that bound `target` (see `proved_bound`). Returns the pivots made, and if it ended."""
    q, sign = target // 2, 2 * (target % 2) - 1
    floor = sign * box[1 - target % 2, q]  # a bound under this proves the box empty
    lp.weights[:] = 0.0
    lp.weights[q] = sign
    bound = pull(graph, planes, lp.weights)
    for slot in range(len(lp.held)):
        lp.cost[slot] = lp.weights[graph.owner[slot]] * planes.noise[graph.owner[slot]]
        lp.held[slot], lp.point[slot], lp.rows.code[slot] = slot, np.sign(lp.cost[slot]), -1
        bound += abs(lp.cost[slot])
        shake = lp.knobs[24] * (box[1, q] - box[0, q]) / len(lp.held) * (1 + (slot * 0.6180339887) % 1)
        lp.cost[slot] += shake * lp.point[slot]
    # The target's own end is left out, since it would soak up the whole multiplier and hide any progress.
    own_end = box[target % 2, q]
    box[target % 2, q] = own_end + sign * 1e6
    lines, pivots, code, price, ended = 0, 0, -1, 0.0, False
    while pivots < most_pivots and not lp.halt[0] and lines < len(lp.basic) - 1 + (len(lp.basic) > len(lp.held)):
        if bound < floor - 1e-9 * abs(floor) - 1e-11:
            ended = True
            break
        leaving, violation = -1, lp.knobs[3]
        for line in range(lines):
            if abs(lp.point[lp.basic[line]]) - 1 > violation:
                leaving, violation = line, abs(lp.point[lp.basic[line]]) - 1
        scale = 1.0
        if leaving < 0:
            push(graph, planes, lp.point, lp.values)
            code, violation, _ = _worst_row(graph, box, planes, lp, precision * (min(bound, sign * own_end) - floor))
            if code < 0:
                ended = True
                break
            scale = _express(graph, box, planes, lp, code, lines)
            violation *= scale
            lp.stats[2] += 1
            lp.stats[6 + (code % 8 == 6)] += code % 8 >= 2
        else:
            lp.entering[:] = 0.0
            _add_multiple(lp.entering, np.sign(lp.point[lp.basic[leaving]]), lp.tableau[leaving])
        pivots += 1
        flips, slot, rest = _ratio_test(lp, violation)
        move = lp.relief
        move[:] = 0.0
        for i in range(flips):
            flipped = lp.order[i]
            move[flipped] = -np.sign(lp.entering[flipped]) - lp.point[lp.held[flipped]]
            bound += lp.cost[flipped] * move[flipped]
        if slot < 0:  # the row cannot be met: follow the dual ray until the bound is well under the floor
            for i in range(flips):
                price = max(price, lp.ratio[lp.order[i]])
            price = 2 * price + 2 * (abs(bound - floor) + 1e-3) / rest
            _add_multiple(lp.cost, -price, lp.entering)
            if leaving < 0:
                slot = 0
                while slot < len(lp.held) - 1 and lp.held[slot] == ROW:
                    slot += 1
                if len(lp.held):
                    _hold_row(graph, lp, slot, code, scale, price)
            ended = True
            break
        pivot = lp.entering[slot]
        move[slot] = -rest / pivot
        bound += lp.cost[slot] * move[slot]
        for i in range(flips):
            lp.point[lp.held[lp.order[i]]] = -np.sign(lp.entering[lp.order[i]])
        end = np.sign(lp.point[lp.basic[leaving]]) if leaving >= 0 else -1.0
        # The slot now measures the violated row's slack, or the leaving column itself.
        for line in range(lines):
            lp.point[lp.basic[line]] += _dot(lp.tableau[line], move)
            factor = lp.tableau[line, slot] / pivot
            if factor != 0:
                _add_multiple(lp.tableau[line], -factor, lp.entering)
                lp.tableau[line, slot] = factor * end
        dual_step = lp.cost[slot] / pivot
        _add_multiple(lp.cost, -dual_step, lp.entering)
        lp.cost[slot] = dual_step * end
        column = lp.held[slot]
        if leaving < 0:
            _hold_row(graph, lp, slot, code, scale, dual_step)
        else:
            lp.held[slot], lp.rows.code[slot] = lp.basic[leaving], -1
            lp.point[lp.held[slot]] = end
            lines -= 1
            lp.basic[leaving] = lp.basic[lines]
            for i in range(len(lp.held)):
                lp.tableau[leaving, i] = lp.tableau[lines, i]
        if column != ROW:
            lp.basic[lines] = column
            lp.point[column] += move[slot]
            lp.tableau[lines] = 0.0
            _add_multiple(lp.tableau[lines], -1 / pivot, lp.entering)
            lp.tableau[lines, slot] = end / pivot
            lines += 1
    box[target % 2, q] = own_end
    for slot in range(len(lp.held)):
        lp.rows.multiplier[slot] = -lp.cost[slot] * lp.row_scale[slot] if lp.held[slot] == ROW else 0.0
    lp.stats[0] += 1
    lp.stats[1] += pivots
    lp.stats[3] += lines
    lp.stats[4] += not ended
    return pivots, ended


@kernel
def _hold_row(graph: Graph, lp: Simplex, slot: int, code: int, scale: float, price: float) -> None:
    lp.held[slot], lp.rows.code[slot], lp.row_scale[slot], lp.cost[slot] = ROW, code, scale, -price
    for i in range(vector_length(graph, code)):
        lp.rows.vector[slot, i] = lp.cut[0, i]
