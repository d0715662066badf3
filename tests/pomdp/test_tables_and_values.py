import itertools
import re

import numpy as np
import pytest
from hypothesis import given
from small_models import paths, random_model, random_policy, seeded, seeds

from oom_milp.errors import InputError
from oom_milp.pomdp import POMDP, Names, Policy, Sizes, optimal_policy, optimal_value, policy_value

GOOD = {
    "horizon": 2,
    "initial": [0.5, 0.5],
    "transition": [[[1, 0], [0, 1]]],
    "emission": [[0.9, 0.1], [0.2, 0.8]],
    "reward": [0, 1],
}
REWARDS = ["reward", "state_reward", "trajectory_reward"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"emission": [[0.9, 0.1], [0.2, 0.7]]}, "emission[1] sums to 0.9"),
        ({"transition": [[[1.5, -0.5], [0, 1]]]}, "transition[0][0][1] is -0.5"),
        ({"initial": [np.nan, 1]}, "initial[0] is nan"),
        ({"initial": [0.5, None]}, "initial[1] is null"),
        ({"initial": [0.5, "half"]}, "initial[1] is 'half'"),
        ({"initial": None}, "initial is missing"),
        ({"emission": [[0.9, 0.1], [1]]}, "emission[1] has 1 entries"),
        ({"transition": [[1, 0], [0, 1]]}, "transition has shape (2, 2)"),
        ({"reward": [0, 1, 2]}, "reward has shape (3,)"),
        ({"reward": None}, "reward is missing"),
        ({"horizon": 0}, "horizon is 0"),
        ({"horizon": 10**12}, "more than 100,000,000 entries"),
        ({"names": Names(states=("a", "a"))}, "states[1] repeats"),
    ],
)
def test_bad_tables_are_named(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        POMDP.of(**GOOD | change)


@pytest.mark.parametrize("reward", REWARDS)
@seeded
@given(seeds)
def test_a_policy_value_is_the_sum_over_paths(reward, seed):
    model = random_model(seed, by_action=True, reward=reward)
    policy, known, steps = random_policy(seed, model.sizes), model.reward, range(3)
    earned = {
        "reward": lambda s, o, a: known.step[steps, o, a].sum(),
        "state_reward": lambda s, o, a: known.state[steps, s, a].sum(),
        "trajectory_reward": lambda s, o, a: known.trajectory[tuple(np.ravel([o, a], "F"))],
    }[reward]
    expected = sum(chance * earned(*path) for chance, *path in paths(model, policy))
    assert policy_value(model, policy) == pytest.approx(expected)
    assert float(policy_value(model.exact(), policy)) == pytest.approx(expected)


@pytest.mark.parametrize("reward", REWARDS)
@seeded
@given(seeds)
def test_the_optimum_is_the_best_of_all_policies(reward, seed):
    model = random_model(seed, S=3, H=2, by_action=True, reward=reward)
    every = (Policy((np.array(a[:2]), np.reshape(a[2:], (2, 2)))) for a in itertools.product(range(2), repeat=6))
    best = max(policy_value(model, policy) for policy in every)
    assert optimal_value(model) == pytest.approx(best)
    assert policy_value(model, optimal_policy(model)) == pytest.approx(best)


@pytest.mark.parametrize("reward", REWARDS)
def test_the_optimal_policy_earns_the_optimum_in_a_deep_tree(reward):
    model = random_model(2, H=5, reward=reward)
    assert policy_value(model, optimal_policy(model)) == pytest.approx(optimal_value(model))


def test_a_trajectory_reward_may_be_a_function():
    model = POMDP.of(**GOOD | {"reward": None, "trajectory_reward": lambda seen, played: sum(seen)})
    assert optimal_value(model) == pytest.approx(optimal_value(POMDP.of(**GOOD)))


def test_a_rational_model_is_exactly_stochastic():
    exact = random_model(0, S=3).exact()
    assert all((table.sum(-1) == 1).all() for table in (exact.transition, exact.emission))


def test_a_policy_is_refused_outside_its_sizes():
    with pytest.raises(InputError, match=r"plays 2 after \[0\]"):
        Policy.of(Sizes(2, 2, 2, 2), lambda seen: 2)
    with pytest.raises(InputError, match="too large a history tree"):
        Policy.of(Sizes(2, 2, 2, 25), lambda seen: 0)
