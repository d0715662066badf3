"""The formulation that a certificate of format 1 refers to.

Such a file does not name its reformulations, so the choices of release 0.1.0 are worked out again here. These numbers
are part of that format, and must never change.
"""

from __future__ import annotations

import numpy as np

from oom_milp.formulation import Formulation
from oom_milp.formulation.basis import fitted_bases
from oom_milp.formulation.candidates import Candidates
from oom_milp.formulation.confidence import Constraints
from oom_milp.formulation.histories import OperatorProducts
from oom_milp.formulation.operators import SquareOperators, TallOperators
from oom_milp.formulation.policy import BackwardInduction
from oom_milp.formulation.reformulation import Reformulation
from oom_milp.formulation.states import StateProbabilities
from oom_milp.formulation.symmetry import LastStateShown, SortedStates
from oom_milp.formulation.tables import UnknownEntries
from oom_milp.formulation.two_by_two import TwoByTwo
from oom_milp.proof.records import InvalidProof
from oom_milp.sets import FiniteClass, LikelihoodSet, MomentSet, Problem

BASIS_GRID, POWER_STEPS = 256, 8
WIDE_IF_STATIONARY, WIDE_IF_STEPWISE = 0.15, 0.4


def formulation_of(problem: Problem) -> Formulation:
    models, confidence, (S, _, O, _) = problem.models, problem.confidence, problem.sizes
    if isinstance(models, FiniteClass):
        return Formulation((Candidates(),))
    if isinstance(confidence, MomentSet):
        shown, has_operators, samples = confidence.alpha == 1, confidence.iterations > 0, _moment_samples(confidence)
        closed = has_operators and not shown
        wide = confidence.gamma >= (WIDE_IF_STATIONARY if models.stationary else WIDE_IF_STEPWISE)
    elif isinstance(confidence, LikelihoodSet):
        shown = has_operators = wide = False
        closed = models.stationary and confidence.episodes > 0
        samples = [(confidence.counts @ np.eye(O, dtype=int)[step])[None] for step in confidence.observations.T]
    else:
        raise InvalidProof("claims: format 1 has no certificates for this kind of set")

    bases = fitted_bases(samples, models.stationary, BASIS_GRID, POWER_STEPS)
    chain: list[Reformulation] = [LastStateShown()] if LastStateShown().applies(problem, []) else []
    if by_operators := closed and models.all_unknown and S == O == 2:
        chain.append(TwoByTwo(bases))
    else:
        chain += [UnknownEntries(shown), SortedStates()] if models.all_unknown else [UnknownEntries(shown)]
        if has_operators:
            chain.append(SquareOperators(bases) if S == O else TallOperators(bases))
            by_operators = any(entry.slopes for entry in models.emission.flat)
    histories = OperatorProducts() if by_operators else StateProbabilities()
    capped = not by_operators or S < O or wide
    return Formulation((*chain, histories, Constraints(cut=not by_operators), BackwardInduction(capped)))


def _moment_samples(confidence: MomentSet) -> list[np.ndarray]:
    """A step's observation is the last of one block's triples, and the middle of the next block's."""
    triples, O = confidence.triple_counts, len(confidence.first_counts)
    as_last = [confidence.first_counts[None], *(step.reshape(-1, O) for step in triples)]
    as_middle = [*(step.sum(4).reshape(-1, O) for step in triples), np.zeros((0, O), int)]
    return [np.vstack(pair) for pair in zip(as_last, as_middle, strict=True)]
