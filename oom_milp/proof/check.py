"""Checking a certificate against a problem, in exact arithmetic and with no solver.

The program is rebuilt from the problem. The certificate gives only claims, and hints on how to prove them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from gmpy2 import mpq

from oom_milp.errors import InputError
from oom_milp.formulation import OPTIMAL_VALUE, Formulation, Objective, build_program
from oom_milp.formulation.ceiling import Lines, counts_of
from oom_milp.formulation.fixed_policy import OF_POLICY
from oom_milp.pomdp import POMDP, Policy
from oom_milp.program.program import Program
from oom_milp.proof.certificate import AllPolicies, Claims, PolicyClaims, read_claims
from oom_milp.proof.format_1 import formulation_of
from oom_milp.proof.member import exact_model
from oom_milp.proof.mixtures import Mixtures, check_tree
from oom_milp.proof.records import InvalidProof, require
from oom_milp.proof.tree import check_upper_bound, naming
from oom_milp.rational import Rational
from oom_milp.sets import Problem

COPIED_AT_ONCE = 2**20  # bytes


class Proved(NamedTuple):
    """One end of what a policy can do over the set."""

    value: Rational | None  # attained in a member; None if no member is given
    bound: Rational | None  # no member goes beyond it; None for an empty set


@dataclass(frozen=True)
class Verdict:
    """What a certificate proves. It is true in a condition only if the proof is valid.

    Attributes:
        fault: the first step that fails; None for a valid proof.
        value: some policy earns exactly this in some member; None if no member is given.
        upper_bound: no policy earns more in any member; None for an empty set.
        boxes, steps: how many were checked.
        policy: the policy that the certificate is about, if it is about one. `value` and `upper_bound` are then None.
        worst, best, regret: for that policy, each a `value` and a `bound`; None where the certificate says nothing.
        max_min_bound: of a pessimistic plan: no deterministic policy has a greater worst value.
    """

    fault: str | None = None
    value: Rational | None = None
    upper_bound: Rational | None = None
    boxes: int = 0
    steps: int = 0
    policy: Policy | None = None
    worst: Proved | None = None
    best: Proved | None = None
    regret: Proved | None = None
    max_min_bound: Rational | None = None

    @property
    def valid(self) -> bool:
        return self.fault is None

    def __bool__(self) -> bool:
        return self.valid


def check(problem: Problem, file: BinaryIO, objective: Objective) -> Verdict:
    """`objective` is that of a certificate which states no policy."""
    try:
        claims = read_claims(file)
        if isinstance(claims, PolicyClaims) and objective == OPTIMAL_VALUE:
            return _check_parts(problem, claims, file)
        return _check_search(problem, claims, objective, file)
    except InvalidProof as fault:
        return Verdict(str(fault))


def _check_search(problem: Problem, claims: Claims | PolicyClaims, objective: Objective, file: BinaryIO) -> Verdict:
    if isinstance(claims, PolicyClaims):
        raise InvalidProof(f"claims: they are about a policy, and not about {objective.name!r:.60}")
    require(claims.objective == objective.name, f"claims: they are about {claims.objective!r:.60}")
    value = _check_value(problem, claims, objective)
    return Verdict(None, value, *_check_bound(problem, claims, objective, file))


def _check_parts(problem: Problem, claims: PolicyClaims, file: BinaryIO) -> Verdict:
    policy, ends, boxes, steps = _policy(problem, claims.policy, "claims"), dict[str, Any](), 0, 0
    for part in claims.parts:
        objective = OF_POLICY[part.kind](policy)
        with naming(part.kind), _next_part(file, part.size) as own:
            require(part.kind not in ends, "it is given twice")
            found = _check_search(problem, read_claims(own), objective, own)
        ends[part.kind] = Proved(*(x and objective.sign * x for x in (found.value, found.upper_bound)))
        boxes, steps = boxes + found.boxes, steps + found.steps
    require(not file.read(1), "the file goes on after its last part")
    with naming("all policies"):
        bound = claims.all_policies and _check_all_policies(problem, claims.all_policies)
    return Verdict(boxes=boxes, steps=steps, policy=policy, max_min_bound=bound, **ends)


@contextmanager
def _next_part(file: BinaryIO, size: int) -> Iterator[Any]:
    """The next bytes as a file of their own, since a search's records run to the end of their file."""
    with SpooledTemporaryFile(COPIED_AT_ONCE * 64) as part:
        while left := size - part.tell():
            require(part.write(file.read(min(left, COPIED_AT_ONCE))), "the file is cut short")
        part.seek(0)
        yield part


