"""Which runs a sweep is made of."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from oom_milp.errors import InputError
from oom_milp.learning.instance import Instance
from oom_milp.learning.settings import Settings
from oom_milp.planners.registry import BUILT_IN, PlannerSpec, planner_named
from oom_milp.pomdp import POMDP

MOST_CELLS = 10**6
AXES = {"seed": "seeds", "set": "sets", "radius_scale": "radius_scales", "planner": "planners"}

Subject = Instance | POMDP | Callable[[int], Instance | POMDP]  # a function gives each seed its own instance


class Group(NamedTuple):
    """The runs that differ only in their seed."""

    instance: str
    set: str
    radius_scale: float
    planner: str


class Cell(NamedTuple):
    group: Group
    seed: int


def planner_file(spec: PlannerSpec) -> Path | None:
    """The file of a planner that is given as `file.py:function`."""
    place = spec.rpartition(":")[0] if isinstance(spec, str) else ""
    return Path(place) if place.endswith(".py") else None


@dataclass(frozen=True, eq=False)
class Grid:
    """Every combination of instance, set, radius scale, planner and seed is one run. Building one checks the input."""

    instances: Mapping[str, Subject]
    seeds: Sequence[int] = range(10)
    sets: Sequence[str] = ()  # by default, each instance's own
    radius_scales: Sequence[float] = (1.0,)
    planners: Sequence[str] | Mapping[str, PlannerSpec] = ("exact",)  # a mapping names functions
    settings: Mapping[str, Any] = field(default_factory=dict)  # other fields of `Settings`, for every run
    epsilon: float = 0.0  # a policy this near the optimum counts as good

    def __post_init__(self) -> None:
        axes = {name: getattr(self, name) for name in ("instances", *AXES.values())}
        if math.prod(max(len(values), 1) for values in axes.values()) > MOST_CELLS:
            raise InputError(f"the grid has more than {MOST_CELLS:,} cells")
        for name, values in axes.items():
            if isinstance(values, str) or not (len(values) or name == "sets"):
                raise InputError(f"{name} is {values!r}; it must be a list that is not empty")
            if len(set(values)) < len(values):
                raise InputError(f"{name} has the same entry twice")
        for name in self.settings:
            if name in AXES or name not in Settings.__dataclass_fields__:
                raise InputError(
                    f"settings.{name} is not a shared setting" + f"; give {AXES.get(name)}" * (name in AXES)
                )
        if not 0 <= self.epsilon < math.inf:
            raise InputError(f"epsilon is {self.epsilon}; it must be finite and not negative")
        for name in ("seed", "set", "radius_scale"):
            for value in axes[AXES[name]]:
                Settings(**{**self.settings, name: value})
        for spec in map(self.planner, self.planners):
            if not (isinstance(spec, str) and spec in BUILT_IN):
                planner_named(spec)  # to refuse one that cannot be loaded

    def planner(self, name: str) -> PlannerSpec:
        return self.planners[name] if isinstance(self.planners, Mapping) else name

    def instance(self, name: str, seed: int) -> Instance:
        subject = self.instances[name]
        subject = subject(seed) if callable(subject) else subject
        return Instance.of(subject) if isinstance(subject, POMDP) else subject

    def groups(self) -> list[Group]:
        return [
            Group(name, set, float(scale), planner)
            for name in self.instances
            for set, scale, planner in itertools.product(
                self.sets or [self.instance(name, self.seeds[0]).defaults.get("set", Settings.set)],
                self.radius_scales,
                self.planners,
            )
        ]

    def settings_of(self, cell: Cell) -> dict[str, Any]:
        _, set, scale, planner = cell.group
        return {**self.settings, "seed": cell.seed, "set": set, "radius_scale": scale, "planner": self.planner(planner)}
