"""Which formulation suits a problem. Only speed depends on this file: every choice is checked before it is used."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from oom_milp.formulation.basis import BasisChoice, fitted_bases
from oom_milp.formulation.belief_graph import BeliefGraph
from oom_milp.formulation.candidates import Candidates
from oom_milp.formulation.chain import Formulation
from oom_milp.formulation.confidence import Constraints, likelihood_terms
from oom_milp.formulation.emission_range import EmissionRange, held_near
from oom_milp.formulation.frequencies import FrequencyIntervals, Outcomes
from oom_milp.formulation.histories import OperatorProducts
from oom_milp.formulation.operators import SquareOperators, TallOperators
from oom_milp.formulation.policy import BackwardInduction
from oom_milp.formulation.reformulation import Reformulation
from oom_milp.formulation.sharing import SharedSubtrees
from oom_milp.formulation.stakes import BarredActions
from oom_milp.formulation.states import StateProbabilities
from oom_milp.formulation.symmetry import LastStateShown, SortedStates
from oom_milp.formulation.tables import UnknownEntries
from oom_milp.formulation.two_by_two import TwoByTwo
from oom_milp.program.writer import require_room
from oom_milp.sets import FiniteClass, LogSum, ParametricClass, Problem
from oom_milp.sets.statement import Expression
from oom_milp.sets.statement.quantities import Probability

BASIS_GRID, POWER_STEPS = 256, 8
SAMPLE_SIZE = 10**6  # frequencies are turned back into counts of this many, to fit a basis
WIDE_IF_STATIONARY, WIDE_IF_STEPWISE = 0.15, 0.4  # radii of the operators' balls
LARGEST_ALLOWANCE = 0.5  # a larger divergence from a frequency rules out little
MOST_INTERVALS = 150  # sets of outcomes that get rows
FEW_NODES = 500  # of the belief graph; with more, it pays to find out which ones matter
PENALTY = 100  # rewards that range this many times as far as the optimal value can


def choose_formulation(problem: Problem, exact: bool = True) -> Formulation:
    """Unless it must be `exact`, one for a long horizon overstates optimal values, until it is `focused` on a model."""
    models, statement, (S, _, O, _) = problem.models, problem.statement, problem.sizes
    if isinstance(models, FiniteClass):
        return Formulation((Candidates(),))
    require_room(sum(x.size for x in statement.expressions if x.operation == "operators"))
    chain: list[Reformulation] = []

    def add(reformulation: Reformulation) -> bool:
        if applies := reformulation.applies(problem, chain):
            chain.append(reformulation)
        return applies

    uses_operators, shown = "operators" in statement.operations, statement.alpha == 1
    add(LastStateShown())
    samples = _samples(problem)
    bases = () if samples is None else _bases(problem, samples)
    detached = uses_operators and S > 2  # with two states, the tables are pinned as soon as the operators are
    by_operators = not shown and (add(TwoByTwo(bases)) or add(EmissionRange(bases, detached)))
    if not by_operators:
        add(UnknownEntries(whole_emissions=shown))
        add(SortedStates())
        if uses_operators:
            add(SquareOperators(bases, detached) if S == O else TallOperators(bases))
            # The data pin the operators. They pin the states' probabilities too only if the emissions are known.
            by_operators = any(entry.slopes for entry in models.emission.flat)
    by_operators = by_operators and add(OperatorProducts())
    if not by_operators:
        add(StateProbabilities())
    constraints = Constraints(cut=not by_operators, shared=True)
    add(replace(constraints, merged=constraints.cut and _merging_pays(problem, constraints)))
    intervals = FrequencyIntervals(not by_operators, True, ())
    by_frequencies = add(replace(intervals, kept=_telling(intervals.outcomes(problem)))) and all(
        table.all() for table in models.possible
    )
    wide = (statement.operator_radius or 0) >= (WIDE_IF_STATIONARY if models.stationary else WIDE_IF_STEPWISE)
    # Caps help where the data pin the operators little. Elsewhere they only slow the search.
    induction = BackwardInduction(capped=not by_operators or S < O or wide, barred=_bars_pay(problem, models))
    sharing = SharedSubtrees(induction.barred)
    if sharing.applies(problem, chain) and not exact and _has_many_nodes(problem, models):
        add(replace(sharing, tree=""))
    elif sharing.applies(problem, chain) and not models.declares_nothing and not by_frequencies:
        add(sharing)
    else:
        _refuse_if_plainly_too_large(problem, models)
        if not (by_frequencies and S > 1 and add(replace(induction, by_frequencies=True))):
            add(induction)
    return Formulation(tuple(chain))


def _merging_pays(problem: Problem, constraints: Constraints) -> bool:
    """Two ways to write one probability tighten each other's envelopes, so a few are worth keeping."""
    sums = [x for x in problem.statement.constraints if isinstance(x, LogSum) and isinstance(x.terms, Probability)]
    apart, merged = (
        sum(len(likelihood_terms(problem, logs, replace(constraints, merged=merged))) for logs in sums)
        for merged in (False, True)
    )
    return 2 * merged < apart


