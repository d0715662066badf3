"""The choices that, with a task, fix a run."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from oom_milp.errors import InputError
from oom_milp.planners.protocol import Request
from oom_milp.sets.radii import DELTA

CHOICES = {"set": ("moments", "likelihood"), "predictor": ("mixture", "dirichlet")}
LEAST_WHOLE = {"iterations": 1, "seed": 0, "exploration": 1, "node_limit": 0}
AMOUNTS = ("delta", "radius_scale", "gamma", "beta", "gap", "time_limit")


@dataclass(frozen=True)
class Settings:
    iterations: int = 10**6
    set: str = "moments"
    planner: str | Callable[..., Any] = "exact"  # a name, "module:function", or a function
    seed: int = 0
    delta: float = DELTA  # the chance that the true model ever leaves the set
    radius_scale: float = 1.0  # multiplies gamma and beta, or by its square the likelihood set's ln(1 / delta)
    gamma: float | None = None  # the radius is then this number over sqrt(k), with no guarantee
    beta: float | None = None
    radii: Callable[[int], tuple[float, float]] | None = None  # (gamma, beta) after k iterations, with no guarantee
    exploration: int = 2  # m: the likelihood set's probes force m - 1 actions
    predictor: str = "mixture"
    replan: bool = False  # plan at every iteration, and not once a round
    by_episode: bool = False  # simulate each episode, and draw no counts from their law
    gap: float | None = None  # asked of the planner in every round; by default it shrinks with the set
    time_limit: float | None = None  # seconds for each plan
    node_limit: int | None = None  # for each plan
    check_truth: bool = True  # refuse a true model that the class or alpha rules out

    def __post_init__(self) -> None:
        for field, choices in CHOICES.items():
            if getattr(self, field) not in choices:
                raise InputError(f"{field} is {getattr(self, field)!r}; it must be {' or '.join(choices)}")
        for field, least in LEAST_WHOLE.items():
            self._require(field, int, f"a whole number, at least {least}", least)
        for field in AMOUNTS:
            self._require(field, float, "a finite number that is not negative", 0)
        if not 0 < self.delta < 1:
            raise InputError(f"delta is {self.delta}; it must lie in (0, 1)")
        constants = self.gamma is not None or self.beta is not None
        if self.set == "likelihood" and (constants or self.radii):
            raise InputError("gamma, beta and radii belong to the moment set; the likelihood set has delta")
        if constants and self.radii:
            raise InputError("give radii, or gamma and beta, but not both")

    def _require(self, field: str, kind: type, wanted: str, least: int) -> None:
        value = getattr(self, field)
        if value is None and getattr(Settings, field) is None:
            return
        if not isinstance(value, Real) or not least <= float(value) < math.inf or kind(value) != value:
            raise InputError(f"{field} is {value!r}; it must be {wanted}")
        object.__setattr__(self, field, kind(value))

    @property
    def proved(self) -> bool:
        """Whether the true model stays in the set with probability 1 - delta."""
        return self.radius_scale >= 1 and self.gamma is None and self.beta is None and self.radii is None

    def request(self, **parts: Any) -> Request:
        seconds = math.inf if self.time_limit is None else self.time_limit
        return Request(time_limit=seconds, node_limit=self.node_limit, **parts)
