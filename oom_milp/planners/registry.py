"""Planners by name. A planner's module is imported only when it is asked for."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

from oom_milp.errors import InputError
from oom_milp.planners.protocol import Planner
from oom_milp.planners.user import UserPlanner
from oom_milp.planners.user.fingerprint import Fingerprint, fingerprint

BUILT_IN = {
    "exact": "oom_milp.planners.exact:plan",
    "milp": "oom_milp.planners.milp:plan_milp",
    "enumerate": "oom_milp.planners.heuristics:enumerate_class",
    "greedy": "oom_milp.planners.heuristics:greedy",
    "sample": "oom_milp.planners.heuristics:sample",
    "grid": "oom_milp.planners.heuristics:grid",
    "alternate": "oom_milp.planners.heuristics:alternate",
    "multistart": "oom_milp.planners.heuristics:multistart",
}
PlannerSpec = str | Callable[..., Any]


def planner_named(spec: PlannerSpec) -> Planner:
    """The planner for a built-in name, for `module:function` or `file.py:function`, or for a function itself.

    Any function but a built-in planner, or a `partial` of one, becomes a `UserPlanner`, whose answers are checked.
    """
    if not isinstance(spec, str):
        function = spec.func if isinstance(spec, partial) else spec
        address = f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', '')}"
        return spec if isinstance(spec, UserPlanner) or address in BUILT_IN.values() else UserPlanner(spec)
    if spec in BUILT_IN:
        return pkgutil.resolve_name(BUILT_IN[spec])
    if ":" not in spec:
        raise InputError(f"planner {spec!r} is unknown; give one of {', '.join(BUILT_IN)}, or module:function")
    return UserPlanner(spec)


def planner_fingerprint(spec: PlannerSpec) -> Fingerprint:
    """A built-in name has none."""
    if isinstance(spec, UserPlanner):
        address = {"the planner's address": spec.function} if isinstance(spec.function, str) else {}
        return fingerprint(spec.function, spec.directory) | address
    return {} if isinstance(spec, str) and spec in BUILT_IN else fingerprint(spec)
