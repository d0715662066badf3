"""Blocks `candidates` and `confidence` for a finite class. They make a pure MILP."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from gmpy2 import mpq

from oom_milp.formulation.reformulation import Draft, Point, Reformulation, Stage
from oom_milp.pomdp import POMDP
from oom_milp.program.exact import constant
from oom_milp.program.writer import dot, variable_name
from oom_milp.sets import FiniteClass, Problem


@dataclass(frozen=True)
class Candidates(Reformulation):
    """One binary for each candidate.

    Once the model is chosen nothing is unknown, so the objective is an exact constant for each. A candidate is barred
    only if exact arithmetic proves it outside the set.
    """

    name, stage = "candidates", Stage.TABLES

    def applies(self, problem: Problem, earlier: Sequence[Reformulation]) -> bool:
        return isinstance(problem.models, FiniteClass)

    def numbers(self, problem: Problem) -> dict[str, np.ndarray]:
        return {"allowed": np.array([mpq(not problem.statement.excludes_exactly(each)) for each in _exact(problem)])}

    def write(self, draft: Draft) -> None:
        values = [draft.objective.value(each, draft.objective.witness(each)) for each in _exact(draft.problem)]
        writer = draft.block("candidates", "One binary for each candidate model")
        draft.answer = chosen = [writer.binary("chosen", (c,)) for c in range(len(values))]
        writer.require("one", (), 0, sum(chosen) - 1, 0)
        confidence = draft.block("confidence", "A candidate outside the confidence set cannot be chosen")
        for c, binary in enumerate(chosen):
            confidence.require("member", (c,), None, binary, draft.data["allowed"][c])
        least, spread = mpq(min(values)), mpq(max(values) - min(values)) or 1
        share = writer.define("value", (), dot([constant((value - least) / spread) for value in values], chosen), 0, 1)
        draft.value = constant(least) + constant(spread) * writer.as_variable("known", (), share)

    def point(self, problem: Problem, answer: np.ndarray, member: POMDP) -> Point:
        return {variable_name("chosen", (c,)): chosen for c, chosen in enumerate(answer)}


def _exact(problem: Problem) -> list[POMDP]:
    assert isinstance(problem.models, FiniteClass)
    return [replace(candidate, reward=problem.reward.exact) for candidate in problem.models.exact_candidates]
