"""A useless action, a shift or a factor changes what plan, compare, learn and audit give only as it must."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import Phase, given, settings, strategies as st
from small_models import seeded, seeds

from oom_milp import (
    POMDP,
    FiniteClass,
    Instance,
    LikelihoodSet,
    MomentSet,
    ParametricClass,
    Policy,
    Problem,
    Reward,
    Sizes,
    Status,
    Task,
    audit,
    compare,
    learn,
    optimal_value,
    plan,
    policy_value,
    read_model,
)
from oom_milp.files import cassandra

H, USELESS = 3, 2
SHAPES = {"reward": (2, 2), "trajectory": (2, 2) * H, "state": (2, 2), "one state": (2, 2), "transition": (2, 2, 2, 1)}
CASES = [("moments", "reward"), ("moments", "trajectory"), *(("likelihood", where) for where in SHAPES)]
few = settings(seeded, max_examples=2, phases=[Phase.generate])


class Change(NamedTuple):
    """Each reward r becomes factor * (r + shift). With a penalty, a third action is action 0 at that extra cost."""

    factor: float = 1.0
    shift: float = 0.0
    penalty: float | None = None

    @property
    def actions(self):
        """What each action does."""
        return [0, 1] if self.penalty is None else [0, 1, 0]

    def rewards(self, table, where):
        axes = {"trajectory": range(1, 2 * H, 2), "transition": [0]}.get(where, [1])
        table = self.factor * (table + self.shift)
        for axis in axes:
            table = table.take(self.actions, axis)
            if self.penalty is not None:
                np.moveaxis(table, axis, 0)[USELESS, 1 if where == "one state" else ...] -= self.penalty * self.factor
        return {"reward" if where == "reward" else f"{where.split()[-1]}_reward": table}

    def undone(self, value, where):
        return value / self.factor - self.shift * {"trajectory": 1, "transition": H - 1}.get(where, H)

    @property
    def rounding(self):
        return 1e-8 + 1e-13 * abs(self.shift)


# Hypothesis begins with the first of each list, so those are harsh.
factors, shifts, penalties = [1e-6, 1e9, 1e-3, 1, 1e4], [1e3, 0, -3, -1e6], [1e20, None, 1e9, 1e4, 10, 0.01]
changes = st.builds(Change, *map(st.sampled_from, (factors, shifts, penalties)))


def instance(seed, where, finite, change):
    """Each action has an unknown chance of leaving state 0."""
    rng = np.random.default_rng(seed)
    rewards, back = change.rewards(rng.random(SHAPES[where]).round(2), where), rng.random(2).round(2)
    known = {"initial": [0.5, 0.5], "emission": [[0.9, 0.1], [0.2, 0.8]]}

    def transition(stay, leave):
        return [[[stay[a], leave[a]], [back[a], 1 - back[a]]] for a in change.actions]

    drawn = rng.uniform(0.1, 0.9, (5, 2))
    models = [POMDP.of(horizon=H, transition=transition(1 - leave, leave), **known, **rewards) for leave in drawn]
    if finite:
        return Instance.of(models[0], FiniteClass(models))
    unknown = {"parameters": {"p": [0, 1], "q": [0, 1]}, "transition": transition(["1 - p", "1 - q"], ["p", "q"])}
    return Instance.of(models[0], ParametricClass(models[0].sizes, **known, **unknown))


def same_set(confidence, sizes, change):
    if isinstance(confidence, MomentSet):
        return replace(confidence, triple_counts=confidence.triple_counts[:, change.actions][:, :, change.actions])
    observations, actions, counts, rewards = confidence.data
    paid = None if rewards is None else change.factor * (rewards + change.shift)
    return LikelihoodSet.of(sizes, observations, actions, counts, confidence.threshold, paid)


def check_learned(run, plain, undone, change):
    """Its policies are scored again in `plain`, the model before the change."""
    optimum, regret = optimal_value(plain), 0
    assert undone(run.optimal_value) == pytest.approx(optimum, abs=change.rounding)
    for each in run.rounds:
        policy = Policy(tuple(np.array(change.actions)[step] for step in each.policy.actions))
        short = optimum - policy_value(plain, policy)
        regret += each.iterations * short
        assert each.suboptimality / change.factor == pytest.approx(short, abs=change.rounding)
        assert each.plan.status == Status.OPTIMAL and each.plan.gap / change.factor <= 0.003
        assert not each.truth_in_set or undone(each.plan.upper_bound) >= optimum - change.rounding
    found = audit(run)
    assert found.passed or not all(each.truth_in_set for each in run.rounds)
    assert "contradiction" not in found.causes
    for total in (run.regret, found.rounds[-1].totals.regret):
        assert total / change.factor == pytest.approx(regret, abs=run.iterations * change.rounding)


@pytest.mark.parametrize("finite", [False, True], ids=["parametric", "finite"])
@pytest.mark.parametrize(("kind", "where"), CASES)
class TestEachSetAndClass:
    @few
    @given(seeds, changes)
    def test_plan_and_compare(self, kind, where, finite, seed, change):
        plain, changed = (Task.of(instance(seed, where, finite, each)) for each in (Change(), change))
        iterations = 10**4 if kind == "moments" else 4
        confidence = learn(plain, set=kind, iterations=iterations, planner="greedy").rounds[-1].after
        before = compare(plain.problem(confidence), ["greedy", "alternate"], truth=plain.truth)
        problem = changed.problem(same_set(confidence, changed.sizes, change))
        after = compare(problem, ["greedy", "alternate"], truth=changed.truth)
        assert after.exact.status == before.exact.status and after.closed and not after.contradicted
        assert after.truth_in_set == before.truth_in_set
        if before.exact.status == Status.EMPTY_SET:
            return
        assert after.gap / change.factor <= before.gap + change.rounding
        assert change.undone(after.exact.value, where) <= before.exact.upper_bound + change.rounding
        assert change.undone(after.exact.upper_bound, where) >= before.exact.value - change.rounding
        for old, new in zip(before.scores.values(), after.scores.values(), strict=True):
            assert new.member == old.member
            # An action that is nearly as good can lead a local search to another optimum.
            if old.member and (old.planner != "alternate" or change.penalty != 0.01):
                assert new.shortfall_low / change.factor == pytest.approx(old.shortfall_low, abs=2 * before.gap)
                assert new.optimism / change.factor == pytest.approx(old.optimism, abs=2 * before.gap)

    @few
    @given(seeds, changes)
    def test_learn_and_audit(self, kind, where, finite, seed, change):
        run = learn(instance(seed, where, finite, change), set=kind, iterations=4, seed=seed)
        check_learned(run, instance(seed, where, finite, Change()).model, lambda v: change.undone(v, where), change)


@few
@given(changes, st.sampled_from(["*", "right"]))
def test_a_pomdp_file(tmp_path_factory, change, barred_in):
    def read(change):
        pay = change.factor * (np.array([[-0.1, -0.1], [1, -2]]) + change.shift)[change.actions]
        if change.penalty is not None:
            pay[USELESS, 1 if barred_in == "right" else ...] -= change.penalty * change.factor
        transition = np.array([np.eye(2), np.full((2, 2), 0.5)])[change.actions]
        emission = np.array([[[0.8, 0.2], [0.3, 0.7]], [[1, 0], [1, 0]]])[change.actions]
        file = cassandra.CassandraModel(np.array([0.6, 0.4]), transition, emission, pay[:, :, None, None])
        (path := tmp_path_factory.mktemp("file") / "door.pomdp").write_text(cassandra.text(file))
        return read_model(path, 2, known="zeros,transition,emission")

    run = learn(read(change), iterations=4)
    check_learned(run, read(Change()).model, lambda value: change.undone(value, "transition"), change)


def test_a_rare_prize_beside_a_penalty_blurs_no_shortfall():
    reward = Reward.of(Sizes(2, 3, 3, 3), [[1, 0.5, -1e20], [0.1, 0, -1e20], [1e12, 1e12, -1e20]])
    assert reward.difference(2.25, 2.249) == pytest.approx(0.001) and reward.difference(0.1 + 0.2, 0.3) == 0


def test_a_penalty_in_one_state_is_barred_only_if_that_state_is_sure_to_matter():
    """Action 1 earns 1 in state 0. It is the best one exactly when the class lets state 1 be impossible."""
    known = {"transition": [np.eye(2).tolist()] * 2, "emission": [[1], [1]]}
    reward = Reward.of(sizes := Sizes(2, 2, 1, 2), state_reward=[[0, 1], [0, -1e6]])
    for least, optimum in ((0, 2), (1e-7, 1.8), (1e-5, 0)):
        models = ParametricClass(sizes, parameters={"p": [least, 1]}, initial=["1 - p", "p"], **known)
        found = plan(Problem(models, reward, LikelihoodSet.of(sizes, [], [], [], -1)))
        assert found.value == pytest.approx(optimum, abs=0.01) and found.upper_bound >= optimum - 1e-6
