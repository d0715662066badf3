"""How the search's inner loops are compiled."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

# Numba notices a change only in the cached function's own file, so the cache's name covers all that it may call:
# the files that hold kernels, and the graph's constants.
_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
_DIGEST = hashlib.sha256(b"".join(text for text in _SOURCES if b"_jit import" in text or b"class Graph" in text))
# No kernel allocates, so reference counting, which would cost more than a pivot, is left out.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
ENTRY_POINTS: list[Any] = []


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    return njit(**_OPTIONS, **options)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """A function that only other compiled functions call."""
    return _compile(function, no_cpython_wrapper=True, fastmath=False)


def loose_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose arithmetic may be reordered, because no bound depends on it."""
    return _compile(function, no_cpython_wrapper=True, fastmath={"reassoc", "contract", "nsz"})


def entry_point(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It is compiled once, and cached on disk if there is a folder to write to."""
    function.__qualname__ += "_" + _DIGEST.hexdigest()[:12]
    try:
        compiled = _compile(function, cache=True, fastmath=False)
    except RuntimeError:  # Numba found no such folder
        compiled = _compile(function, fastmath=False)
    ENTRY_POINTS.append(compiled)
    return compiled
