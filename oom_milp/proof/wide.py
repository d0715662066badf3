"""The sweep on a table, compiled. Numba has no integers of 256 bits, so the two operations on them are LLVM's own."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite.ir import IntType
from numba import extending, njit, types

from oom_milp.proof.box import BITS

SIZE = 32  # of an integer, in bytes
LEAST, MOST, WEIGHTS = 0, 1, 2  # places in a table; table.py has the layout
INT64, WIDE, DOUBLE = IntType(64), IntType(8 * SIZE), IntType(16 * SIZE)
intrinsic: Any = extending.intrinsic  # a caller omits the first argument, which its annotations do not say


def _pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """From the arguments of a call, a table's bytes and some places in it."""
    first_byte = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offsets = (builder.mul(place, INT64(SIZE)) for place in arguments[1:])
    return [builder.bitcast(builder.gep(first_byte, [offset]), WIDE.as_pointer()) for offset in offsets]


@intrinsic
def _sign(_: Any, table: Any, place: Any) -> Any:
    """Of table[place]: -1, 0 or 1."""

    def code(context: Any, builder: Any, *call: Any) -> Any:
        [number] = (builder.load(pointer, align=1) for pointer in _pointers(context, builder, *call))
        above, below = (builder.zext(builder.icmp_signed(test, number, WIDE(0)), INT64) for test in "><")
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