def _telling(outcomes: list[Outcomes]) -> tuple[int, ...]:
    """The places of those whose frequencies say most."""
    places = sorted(range(len(outcomes)), key=lambda place: outcomes[place].allowance)[:MOST_INTERVALS]
    return tuple(sorted(place for place in places if outcomes[place].allowance < LARGEST_ALLOWANCE))


def _bars_pay(problem: Problem, models: ParametricClass) -> bool:
    stakes, (least, most) = BarredActions.of(models, problem.reward), problem.reward.exact.extremes()
    return stakes.bars_any or most - least > PENALTY * stakes.value_range


def _samples(problem: Problem) -> list[np.ndarray] | None:
    """For each step, counts [vector, o] of its observation, from the set's own data. None if it has none."""
    (_, _, O, H), statement = problem.sizes, problem.statement
    samples = [[np.zeros((0, O), int)] for _ in range(H)]
    for expression in statement.expressions:
        if expression.operation == "operators":
            for h, vectors in _vectors_round(problem, expression):
                frequencies = abs(vectors.astype(float).reshape(-1, O)) / (expression.operands[0].magnitude or 1)
                samples[h].append(np.round(np.minimum(frequencies, 1) * SAMPLE_SIZE).astype(int))
    for logs in statement.constraints:
        if isinstance(logs, LogSum) and isinstance(logs.terms, Probability) and len(logs.terms):
            counts = np.round(logs.weights.floats / logs.total * SAMPLE_SIZE).astype(int)
            seen, played, *_ = logs.terms.detail
            for h, step in enumerate(samples[: seen.shape[1]]):
                before = np.maximum(played[:, h - 1] * O + seen[:, h - 1], 0) if h else 0
                step.append(np.zeros((problem.sizes.actions * O, O), int))
                np.add.at(step[-1], (before, np.maximum(seen[:, h], 0)), counts * (seen[:, h] >= 0))
    has_laws = any(x.size and x.operation in ("first_law", "probability") for x in statement.expressions)
    has_data = has_laws or any(len(step) > 1 for step in samples)
    return [np.vstack(step) for step in samples] if has_data else None


def _vectors_round(problem: Problem, images: Expression) -> Iterator[tuple[int, np.ndarray]]:
    """Steps, each with vectors [..., o] over its observation: those that operators act on, or their known images."""
    h, held = images.detail, None if problem.models.stationary else held_near(problem.statement, images)
    yield h, np.moveaxis(images.operands[0].detail, 2, -1)
    # The first step has only one vector to act on, which shows no direction, and the last step has none.
    if held and h == 0:
        yield h, np.moveaxis(held[0], 2, -1)
    if held and h == problem.sizes.horizon - 2:
        yield h + 1, np.moveaxis(held[0], 3, -1)


def _bases(problem: Problem, samples: list[np.ndarray]) -> tuple[BasisChoice, ...]:
    if len(samples) > 1 and not len(samples[-1]):  # no operator acts on the last observation
        samples = [*samples[:-1], samples[-2]]
    return fitted_bases(samples, problem.models.stationary, BASIS_GRID, POWER_STEPS)


def _has_many_nodes(problem: Problem, models: ParametricClass) -> bool:
    """The last step's count only if it has rewards on states, for otherwise they need no variables."""
    steps = problem.sizes.horizon - (problem.reward.state is None)
    nodes = BeliefGraph.of(models, problem.reward).walk(lambda node: node.step < steps)
    return any(islice((node for node in nodes if node.step < steps), FEW_NODES, None))


def _refuse_if_plainly_too_large(problem: Problem, models: ParametricClass) -> None:
    """If no observation can reveal the state, every history has variables of its own. This spares counting them."""
    S, A, O, H = problem.sizes
    steps = H - 1 if problem.reward.transition is None else H - 2
    if S > 1 and models.possible.emission[:-1].all():
        require_room((5 if A > 1 else 2) * (A * O) ** steps)
