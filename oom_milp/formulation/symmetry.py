"""Reductions that keep one of several members which nothing in the problem can tell apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oom_milp.formulation.reformulation import Draft, Reformulation, Stage, has_tables
from oom_milp.sets import ParametricClass, Problem


def is_symmetric(problem: Problem) -> bool:
    """Whether the class, the reward and the set all speak only of what is observed."""
    unknown = isinstance(problem.models, ParametricClass) and problem.models.all_unknown
    return unknown and problem.reward.is_observable and problem.statement.is_observable


@dataclass(frozen=True)
class LastStateShown(Reformulation):
    """The last emission is the identity, in a symmetric problem with a stepwise class and S = O.

    The last transition, or at H = 1 the initial law, absorbs the last emission. No probability of observations and no
    operator changes, and the identity meets any alpha.
    """

    name, stage = "last state shown", Stage.LAST_STEP

    def applies(self, problem: Problem, earlier: Sequence[Reformulation]) -> bool:
        S, _, O, _ = problem.sizes
        return is_symmetric(problem) and not problem.models.stationary and S == O

    def write(self, draft: Draft) -> None:
        for (s, o), entry in np.ndenumerate(draft.models.emission[-1, 0, :, :-1]):
            draft.fixed |= dict.fromkeys(entry.slopes, int(s == o))

    def representative(self, problem: Problem, answer: np.ndarray) -> np.ndarray:
        assert isinstance(problem.models, ParametricClass)
        member = problem.models.model(answer, problem.reward)
        initial, transition, emission = member.initial.copy(), member.transition.copy(), member.emission.copy()
        last = transition[-1] if len(transition) else initial
        last[...], emission[-1] = last @ emission[-1, 0], np.eye(len(initial), dtype=int)
        return problem.models.unknown_entries(
            replace(member, initial=initial, transition=transition, emission=emission)
        )


@dataclass(frozen=True)
class SortedStates(Reformulation):
    """In a symmetric problem, each step's states are sorted by their chance of observation 0.

    Relabelling the states of a step changes no probability of observations, no operator and no singular value. A
    stationary class relabels all steps alike.
    """

    name, stage = "sorted states", Stage.LABELS

    def applies(self, problem: Problem, earlier: Sequence[Reformulation]) -> bool:
        return is_symmetric(problem) and has_tables(earlier)

    def write(self, draft: Draft) -> None:
        writer = draft.block("labels", "The states are sorted by their chance of observation 0")
        for h, chances in enumerate(draft.emissions[: 1 if draft.models.stationary else None, :, 0]):
            for s in range(1, len(chances)):
                writer.require("order", (h, s), 0, chances[s - 1] - chances[s], None)

    def representative(self, problem: Problem, answer: np.ndarray) -> np.ndarray:
        return sorted_by(problem, answer, problem.models.model(answer, problem.reward).emission[:, 0, :, 0])


def sorted_by(problem: Problem, answer: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The answer with each step's states in falling order of keys[h, s]."""
    assert isinstance(problem.models, ParametricClass)
    member = problem.models.model(answer, problem.reward)
    return problem.models.unknown_entries(member.relabelled(np.argsort(-keys, kind="stable")))
