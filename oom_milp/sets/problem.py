"""One optimistic step: maximise a policy's value over all policies and all members of the confidence set."""

from __future__ import annotations

from dataclasses import dataclass, field

from oom_milp.pomdp import POMDP, Names, Reward, Sizes
from oom_milp.sets.classes import ModelClass
from oom_milp.sets.likelihood import LikelihoodSet
from oom_milp.sets.moments import MomentSet

ConfidenceSet = MomentSet | LikelihoodSet


@dataclass(frozen=True, eq=False)
class Problem:
    """What a learner knows. It holds no true model."""

    models: ModelClass
    reward: Reward = field(repr=False)
    confidence: ConfidenceSet
    names: Names = field(default_factory=Names, repr=False)

    def __post_init__(self) -> None:
        self.sizes.require_policy_tree()
        self.confidence.require_suitable(self.models, self.reward)

    @property
    def sizes(self) -> Sizes:
        return self.models.sizes

    def fault(self, model: POMDP) -> str | None:
        """Why `model` is not a member, up to the rounding of its floats; None if it is."""
        if fault := self.models.fault(model):
            return f"outside the class: {fault}"
        worst = self.confidence.margins(model).min()
        return None if worst >= -self.confidence.tolerance else f"outside the confidence set by {-worst:.3g}"

    def contains(self, model: POMDP) -> bool:
        return self.fault(model) is None
