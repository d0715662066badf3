"""Numbers the elements of Gymnasium's discrete spaces from 0, with the last part running fastest.

A Dict's parts come in the order of their sorted keys. Gymnasium's own order depends on its version, and on how the
space was built.
"""

from __future__ import annotations

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from oom_milp.errors import InputError


def _parts(space: gymnasium.Space) -> dict[Any, gymnasium.Space] | None:
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    if not isinstance(space, spaces.Dict):
        return None
    try:
        keys = sorted(space.spaces)
    except TypeError:  # keys that have no order, such as numbers beside text
        keys = sorted(space.spaces, key=str)
    return {key: space.spaces[key] for key in keys}


def _ranges(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The least value and the number of values of each entry of an element."""
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.full(space.shape, 2)
    return np.asarray(space.start), np.asarray(space.nvec if isinstance(space, spaces.MultiDiscrete) else space.n)


def space_size(space: gymnasium.Space, field: str = "space") -> int:
    if (parts := _parts(space)) is not None:
        return math.prod(space_size(part, field) for part in parts.values())
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise InputError(f"{field} has {space}, which is not discrete")
    return math.prod(_ranges(space)[1].ravel().tolist())


def index_of(space: gymnasium.Space, element: Any) -> int:
    """Raises ValueError, TypeError or LookupError if `element` is outside the space."""
    if isinstance(space, spaces.Discrete) and isinstance(element, int | np.integer):
        if 0 <= (index := int(element) - int(space.start)) < space.n:  # the common case, without arrays
            return index
    elif (parts := _parts(space)) is not None:
        if len(element) == len(parts):
            digits = [index_of(part, element[key]) for key, part in parts.items()]
            return int(np.ravel_multi_index(digits, [space_size(part) for part in parts.values()]))
    else:
        (least, counts), entries = _ranges(space), np.asarray(element)
        if entries.shape == counts.shape and np.all(np.isfinite(entries) & (entries == np.round(entries * 1.0))):
            return int(np.ravel_multi_index(tuple(np.ravel(entries.astype(int) - least)), counts.ravel()))
    raise ValueError(f"{element!r} is outside {space}")


def element_at(space: gymnasium.Space, index: int) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(space.start) + int(index)
    if (parts := _parts(space)) is not None:
        digits = np.unravel_index(index, [space_size(part) for part in parts.values()])
        values = {key: element_at(part, int(digit)) for (key, part), digit in zip(parts.items(), digits, strict=True)}
        return values if isinstance(space, spaces.Dict) else tuple(values.values())
    least, counts = _ranges(space)
    return (least + np.reshape(np.unravel_index(index, counts.ravel()), counts.shape)).astype(space.dtype)
