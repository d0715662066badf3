"""Which runs a sweep is made of."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oom_milp.addresses import file_of
from oom_milp.errors import InputError
from oom_milp.learning.instance import Instance
from oom_milp.learning.rules import rule_named
from oom_milp.learning.settings import Settings
from oom_milp.planners.registry import BUILT_IN, PlannerSpec, planner_named
from oom_milp.pomdp import POMDP
from oom_milp.sets.rule import Rule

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


@dataclass(frozen=True, eq=False)
class Grid:
    """Every combination of instance, set, radius scale, planner and seed is one run. Building one checks the input.

    Attributes:
        instances: by name. A function of the seed gives each seed its own.
        seeds: whole numbers.
        sets: names or addresses, or a mapping from names to rules. By default, each instance's own.
        radius_scales: as in `Settings`.
        planners: names or addresses, or a mapping from names to functions.
        settings: other fields of `Settings`, for every run.
        epsilon: a policy this near the optimum counts as good.
    """

    instances: Mapping[str, Subject]
    seeds: Sequence[int] = range(10)
    sets: Sequence[str] | Mapping[str, str | Rule] = ()
    radius_scales: Sequence[float] = (1.0,)
    planners: Sequence[str] | Mapping[str, PlannerSpec] = ("exact",)
    settings: Mapping[str, Any] = field(default_factory=dict)
    epsilon: float = 0.0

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
                advice = f"; give {AXES[name]}" if name in AXES else ""
                raise InputError(f"settings.{name} is not a shared setting{advice}")
        if not 0 <= self.epsilon < math.inf:
            raise InputError(f"epsilon is {self.epsilon}; it must be finite and not negative")
        for name in ("seed", "radius_scale"):
            for value in axes[AXES[name]]:
                Settings(**{**self.settings, name: value})
        for name in self.sets:
            rule_named(Settings(**self.settings, set=self.rule(name)).set)  # to refuse one that cannot be loaded
        for spec in map(self.planner, self.planners):
            if not (isinstance(spec, str) and spec in BUILT_IN):
                planner_named(spec)  # to refuse one that cannot be loaded

    def planner(self, name: str) -> PlannerSpec:
        return self.planners[name] if isinstance(self.planners, Mapping) else name

    def rule(self, name: str) -> str | Rule:
        return self.sets[name] if isinstance(self.sets, Mapping) and self.sets else name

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
        rule = self.rule(set)
        rule = rule_named(rule) if file_of(rule) else rule  # a worker may not share the caller's disk
        return {
            **self.settings,
            "seed": cell.seed,
            "set": rule,
            "radius_scale": scale,
            "planner": self.planner(planner),
        }
