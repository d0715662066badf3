import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, strategies as st
from known_models import TIGER, models, plain_value, random_model, seeded
from scipy.optimize import linprog

from oom_milp.errors import InputError
from oom_milp.files import cassandra
from oom_milp.pomdp import POMDP, Policy, optimal_policy, optimal_value, policy_value, solver
from oom_milp.pomdp.baselines import best_memoryless_policy, qmdp_policy, score
from oom_milp.pomdp.beliefs import distinct
from oom_milp.pomdp.envelope import envelope
from oom_milp.pomdp.graph import PolicyGraph
from oom_milp.pomdp.solver import solve


def assert_solved(model, optimum):
    solution = solve(model)
    assert solution.value == pytest.approx(optimum, abs=1e-8)
    assert solution.policy.value(model) == pytest.approx(optimum, abs=1e-8)
    assert policy_value(model, solution.policy.tabulated(model.sizes)) == pytest.approx(optimum, abs=1e-8)


@seeded
@given(models())
def test_every_method_agrees_with_plain_recursion(model):
    optimum = plain_value(model)
    assert_solved(model, optimum)
    assert optimal_value(model) == pytest.approx(optimum)
    exact = model.exact()
    assert policy_value(exact, optimal_policy(exact)) == optimal_value(exact) == plain_value(exact)


@seeded
@given(models(longest=6, trajectory=False), st.integers(0, 5))
def test_the_two_sides_may_meet_at_any_step_with_bounds_on(model, middle):
    def cost(search):
        return 0 if len(search.layers) < middle else 1e3

    with (
        mock.patch.object(solver._Search, "_expansion_cost", cost),
        mock.patch.object(solver, "BOUND_ABOVE", 0),
    ):
        assert_solved(model, optimal_value(model))


def test_a_long_horizon_approaches_the_known_value_of_tiger():
    model = cassandra.parse(TIGER).pomdp(400)
    solution = solve(model)
    assert solution.value == pytest.approx(19.371368, abs=1e-5)
    assert solution.policy.value(model) == pytest.approx(solution.value)
    assert solution.policy.nodes < 10 * 400


def test_a_huge_penalty_does_not_blur_small_rewards():
    model = random_model(3, 3, 3, 2, 8, ["state_reward"], emission="blank")
    reward = model.reward.state.copy()
    reward[:, 0, 0] = -1e12
    model = POMDP.of(horizon=8, **model.tables(), state_reward=reward)
    with mock.patch.object(solver._Search, "_expansion_cost", lambda search: 1e3):
        assert_solved(model, optimal_value(model))


def test_a_hopeless_model_is_refused():
    with pytest.raises(InputError, match=r"horizon 2000 .* try `horizon=\d+`"):
        solve(random_model(0, 20, 5, 10, 2000, ["state_reward"]), time_limit=1)


@seeded
@given(st.integers(0, 10**6), st.integers(2, 5), st.booleans())
def test_the_envelope_keeps_what_is_needed_and_little_else(seed, states, coarse):
    vectors = np.random.default_rng(seed).normal(size=(12, states)).round(0 if coarse else 9)
    search = envelope(vectors)
    with pytest.raises(StopIteration) as finished:
        while True:
            next(search)
    kept = finished.value.value.tolist()

    def gain(vector, others):
        rows = np.column_stack([others - vector, np.ones(len(others))])
        bounds = [(0, 1)] * states + [(None, 1)]
        return -linprog([0] * states + [-1], rows, np.zeros(len(rows)), [[1] * states + [0]], [1], bounds).fun

    assert all(gain(vectors[k], vectors[kept]) < 1e-7 for k in range(12) if k not in kept)
    assert all(gain(vectors[k], np.delete(vectors, k, 0)) > -1e-7 for k in kept)


def test_merging_ignores_rounding_but_not_small_chances_or_tags():
    beliefs = np.array([[0.3, 0.7], [0.1 + 0.2, 0.7], [1, 0], [1, 1e-300], [0.3, 0.7]])
    kept, index = distinct(beliefs, np.array([0, 0, 0, 0, 1]))
    assert kept[index].tolist() == [0, 0, 2, 3, 4]


@seeded
@given(models(), st.integers(0, 99))
def test_a_graph_has_the_value_of_its_table(model, seed):
    random = np.random.default_rng(seed)
    policy = Policy.of(model.sizes, lambda seen: random.integers(model.sizes.actions))
    assert PolicyGraph.of(policy).tabulated(model.sizes) == policy
    assert score(model, PolicyGraph.of(policy, model)) == pytest.approx(score(model, policy))
    assert score(model, policy.__call__) == score(model, policy)


def test_a_graph_with_a_gap_is_not_scored():
    blind = random_model(1, 2, 2, 2, 2, emission="blank")
    seeing = POMDP.of(horizon=2, initial=[1], transition=[[[1]], [[1]]], emission=[[0.5, 0.5]], reward=[0, 1])
    with pytest.raises(InputError, match="no action for observation '1' at step 1"):
        solve(blind).policy.value(seeing)


@seeded
@given(models(longest=4, trajectory=False))
def test_qmdp_follows_its_definition(model):
    S, A, O, H = model.sizes

    def visible(h, s, o, a):
        now = model.reward.step[h, o, a] + (0 if model.reward.state is None else model.reward.state[h, s, a])
        if h == H - 1:
            return now
        return now + sum(
            model.transition[h, a, s, t] * model.emission[h + 1, a, t, seen] * table[h + 1][t, seen].max()
            for t, seen in np.ndindex(S, O)
        )

    table = {}
    for h in reversed(range(H)):
        table[h] = np.reshape([visible(h, *index) for index in np.ndindex(S, O, A)], (S, O, A))
    expected = plain_value(model, lambda h, joint, o: (joint @ table[h][:, o]).argmax())
    assert qmdp_policy(model).value(model) == pytest.approx(expected)


@pytest.mark.parametrize("beam", [1, 100])
@pytest.mark.parametrize("seed", range(12))
def test_the_best_memoryless_policy_is_the_best_of_all(seed, beam):
    model = random_model(seed, 3, 2, 2, 4, ["reward", "state_reward"], seed % 2, ["plain", "action", "blank"][seed % 3])
    tables = np.reshape(list(itertools.product(range(2), repeat=8)), (-1, 4, 2))
    policies = (Policy(tuple(np.broadcast_to(t[h], (2,) * (h + 1)) for h in range(4))) for t in tables)
    with mock.patch("oom_milp.pomdp.baselines.BEAM", beam):
        found = best_memoryless_policy(model)
    assert found.value(model) == pytest.approx(max(policy_value(model, policy) for policy in policies))


def test_baselines_refuse_a_trajectory_reward():
    for baseline in (qmdp_policy, best_memoryless_policy):
        with pytest.raises(InputError, match="trajectory_reward"):
            baseline(random_model(0, 2, 2, 2, 2, ["trajectory_reward"]))
