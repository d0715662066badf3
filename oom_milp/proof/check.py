"""Checking a certificate against a problem, in exact arithmetic and with no solver.

The program is rebuilt from the problem. The certificate gives only claims, and hints on how to prove them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from gmpy2 import mpq

from oom_milp.errors import InputError
from oom_milp.formulation import Formulation, Objective, build_program
from oom_milp.pomdp import Policy
from oom_milp.program.program import Program
from oom_milp.proof.certificate import Claims, read_claims
from oom_milp.proof.format_1 import formulation_of
from oom_milp.proof.member import exact_model
from oom_milp.proof.records import InvalidProof, require
from oom_milp.proof.tree import check_upper_bound
from oom_milp.rational import Rational
from oom_milp.sets import Problem


@dataclass(frozen=True)
class Verdict:
    """What a certificate proves. It is true in a condition only if the proof is valid.

    Attributes:
        fault: the first step that fails; None for a valid proof.
        value: some policy earns exactly this in some member; None if no member is given.
        upper_bound: no policy earns more in any member; None for an empty set.
        boxes, steps: how many were checked.
    """

    fault: str | None = None
    value: Rational | None = None
    upper_bound: Rational | None = None
    boxes: int = 0
    steps: int = 0

    @property
    def valid(self) -> bool:
        return self.fault is None

    def __bool__(self) -> bool:
        return self.valid


def check(problem: Problem, file: BinaryIO, objective: Objective) -> Verdict:
    try:
        claims = read_claims(file)
        require(claims.objective == objective.name, f"claims: they are about {claims.objective!r:.60}")
        value = _check_value(problem, claims, objective)
        return Verdict(None, value, *_check_bound(problem, claims, objective, file))
    except InvalidProof as fault:
        return Verdict(str(fault))


def _check_value(problem: Problem, claims: Claims, objective: Objective) -> Rational | None:
    if claims.value is None and claims.answer is None and claims.policy is None:
        return None
    if claims.value is None or claims.answer is None or claims.policy is None:
        raise InvalidProof("claims: value, answer and policy must come together")
    model = exact_model(problem, np.array([mpq(number) for number in claims.answer], object))
    if model is None:
        raise InvalidProof("lower bound: the model is not in the class, or not in the confidence set")
    for table in (model.initial, model.transition, model.emission):
        require(np.all(table >= 0) and np.all(table.sum(-1) == 1), "lower bound: the model is not stochastic")
    _, A, O, H = problem.sizes
    whole = [len(step) for step in claims.policy] == [O ** (h + 1) for h in range(H)]
    require(whole and max(map(max, claims.policy)) < A, "lower bound: the policy is not one for this problem")
    policy = Policy(tuple(np.reshape(step, (O,) * (h + 1)) for h, step in enumerate(claims.policy)))
    earned = objective.value(model, policy)
    require(earned == mpq(claims.value), "lower bound: the policy does not earn the stated value")
    return mpq(claims.value)


def _check_bound(
    problem: Problem, claims: Claims, objective: Objective, file: BinaryIO
) -> tuple[Rational | None, int, int]:
    """The bound, and how many boxes and steps prove it."""
    least, most = objective.extremes(problem.reward.exact)
    claimed = -math.inf if claims.upper_bound is None else mpq(claims.upper_bound)
    if claimed < most:
        work = check_upper_bound(_program(problem, claims, objective), file, claimed)
    else:  # No episode earns more. Steps, if there are any, must still be right.
        position, has_records = file.tell(), file.read(1)
        file.seek(position)
        work = check_upper_bound(_program(problem, claims, objective), file, math.inf) if has_records else (0, 0)
    return None if claims.upper_bound is None else min(max(claimed, least), most), *work


def _program(problem: Problem, claims: Claims, objective: Objective) -> Program:
    try:
        named = claims.formulation
        formulation = formulation_of(problem) if claims.format_version == 1 else Formulation.from_json(named or [])
        formulation.require_valid(problem)
    except InputError as error:
        raise InvalidProof(f"claims: formulation: {error}") from None
    return build_program(problem, formulation=formulation, objective=objective)
