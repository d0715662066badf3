"""The ceiling from a likelihood holds in every member at every price, and is close where the model says nothing."""

from dataclasses import replace

import numpy as np
import pytest
from exact_problems import Case
from gmpy2 import mpq
from lemmas import draw_problem, likelihood_set, pick
from policy_problems import some_policy

from oom_milp import POMDP, LogSum, Problem, Quantities, Request, plan
from oom_milp.formulation import OPTIMAL_VALUE
from oom_milp.formulation.ceiling import Lines, counts_of
from oom_milp.formulation.fixed_policy import OF_POLICY
from oom_milp.planners.pricing import falling_ceilings
from oom_milp.sets import ParametricClass, StatedSet

CASES = (
    Case((2, 2, 2, 3)),
    Case((2, 3, 3, 2), stationary=False),
    Case((3, 2, 2, 3), "zeros"),
    Case((2, 2, 2, 4), "some", by_action=True),
    Case((2, 2, 3, 1)),
)


@pytest.mark.parametrize("case", CASES)
def test_no_member_is_above_it(case):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        problem, answer = draw_problem(case, likelihood_set, rng)
        member, policy = problem.models.model(answer, problem.reward), some_policy(problem.sizes, seed)
        for objective in (OPTIMAL_VALUE, *(kind(policy) for kind in OF_POLICY.values())):
            lines = Lines(problem, counts_of(problem), pick(rng, 0, mpq(1, 1000), mpq(1, 30), 1, 100))
            ceilings = [objective.ceiling(lines), *(ceiling for ceiling, _ in falling_ceilings(problem, objective))]
            assert min(ceilings) >= objective.value(member, objective.witness(member))


def coin_after_each_action(episodes):
    """Each step shows the state, and the class is stepwise. So every law of the two observations is in it."""
    rng = np.random.default_rng(0)
    reward = np.array([[[0, 0], [0.3, 0.3]], [[0, 0], [1, 1]]])
    model = POMDP.of(
        horizon=2, initial=[0.5, 0.5], transition=[[[0.5, 0.5]] * 2] * 2, emission=np.eye(2), reward=reward
    )
    first, action, second = np.indices((2, 2, 2)).reshape(3, -1)
    counts = rng.multinomial(episodes, [1 / 8] * 8)
    chances = Quantities(model.sizes).probability(np.c_[first, second], action[:, None])
    confidence = StatedSet(model.sizes, (LogSum(chances, counts, episodes * np.log(1 / 4) - 10),))
    return Problem(ParametricClass(model.sizes, stationary=False), model.reward, confidence)


@pytest.mark.parametrize("kind", [None, *OF_POLICY])
def test_it_is_close_to_the_optimum_where_the_class_has_every_law(kind):
    problem = coin_after_each_action(10**4)
    objective = OPTIMAL_VALUE if kind is None else OF_POLICY[kind](some_policy(problem.sizes, 0))
    ceilings = [ceiling for ceiling, _ in falling_ceilings(problem, objective)]
    value = plan(problem, Request(gap=5e-4), objective).value
    assert ceilings == sorted(ceilings, reverse=True)
    assert value <= ceilings[-1] <= value + 0.002  # the set is more than ten times as wide


def test_it_does_not_depend_on_the_rewards_units():
    problem = coin_after_each_action(1000)
    *_, (ceiling, _) = falling_ceilings(problem, OPTIMAL_VALUE)
    for factor in (1e-9, 1e12):
        scaled = replace(problem, reward=problem.reward.mapped(lambda table, factor=factor: table * factor))
        *_, (found, _) = falling_ceilings(scaled, OPTIMAL_VALUE)
        assert float(found) == pytest.approx(float(ceiling) * factor)
