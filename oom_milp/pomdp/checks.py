"""Checks on users' tables. Each error names the field and the index."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from oom_milp.errors import InputError

ROW_TOLERANCE = 1e-9
LARGEST_NUMBER = 1e30


def cell(field: str, index: Any) -> str:
    return field + "".join(f"[{i}]" for i in index)


def first_where(wrong: np.ndarray) -> tuple[int, ...] | None:
    """The index of the first true entry, or None. That of a single number is (), so compare with None."""
    return tuple(np.argwhere(wrong)[0].tolist()) if wrong.any() else None


def numbers(field: str, table: Any) -> np.ndarray:
    """`table` as an array of finite floats."""
    try:
        array = np.array(table, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(_first_flaw(field, table) or f"{field} is not a table of numbers") from None
    if (index := first_where(~(abs(array) <= LARGEST_NUMBER))) is not None:
        found = "null" if np.array(table, dtype=object)[index] is None else array[index]
        raise InputError(f"{cell(field, index)} is {found}; it must be a finite number within {LARGEST_NUMBER:g}")
    return array


def _first_flaw(field: str, table: Any) -> str | None:
    """The first entry that keeps nested lists from being an array."""
    level = [(field, table)]
    while level:
        (first_name, first), nested = level[0], isinstance(level[0][1], list | tuple | np.ndarray)
        for name, item in level:
            if isinstance(item, list | tuple | np.ndarray) != nested:
                return f"{name} and {first_name} are not both lists or both numbers"
            if nested and len(item) != len(first):
                return f"{name} has {len(item)} entries, but {first_name} has {len(first)}"
            if not nested and not isinstance(item, int | float):
                return f"{name} is {item!r}, not a number"
        level = [(f"{name}[{i}]", entry) for name, item in level for i, entry in enumerate(item)] if nested else []
    return None


def shaped(field: str, array: np.ndarray, layouts: Mapping[str, tuple[int, ...]]) -> np.ndarray:
    """`array`, if it has the shape of one of the named layouts. An empty list stands for any empty shape."""
    for shape in layouts.values():
        if array.shape == shape or (array.shape == (0,) and 0 in shape):
            return array.reshape(shape)
    wanted = " or ".join(f"{name} = {shape}" for name, shape in layouts.items())
    raise InputError(f"{field} has shape {array.shape}; expected {wanted}")


def stochastic(field: str, array: np.ndarray) -> np.ndarray:
    """`array`, if each row is a distribution."""
    if (index := first_where(array < -ROW_TOLERANCE)) is not None:
        raise InputError(f"{cell(field, index)} is {array[index]}; a probability cannot be negative")
    sums = array.sum(-1)
    if (index := first_where(abs(sums - 1) > ROW_TOLERANCE)) is not None:
        raise InputError(f"{cell(field, index)} sums to {sums[index]:.12g}, not 1")
    return np.maximum(array, 0)


def counts(field: str, table: Any) -> np.ndarray:
    """`table` as an array of whole numbers that are not negative."""
    array = numbers(field, table)
    if (index := first_where((array < 0) | (array != np.round(array)) | (array >= 2**53))) is not None:
        raise InputError(f"{cell(field, index)} is {array[index]:g}; it must be a whole number in [0, 2^53)")
    return array.astype(np.int64)
