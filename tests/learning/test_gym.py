import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given
from known_models import models, random_model, seeded

from oom_milp.errors import InputError
from oom_milp.learning import learn
from oom_milp.pomdp import POMDP, Policy, optimal_policy, optimal_value, policy_value

gymnasium = pytest.importorskip("gymnasium")
from gymnasium import spaces  # noqa: E402
from gymnasium.utils.env_checker import check_env  # noqa: E402

from oom_milp.learning.gym import EnvironmentPlayer, environment, environment_task  # noqa: E402
from oom_milp.learning.gym_spaces import element_at, index_of, space_size  # noqa: E402


@seeded
@given(models())
def test_any_model_passes_check_env(model):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(environment(model))


@pytest.mark.parametrize("rewards", [("reward", "state_reward"), ("trajectory_reward",)])
def test_returns_average_to_the_value(rewards):
    model = random_model(5, 3, 2, 2, 3, rewards, stepwise=True, emission="action")
    env, policy, returns = environment(model), optimal_policy(model), []
    env.reset(seed=0)
    for _ in range(3000):
        seen, total, ended = [env.reset()[0]], 0, False
        while not ended:
            observation, reward, ended, _, _ = env.step(policy(seen))
            seen, total = [*seen, observation], total + reward
        returns.append(total)
    assert abs(np.mean(returns) - optimal_value(model)) < 4 * np.std(returns) / 3000**0.5
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_the_loop_learns_with_no_true_model():
    tables = {"transition": [[[0.9, 0.1], [0.8, 0.2]], [[0.2, 0.8], [0.1, 0.9]]], "emission": [[0.9, 0.1], [0.1, 0.9]]}
    hidden = POMDP.of(horizon=2, initial=[0.5, 0.5], reward=[0, 1], **tables)
    task = environment_task(environment(hidden), horizon=2, reward=[0, 1], alpha=0.5)
    first, second = (learn(task, iterations=256, planner="greedy", seed=3) for _ in range(2))
    assert first.optimal_value is None
    assert policy_value(hidden, first.rounds[-1].policy) == pytest.approx(optimal_value(hidden))
    assert (first.rounds[-1].after.triple_counts == second.rounds[-1].after.triple_counts).all()


@pytest.mark.parametrize(
    ("space", "size"),
    [
        (spaces.Discrete(3, start=-1), 3),
        (spaces.MultiDiscrete([[2, 3], [1, 2]], start=[[1, 0], [5, 0]]), 12),
        (spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiBinary(2)]), 12),
        (spaces.Dict(door=spaces.Discrete(2), key=spaces.Discrete(3)), 6),
    ],
)
def test_discrete_spaces_are_numbered(space, size):
    assert space_size(space) == size
    for index in range(size):
        assert space.contains(element_at(space, index)) and index_of(space, element_at(space, index)) == index


@pytest.mark.parametrize(
    ("space", "outside"),
    [
        (spaces.Discrete(3), [1.7, 3, -1, [1], "1", None, np.nan, np.inf]),
        (spaces.MultiDiscrete([3, 3]), [1, [1], [1, 0.5], [1, 3], [[1, 1]]]),
        (spaces.MultiBinary(2), [1, [0, 2]]),
        (spaces.Tuple([spaces.Discrete(2)]), [0, (0, 0), (0.5,)]),
        (spaces.Dict(door=spaces.Discrete(2)), [{"key": 0}, {"door": 0, "key": 0}]),
    ],
)
def test_an_observation_outside_its_space_is_refused(space, outside):
    env = gymnasium.Env()
    env.observation_space, env.action_space = space, spaces.Discrete(1)
    for observation in outside:
        env.reset = lambda seed, shown=observation: (shown, {})
        with pytest.raises(InputError, match="outside its observation_space"):
            EnvironmentPlayer(env, 1)(lambda seen: 0, np.random.default_rng(0))


def test_a_dict_is_numbered_by_its_sorted_keys_however_it_was_built():
    parts = {"key": spaces.Discrete(3), "door": spaces.Discrete(2)}
    for space in (spaces.Dict(parts), spaces.Dict(**parts), spaces.Dict(list(parts.items()))):
        assert index_of(space, {"key": 1, "door": 1}) == 4 and element_at(space, 2) == {"door": 0, "key": 2}


def test_a_continuous_space_is_refused():
    with pytest.raises(InputError, match=r"observation_space has Box.*not discrete"):
        environment_task(gymnasium.make("CartPole-v1"), horizon=2, reward=[0, 1])


def test_an_early_end_needs_a_rule():
    def play(after_end, steps=100):
        lake = gymnasium.make("FrozenLake-v1", desc=["SG"], is_slippery=False, max_episode_steps=steps)
        right = Policy(tuple(np.full((3,) * (h + 1), 2 * (steps > 1)) for h in range(4)))
        return EnvironmentPlayer(lake, 4, after_end)(right, np.random.default_rng(0))[0]

    assert play("repeat") == [0, 1, 1, 1]
    assert play("blank") == [0, 1, 2, 2]
    with pytest.raises(InputError, match="ended after 2 of 4 observations; pass after_end"):
        play(None)
    with pytest.raises(InputError, match="step limit"):
        play("repeat", steps=1)


def test_a_missing_gymnasium_gives_the_install_command():
    code = "import sys; sys.modules['gymnasium'] = None; import oom_milp.learning.gym"
    assert (
        "pip install gymnasium" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
