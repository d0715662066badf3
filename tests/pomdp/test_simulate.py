from collections import Counter

import numpy as np
import pytest
from small_models import deviations, paths, random_model, random_policy

from oom_milp.pomdp import policy_value
from oom_milp.pomdp.episodes import Episodes
from oom_milp.pomdp.simulate import FOLLOW, draw_episodes, multinomial, simulate, state_laws, triple_laws


@pytest.mark.parametrize("reward", ["reward", "state_reward", "trajectory_reward"])
def test_simulated_rewards_average_to_the_value(reward):
    model = random_model(3, S=3, by_action=True, reward=reward)
    policy = random_policy(3, model.sizes)
    earned = simulate(model, policy, 40_000, seed=1).rewards
    assert earned.mean() == pytest.approx(policy_value(model, policy), abs=4 * earned.std() / 200)


def test_the_seed_fixes_the_episodes():
    model = random_model(0)
    first, again, other = (simulate(model, random_policy(0, model.sizes), 50, seed).states for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_state_laws_are_sums_over_paths():
    model = random_model(4, S=3, by_action=True)
    policy, expected = random_policy(4, model.sizes), np.zeros((3, 3))
    for chance, states, _, _ in paths(model, policy):
        expected[range(3), states] += chance
    assert state_laws(model, policy) == pytest.approx(expected)


def test_triple_laws_are_sums_over_paths():
    model = random_model(5, H=5)
    policy = random_policy(5, model.sizes)
    laws = triple_laws(model, policy)
    for h, previous, a in [(0, 1, 0), (1, 0, 1), (2, 1, 1), (3, 1, 0)]:
        expected = np.zeros((2, 2, 2))
        for chance, _, seen, _ in paths(model, policy, {h - 1: previous, h: a}):
            expected[(0, *seen)[h : h + 3]] += chance
        assert laws[h, previous, a] == pytest.approx(expected)


def test_drawn_counts_follow_the_law_of_episodes():
    model, times = random_model(6, S=3, H=4, by_action=True), 10**9
    policy, law = random_policy(6, model.sizes), Counter()
    for chance, _, seen, played in paths(model, policy, {1: 1}):
        law[seen, played[:-1]] += chance
    drawn = draw_episodes(model, policy, np.array([[FOLLOW, 1, FOLLOW, FOLLOW]]), times, np.random.default_rng(0))
    chances = np.array([law[tuple(seen), tuple(played)] for seen, played in zip(*drawn[:2], strict=True)])
    assert drawn.counts.sum() == times
    assert deviations(drawn.counts, times, chances).max() < 4.5


def test_an_impossible_outcome_is_never_drawn():
    rng = np.random.default_rng(0)
    chances = np.pad(rng.dirichlet(np.ones(5), 200), ((0, 0), (0, 1)))
    counts = multinomial(rng, 2**52, chances)
    assert not counts[:, -1].any() and (counts.sum(1) == 2**52).all()


def test_merging_adds_repeats_and_drops_zeros():
    episodes = Episodes(
        np.array([[1, 0], [0, 1], [1, 0], [0, 0]]), np.array([[0], [1], [0], [0]]), np.array([2, 1, 3, 0])
    )
    assert [part.tolist() for part in Episodes.merged([episodes])[:3]] == [[[0, 1], [1, 0]], [[1], [0]], [1, 5]]
