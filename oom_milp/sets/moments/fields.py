"""The moment set in a problem file."""

from __future__ import annotations

from typing import Any

from oom_milp.fields import Fields, Number, Whole
from oom_milp.pomdp import Sizes
from oom_milp.sets.moments.counts import ProbeCounts
from oom_milp.sets.moments.set import MomentSet


def counts_json(counts: ProbeCounts) -> dict[str, Any]:
    first, triples = counts
    return {"iterations": counts.iterations, "first_counts": first.tolist(), "triple_counts": triples.tolist()}


class MomentFields(Fields):
    alpha: Number
    iterations: Whole
    first_counts: Any
    triple_counts: Any
    gamma: Number
    beta: Number

    def confidence(self, sizes: Sizes) -> MomentSet:
        return MomentSet.of(sizes, **dict(self))

    @staticmethod
    def json_of(confidence: MomentSet) -> dict[str, Any]:
        radii = {"gamma": confidence.gamma, "beta": confidence.beta}
        return {"alpha": confidence.alpha} | counts_json(confidence.data) | radii