def _check_all_policies(problem: Problem, claims: AllPolicies) -> Rational:
    members = [_member(problem, answer, f"member {k}") for k, answer in enumerate(claims.members)]
    claimed = mpq(claims.upper_bound)
    if members or claims.tree:
        require(members, "its tree has no members")
        check_tree(Mixtures(members), claims.tree, claimed)
    else:
        require(claimed >= problem.reward.exact.extremes()[1], "it has no tree, and an episode can beat its bound")
    return claimed


def _check_value(problem: Problem, claims: Claims, objective: Objective) -> Rational | None:
    if claims.value is None and claims.answer is None and claims.policy is None:
        return None
    if claims.value is None or claims.answer is None or claims.policy is None:
        raise InvalidProof("claims: value, answer and policy must come together")
    model = _member(problem, claims.answer, "lower bound")
    earned = objective.value(model, _policy(problem, claims.policy, "lower bound"))
    require(earned == mpq(claims.value), "lower bound: the policy does not earn the stated value")
    return mpq(claims.value)


def _member(problem: Problem, answer: list[str], place: str) -> POMDP:
    model = exact_model(problem, np.array([mpq(number) for number in answer], object))
    if model is None:
        raise InvalidProof(f"{place}: the model is not in the class, or not in the confidence set")
    for table in (model.initial, model.transition, model.emission):
        require(np.all(table >= 0) and np.all(table.sum(-1) == 1), f"{place}: the model is not stochastic")
    return model


def _policy(problem: Problem, actions: list[list[int]], place: str) -> Policy:
    _, A, O, H = problem.sizes
    whole = [len(step) for step in actions] == [O ** (h + 1) for h in range(H)]
    require(whole and max(map(max, actions)) < A, f"{place}: the policy is not one for this problem")
    return Policy(tuple(np.reshape(step, (O,) * (h + 1)) for h, step in enumerate(actions)))


def _check_bound(
    problem: Problem, claims: Claims, objective: Objective, file: BinaryIO
) -> tuple[Rational | None, int, int]:
    """The bound, and how many boxes and steps prove it."""
    least, most = objective.extremes(problem.reward.exact)
    if claims.price is not None:
        most = min(most, _ceiling(problem, objective, mpq(claims.price)))
    claimed = -math.inf if claims.upper_bound is None else mpq(claims.upper_bound)
    if claimed < most:
        work = check_upper_bound(_program(problem, claims, objective), file, claimed)
    else:  # No member reaches more. Steps, if there are any, must still be right.
        position, has_records = file.tell(), file.read(1)
        file.seek(position)
        work = check_upper_bound(_program(problem, claims, objective), file, math.inf) if has_records else (0, 0)
    return None if claims.upper_bound is None else min(max(claimed, least), most), *work


def _ceiling(problem: Problem, objective: Objective, price: Rational) -> Rational:
    counts = counts_of(problem)
    ceiling = None if counts is None else objective.ceiling(Lines(problem, counts, price))
    require(ceiling is not None, "claims: price: this problem has no ceiling from a likelihood")
    return ceiling


def _program(problem: Problem, claims: Claims, objective: Objective) -> Program:
    try:
        named = claims.formulation
        formulation = formulation_of(problem) if claims.format_version == 1 else Formulation.from_json(named or [])
        formulation.require_valid(problem)
    except InputError as error:
        raise InvalidProof(f"claims: formulation: {error}") from None
    return build_program(problem, formulation=formulation, objective=objective)
