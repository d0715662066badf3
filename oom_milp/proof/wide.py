"""The sweep on a table, compiled. Numba has no integers of 256 bits, so the two operations on them are LLVM's own."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite.ir import IntType
from numba import njit, types
from numba.extending import intrinsic

from oom_milp.proof.box import BITS
from oom_milp.proof.table import LEAST, MOST, SIZE, WEIGHTS

WIDE, DOUBLE = IntType(8 * SIZE), IntType(16 * SIZE)


def _pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """From the arguments `table`, i, j, ... to where table[i], table[j], ... are."""
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    return [builder.gep(builder.bitcast(table.data, WIDE.as_pointer()), [index]) for index in arguments[1:]]


@intrinsic
def _sign(_: Any, table: Any, index: Any) -> Any:
    def code(context: Any, builder: Any, *call: Any) -> Any:
        [number] = (builder.load(pointer, align=1) for pointer in _pointers(context, builder, *call))
        above, below = (builder.zext(builder.icmp_signed(test, number, WIDE(0)), IntType(64)) for test in "><")
        return builder.sub(above, below)

    return types.int64(table, types.int64), code


@intrinsic
def _add_product(_: Any, table: Any, total: Any, left: Any, right: Any) -> Any:
    """table[total] += table[left] * table[right] >> BITS. Returns whether that fits."""

    def code(context: Any, builder: Any, *call: Any) -> Any:
        pointers = _pointers(context, builder, *call)
        before, x, y = (builder.sext(builder.load(pointer, align=1), DOUBLE) for pointer in pointers)
        exact = builder.add(before, builder.ashr(builder.mul(x, y), DOUBLE(BITS)))
        stored = builder.trunc(exact, WIDE)
        builder.store(stored, pointers[0], align=1)
        return builder.icmp_signed("==", builder.sext(stored, DOUBLE), exact)

    return types.boolean(table, *[types.int64] * 3), code


@njit
def sweep(table: np.ndarray, starts: np.ndarray, operands: np.ndarray, last: int) -> bool:
    """Replaces each quantity from `last` down by its form. Returns whether every result fitted."""
    fits = True
    for q in range(last, -1, -1):
        weight, error = WEIGHTS + q, starts[q]
        sign = _sign(table, weight)
        if sign == 0:
            continue
        if _sign(table, error) or _sign(table, error + 1):
            fits &= _add_product(table, LEAST, weight, error if sign > 0 else error + 1)
            fits &= _add_product(table, MOST, weight, error + 1 if sign > 0 else error)
        for slope in range(error + 2, starts[q + 1]):
            fits &= _add_product(table, WEIGHTS + operands[slope], weight, slope)
    return fits
