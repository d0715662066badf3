"""The choices that, with a task, fix a run."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from oom_milp.errors import InputError
from oom_milp.sets.moments.radii import DELTA

SETS, PREDICTORS = ("moments", "likelihood"), ("mixture", "dirichlet")
LEAST_WHOLE = {"iterations": 1, "seed": 0, "exploration": 1, "node_limit": 0}
AMOUNTS = ("delta", "radius_scale", "gamma", "beta", "gap", "time_limit", "work_limit")


@dataclass(frozen=True)
class Settings:
    """The choices that, with a task, fix a run. `learn` takes them as keywords.

    Attributes:
        iterations: K.
        set: "moments", "likelihood", or a rule of your own, as a function or as "module:function".
        planner: a built-in name, a function, or "module:function".
        seed: the same seed gives the same run.
        delta: the chance that the true model ever leaves the set.
        radius_scale: multiplies gamma and beta, or by its square the likelihood set's ln(1 / delta).
        gamma, beta: that radius is then this number over sqrt(k), with no guarantee.
        radii: a function from k to (gamma, beta), with no guarantee.
        exploration: m; the exploring probes force m - 1 actions.
        predictor: "mixture" or "dirichlet", for the likelihood set's threshold.
        replan: plan at every iteration, and not once a round.
        by_episode: simulate each episode, and draw no counts from their law.
        gap: asked of the planner in every round, with no default limit on its work.
        time_limit, node_limit, work_limit: for each round, as in `Request`.
        check_truth: refuse a true model that the class or alpha rules out.
    """

    iterations: int = 10**6
    set: str | Callable[..., Any] = "moments"
    planner: str | Callable[..., Any] = "exact"
    seed: int = 0
    delta: float = DELTA
    radius_scale: float = 1.0
    gamma: float | None = None
    beta: float | None = None
    radii: Callable[[int], tuple[float, float]] | None = None
    exploration: int = 2
    predictor: str = "mixture"
    replan: bool = False
    by_episode: bool = False
    gap: float | None = None
    time_limit: float | None = None
    node_limit: int | None = None
    check_truth: bool = True
    work_limit: float | None = None

    def __post_init__(self) -> None:
        if not (callable(self.set) or self.set in SETS or (isinstance(self.set, str) and ":" in self.set)):
            raise InputError(f"set is {self.set!r}; it must be {' or '.join(SETS)}, or your own module:function")
        if self.predictor not in PREDICTORS:
            raise InputError(f"predictor is {self.predictor!r}; it must be {' or '.join(PREDICTORS)}")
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
        """Whether the true model is known to stay in the set with probability 1 - delta."""
        own_radii = self.gamma is not None or self.beta is not None or self.radii is not None
        return self.set in SETS and self.radius_scale >= 1 and not own_radii
