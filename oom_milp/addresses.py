"""Users' functions by address: `module:function`, or `path/to/file.py:function`."""

from __future__ import annotations

import os
import pkgutil
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from oom_milp.errors import InputError


def file_of(address: Any) -> Path | None:
    """The file that an address names, if it names one."""
    place = address.rpartition(":")[0] if isinstance(address, str) else ""
    return Path(place) if place.endswith(".py") else None


def load_function(address: str, field: str) -> Callable[..., Any]:
    """A module is looked for in the current directory first. `field` names the address in an error."""
    place, _, name = address.rpartition(":")
    if not place or not name:
        raise InputError(f"{field} is {address!r}; it must be file.py:function or module:function")
    file = file_of(address)
    if (folder := os.path.abspath(file.parent if file else ".")) not in sys.path:
        sys.path.insert(0, folder)
    try:
        function = runpy.run_path(place)[name] if file else pkgutil.resolve_name(address)
    except Exception as error:
        raise InputError(f"{field} {address} cannot be loaded: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise InputError(f"{field} {address} is not a function")
    return function
