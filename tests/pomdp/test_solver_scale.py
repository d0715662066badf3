"""Penalties, shifts and units change what `solve` and its baselines give only as they must."""

import json
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from known_models import TIGER, random_model, seeded

from oom_milp.files import cassandra
from oom_milp.pomdp import POMDP, Reward, optimal_value, policy_value, solver
from oom_milp.pomdp.baselines import best_memoryless_policy, qmdp_policy, score, shortfall
from oom_milp.pomdp.solver import solve

FORBIDDEN = Path(__file__).with_name("forbidden-action.pomdp")
BARS = ("nowhere", "all states", "one state", "one observation", "trap", "trap from one state")


class Change(NamedTuple):
    """One more action, barred by a penalty; then a shift of every reward; then new units."""

    bar: str
    penalty: float
    shift: float
    scale: float

    def of(self, model):
        model = with_barred_action(model, self.bar, self.penalty)
        step, state = model.reward.step, model.reward.state + self.shift
        return replace(model, reward=Reward(self.scale * step, self.scale * state))

    def rounding(self, model):
        """What floats of this size lose in an episode, in the first units."""
        return 1e-8 + 1e-15 * abs(self.shift) * model.sizes.horizon


changes = st.builds(
    Change,
    st.sampled_from(BARS),
    st.sampled_from([1e20, 1e15, 1e12, 1e9, 1e6]),
    st.sampled_from([0, 1e9, -1e9, 1e6]),
    st.sampled_from([1, 1e-6, 1e9]),
)
seeds = st.integers(0, 10**6)


def small_model(seed, horizon):
    rewards = ["reward", "state_reward"]
    return random_model(seed, 3, 2, 2, horizon, rewards, emission=["plain", "action", "blank"][seed % 3])


def with_barred_action(model, bar, penalty):
    """Puts a new action first: a worse copy of the old first, which is also barred. So the optimum stays the same."""
    if bar == "nowhere":
        return model
    S, A, _, _ = model.sizes
    actions, states = [0, *range(A)], [*range(S), 0]  # the new last state is the trap
    transition = np.pad(model.transition[:, actions], [(0, 0), (0, 0), (0, 1), (0, 1)])
    transition[:, :, S, S] = 1
    step, state = model.reward.step[:, :, actions], model.reward.state[:, states][:, :, actions]
    state[:, :, 0] -= 0.25
    state[:, S] = -penalty
    if bar == "all states":
        state[:, :, 0] = -penalty
    elif bar == "one state":
        state[:, 0, 0] = -penalty
    elif bar == "one observation":
        step[:, 0, 0] = -penalty
    else:
        transition[:, 0, slice(None) if bar == "trap" else 0] = np.eye(S + 1)[S]
    emission = model.emission[:, actions][:, :, states]
    return POMDP(np.append(model.initial, 0), transition, emission, Reward(step, state))


@contextmanager
def meeting_at(step):
    """Beliefs, with their bounds, up to that step, and alpha-vectors after it."""
    with (
        mock.patch.object(solver._Search, "_expansion_cost", lambda search: 0 if len(search.layers) < step else 1e3),
        mock.patch.object(solver, "BOUND_ABOVE", 0),
    ):
        yield


def assert_optimum_is_kept(model, change, middle):
    optimum, H = solve(model).value, model.sizes.horizon
    with meeting_at(middle):
        solution = solve(change.of(model))
    unshifted = with_barred_action(model, change.bar, change.penalty)
    assert solution.policy.value(unshifted) == pytest.approx(optimum, abs=change.rounding(model))
    assert solution.value / change.scale - H * change.shift == pytest.approx(optimum, abs=5 * change.rounding(model))


def assert_exactly_optimal(model, change, middle):
    """Here the barred action is the best one wherever its penalty does not apply."""
    changed = change.of(model)
    state = changed.reward.state.copy()
    state[:, :, 0] += change.scale
    changed = replace(changed, reward=Reward(changed.reward.step, state))
    with meeting_at(middle):
        solution = solve(changed)
    exact, allowed = changed.exact(), change.scale * change.rounding(model)
    optimum = optimal_value(exact)
    assert optimum - policy_value(exact, solution.policy.tabulated(changed.sizes)) <= allowed
    assert solution.value == pytest.approx(float(optimum), abs=5 * allowed)


def assert_baselines_are_kept(model, change):
    changed, optimal = change.of(model), solve(model).policy
    unshifted, new_optimal = with_barred_action(model, change.bar, change.penalty), solve(changed).policy
    for baseline in (qmdp_policy, best_memoryless_policy):
        before, after = baseline(model), baseline(changed)
        assert after.value(unshifted) == pytest.approx(before.value(model), abs=change.rounding(model))
        expected = optimal.value(model) - before.value(model)
        found = shortfall(changed, new_optimal, after) / change.scale
        assert found == pytest.approx(expected, abs=change.rounding(model))


@settings(seeded, max_examples=20)
@given(seeds, changes, st.sampled_from([2, 4, 6]))
def test_the_optimum_changes_only_as_it_must(seed, change, middle):
    assert_optimum_is_kept(small_model(seed, 8), change, middle)


@settings(seeded, max_examples=20)
@given(seeds, changes, st.integers(0, 2))
def test_short_horizons_agree_with_rationals(seed, change, middle):
    assert_exactly_optimal(small_model(seed, 4), change, middle)


@settings(seeded, max_examples=15)
@given(seeds, changes)
def test_baselines_and_shortfalls_change_only_as_they_must(seed, change):
    assert_baselines_are_kept(small_model(seed, 5), change)


@pytest.mark.parametrize("penalty", ["1e3", "1e15", "1e20"])
def test_the_size_of_a_penalty_that_is_never_paid_does_not_matter(penalty):
    model = cassandra.parse(FORBIDDEN.read_text("utf-8").replace("1e15", penalty)).pomdp(20)
    solution = solve(model)
    assert solution.value == pytest.approx(2.3426221964, abs=1e-10)
    assert score(model, solution.policy) == pytest.approx(2.3426221964, abs=1e-10)


def test_a_penalty_on_top_of_a_larger_shift_does_not_become_the_centre():
    model = cassandra.parse(TIGER).discounted(1).pomdp(10)
    assert_optimum_is_kept(model, Change("all states", penalty=1e12, shift=1e12, scale=1), middle=0)


def test_a_small_shortfall_is_printed_beside_a_large_value(command, tmp_path):
    header, rewards = TIGER.split("R:", 1)
    entries = (line.rsplit(" ", 1) for line in f"R:{rewards}".splitlines())
    path = tmp_path / "shifted.pomdp"
    path.write_text(header + "\n".join(f"{cell} {int(reward) + 10**12}" for cell, reward in entries))
    _, out, _ = command("solve", path, "--horizon", 3, "--discount", 1, "--baselines", "--json")
    assert [row["shortfall"] for row in json.loads(out)["scores"]] == [0, pytest.approx(5.72, abs=1e-2)]


def test_a_shift_of_a_trajectory_reward_keeps_a_shortfall():
    model = random_model(0, 2, 2, 2, 3, ["trajectory_reward"])
    shifted = replace(model, reward=replace(model.reward, trajectory=model.reward.trajectory + 1e12))
    other = solve(random_model(1, 2, 2, 2, 3, ["trajectory_reward"])).policy.tabulated(model.sizes)
    expected = solve(model).value - score(model, other)
    assert expected > 0.1
    assert shortfall(shifted, solve(shifted).policy, other) == pytest.approx(expected, abs=1e-3)
