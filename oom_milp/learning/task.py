"""What a learner is told, and the world that it plays in."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace

import numpy as np

from oom_milp.errors import InputError
from oom_milp.learning.instance import Instance
from oom_milp.learning.sources import Player
from oom_milp.pomdp import POMDP, Names, Reward, Sizes, optimal_policy, optimal_value, policy_value
from oom_milp.sets import ConfidenceSet, ModelClass, Problem
from oom_milp.sets.moments import require_alpha

RUN_ANYWAY = "to run all the same, pass --no-check-truth"


@dataclass(frozen=True, eq=False)
class Task:
    """Episodes come from `player` if there is one, and else from `truth`. Only `truth` can score a policy."""

    models: ModelClass
    reward: Reward = field(repr=False)
    alpha: float | None = None  # the moment set needs it
    names: Names = field(default_factory=Names, repr=False)
    truth: POMDP | None = None
    player: Player | None = None

    def __post_init__(self) -> None:
        require_alpha(self.alpha)

    @classmethod
    def of(cls, subject: Task | Instance | POMDP) -> Task:
        if isinstance(subject, Task):
            return subject
        if not isinstance(subject, Instance | POMDP):
            raise InputError(f"{subject!r:.60} is not a POMDP, an Instance or a Task; read_model(name) gives one")
        instance = Instance.of(subject) if isinstance(subject, POMDP) else subject
        truth = instance.model
        truth.sizes.require_policy_tree()
        return cls(instance.models, truth.reward, instance.alpha, truth.names, truth)

    @property
    def sizes(self) -> Sizes:
        return self.models.sizes

    def problem(self, confidence: ConfidenceSet) -> Problem:
        return Problem(self.models, self.reward, confidence, self.names)

    def require_learnable_truth(self) -> None:
        """Refuse a true model that is outside the class, or that the class confuses with one of other rewards."""
        if self.truth is None:
            return
        if fault := self.models.fault(self.truth):
            raise InputError(f"the true model is outside the declared class: {fault}; {RUN_ANYWAY}")
        if self.reward.state is None:
            return
        policy = optimal_policy(self.truth)
        best = policy_value(self.truth, policy)
        for pair in itertools.combinations(range(self.sizes.states), 2):
            twin = _swapped(self.truth, *pair)
            if self.models.fault(twin) is None:
                values = np.array([optimal_value(twin), policy_value(twin, policy)])
                if abs(values - best).max() > self.reward.resolution:
                    first, second = (self.names.label("states", state) for state in pair)
                    raise InputError(
                        f"state_reward: the class also holds the true model with states {first} and {second} swapped, "
                        f"which earns other rewards and which no data can rule out; narrow the class, or {RUN_ANYWAY}"
                    )


def _swapped(model: POMDP, first: int, second: int) -> POMDP:
    """The same law of observations, with two states' roles exchanged and the reward left in place."""
    order = np.arange(model.sizes.states)
    order[[first, second]] = second, first
    transition = model.transition[:, :, order][..., order]
    return replace(model, initial=model.initial[order], transition=transition, emission=model.emission[:, :, order])
