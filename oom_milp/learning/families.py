"""Families of instances with parameters."""

from __future__ import annotations

from collections.abc import Callable

from oom_milp.learning.instance import Instance

FAMILIES: dict[str, Callable[..., Instance]] = {}


def family_member(name: str, horizon: int | None = None) -> Instance:
    return FAMILIES[name]()
