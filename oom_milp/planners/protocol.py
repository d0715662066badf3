"""What every planner is given, and what it returns."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from oom_milp.errors import InputError
from oom_milp.markup import html_cell, html_table
from oom_milp.planners.outputs import require_certificate_path
from oom_milp.pomdp import POMDP, Policy
from oom_milp.sets import Problem


class Status(StrEnum):
    OPTIMAL = "optimal"  # upper_bound - value <= gap
    EMPTY_SET = "empty_set"  # proved
    TIME_LIMIT = "time_limit"
    NODE_LIMIT = "node_limit"
    INTERRUPTED = "interrupted"
    GAP_OPEN = "gap_open"  # the method finished, and can close the gap no further
    HEURISTIC = "heuristic"  # no bound is claimed


class Progress(NamedTuple):
    seconds: float
    nodes: int
    value: float | None
    upper_bound: float


@dataclass(frozen=True)
class Request:
    """How hard to try. A planner ignores what it has no use for."""

    gap: float = 1e-3
    time_limit: float = math.inf  # seconds
    node_limit: int | None = None  # unlike a time limit, it gives the same answer on every run
    seed: int = 0
    start: POMDP | None = None  # a model to start from, such as the last round's
    certificate: Path | None = None  # where to write a proof
    on_progress: Callable[[Progress], None] | None = None
    force: bool = False  # let a certificate or an export replace a file of another kind

    def __post_init__(self) -> None:
        if not 0 <= self.gap < math.inf:
            raise InputError(f"gap is {self.gap}; it must be finite and not negative")
        if not self.time_limit >= 0:
            raise InputError(f"time limit is {self.time_limit}; it must not be negative")
        if self.node_limit is not None and self.node_limit < 0:
            raise InputError(f"node limit is {self.node_limit}; it must not be negative")
        if self.seed < 0:
            raise InputError(f"seed is {self.seed}; it must not be negative")
        if self.certificate is not None:
            require_certificate_path(self.certificate, self.force)


@dataclass(frozen=True, eq=False)
class Plan:
    status: Status
    value: float | None  # of `policy` in `model`; None while no member is known
    upper_bound: float | None  # None for an empty set, and from a heuristic
    model: POMDP | None = field(repr=False)
    policy: Policy | None = field(repr=False)
    seconds: float
    certified: bool = False  # False if the bound is only a solver's word
    nodes: int = 0
    trace: tuple[Progress, ...] = field(default=(), repr=False)

    @property
    def gap(self) -> float | None:
        return None if self.value is None or self.upper_bound is None else self.upper_bound - self.value

    def _repr_html_(self) -> str:
        fields = ("status", "value", "upper_bound", "gap", "certified", "nodes", "seconds")
        cells = [html_cell(getattr(self, name)) for name in fields]
        facts = html_table("Plan", [name.replace("_", " ") for name in fields], [cells])
        return facts + (self.policy.html(self.model.names if self.model else None) if self.policy else "")


Planner = Callable[[Problem, Request], Plan]
