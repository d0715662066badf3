"""The quantities that the proof speaks of, recomputed from the true model, the planned model and the policy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from oom_milp.errors import InputError
from oom_milp.learning.audit.records import Recovery, Term
from oom_milp.learning.records import Round, Run
from oom_milp.pomdp import POMDP, Policy, optimal_value, policy_value
from oom_milp.pomdp.assumptions import RANK_TOLERANCE
from oom_milp.pomdp.operators import first_law, operators
from oom_milp.pomdp.simulate import state_laws

POLICIES_KEPT = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """One round, as a link or a user's inequality sees it.

    In the arrays, s is the state before step h, for the H - 1 steps that have an operator. Before the first step
    there is only s = 0, and only the previous action 0.
    """

    round: Round
    truth: POMDP
    optimal_value: float
    true_value: float  # of the policy in the true model
    occupancy: np.ndarray  # [h, s]: the chance of s under the policy
    visits: np.ndarray  # [h, s]: the occupancy, summed over the iterations before the round

    @property
    def model(self) -> POMDP | None:
        """The planned model. None if the planner found no member."""
        return self.round.plan.model

    @property
    def policy(self) -> Policy:
        return self.round.policy

    @property
    def iterations(self) -> int:
        """k: those before the round."""
        return self.round.first_iteration - 1

    @property
    def gap(self) -> float:
        """eta, as the planner claims it. A heuristic claims none, and is allowed none."""
        return self.round.plan.gap or 0.0

    @property
    def suboptimality(self) -> float:
        return self.optimal_value - self.true_value

    @cached_property
    def planned_value(self) -> float:
        return float(policy_value(self._planned, self.policy))

    @property
    def difference(self) -> float:
        """The policy's value in the planned model, minus its value in the true one."""
        return self.planned_value - self.true_value

    @property
    def resolution(self) -> float:
        """How far rounding can move the differences between this round's values."""
        planned = [] if self.model is None else [self.planned_value]
        return self.truth.reward.resolution(self.optimal_value, self.true_value, *planned)

    @property
    def _planned(self) -> POMDP:
        if self.model is None:
            raise InputError(f"round {self.round.index} has no planned model")
        return self.model

    @cached_property
    def first_error(self) -> float:
        """|b_0 - b_0*|_1."""
        return float(abs(first_law(self._planned) - first_law(self.truth)).sum())

    @cached_property
    def operator_differences(self) -> np.ndarray:
        """B - B*, as [h, a, o, next o, j]."""
        return operators(self._planned) - operators(self.truth)

    @cached_property
    def directions(self) -> np.ndarray:
        """[h, previous a, s, o]: the true law of step h's observation, O T(previous a) e_s."""
        S, A, O, H = self.truth.sizes
        laws = np.zeros((H - 1, A, S, O))
        laws[:1, 0, 0] = first_law(self.truth)
        laws[1:] = self.truth.transition[:-1] @ self.truth.emission[1:-1]
        return laws

    @cached_property
    def errors(self) -> np.ndarray:
        """[h, a, previous a, o, s]: |(B - B*)(a, o) O T(previous a) e_s|_1."""
        return abs(np.einsum("haoij,hpsj->haposi", self.operator_differences, self.directions)).sum(-1)

    @cached_property
    def weighted_errors(self) -> np.ndarray:
        """`errors`, each times the occupancy of its state."""
        return self.errors * self.occupancy[:, None, None, None]

    @property
    def total_error(self) -> float:
        """W: the first error and all the weighted errors."""
        return self.first_error + float(self.weighted_errors.sum())

    @cached_property
    def mean_pairs(self) -> np.ndarray:
        """[h, previous a, o, previous o]: the true N, averaged over the policies played so far."""
        S, _, O, H = self.truth.sizes
        shown = np.zeros((H - 1, S, O))
        shown[:1, 0, 0], shown[1:] = 1, self.truth.emission[:-2, 0]
        pairs = np.einsum("hpso,hs,hsl->hpol", self.directions, self.visits / max(self.iterations, 1), shown)
        pairs[:1] = pairs[:1, :1]  # the first step is probed once for each previous action, which has no effect
        return pairs

    def largest_terms(self, count: int) -> tuple[Term, ...]:
        weighted, terms = self.weighted_errors, []
        for place in np.argsort(-weighted, None, kind="stable")[: min(count, np.count_nonzero(weighted))]:
            h, a, previous, o, s = index = tuple(map(int, np.unravel_index(place, weighted.shape)))
            sizes = float(self.errors[index]), float(self.occupancy[h, s])
            terms.append(Term(h, a, previous if h else None, o, s if h else None, *sizes))
        return tuple(terms)

    def recovery(self) -> tuple[Recovery, ...]:
        _, A, O, H = self.truth.sizes
        side_by_side = self.mean_pairs.swapaxes(1, 2).reshape(H - 1, O, A * O)
        # A state that was visited once has a share of only 1 / k, so rounding alone is taken for zero.
        tolerance = max(RANK_TOLERANCE / max(self.iterations, 1), 1e-14)
        ranks = (np.linalg.svd(side_by_side, compute_uv=False) > tolerance).sum(1)
        worst = np.linalg.norm(self.operator_differences, axis=(3, 4)).max((1, 2))
        weighted = self.weighted_errors.sum((1, 2, 3, 4))
        return tuple(map(Recovery, range(H - 1), ranks.tolist(), worst.tolist(), weighted.tolist()))


def evidence_of(run: Run, truth: POMDP) -> Iterator[Evidence]:
    S, _, _, H = truth.sizes

    @lru_cache(POLICIES_KEPT)
    def outcome(policy: Policy) -> tuple[float, np.ndarray]:
        return float(policy_value(truth, policy)), np.vstack([np.eye(1, S), state_laws(truth, policy)])[: H - 1]

    optimum, visits = float(optimal_value(truth)), np.zeros((H - 1, S))
    for each in run.rounds:
        value, occupancy = outcome(each.policy)
        yield Evidence(each, truth, optimum, value, occupancy, visits)
        visits = visits + each.iterations * occupancy
