import itertools
import re
from collections import Counter
from dataclasses import replace

import pytest
from small_models import random_model

from oom_milp.errors import InputError
from oom_milp.files import instance_from_json, model_json, read_model
from oom_milp.learning import Ending, Instance, Learner, learn
from oom_milp.learning.effort import effort
from oom_milp.learning.learners import registry
from oom_milp.planners import Plan, Status
from oom_milp.sets import FiniteClass


def among_others(H=3, truth_too=True):
    truth = random_model(0, H=H)
    others = [replace(random_model(seed, H=H), reward=truth.reward) for seed in range(1, 6)]
    return Instance.of(truth, FiniteClass(others + [truth] * truth_too), alpha=0.2)


@pytest.fixture
def requests(monkeypatch):
    """What the planner is asked. A test may set `requests.reply` to answer in its place."""

    class Log(list):
        reply = None

    def spy_on(spec, real=registry.planner_named):
        def planner(problem, request):
            log.append(request)
            return (log.reply and log.reply(len(log) - 1)) or real(spec)(problem, request)

        return planner

    log = Log()
    monkeypatch.setattr(registry, "planner_named", spy_on)
    return log


def test_rounds_double_at_three_steps_and_the_gap_to_settle_for_shrinks_with_gamma(requests):
    run = learn(among_others(), iterations=100, planner="enumerate")
    assert [each.iterations for each in run.rounds] == [1, 1, 2, 4, 8, 16, 32, 36]
    for each, request in zip(run.rounds, requests, strict=True):
        confidence = each.problem.confidence
        assert (confidence.iterations, each.episodes) == (each.first_iteration - 1, 9 * (each.first_iteration - 1))
        assert request.gap == each.gap == 0.001 * each.problem.scale.step
        if confidence.iterations:
            assert request.fallback.gap == pytest.approx(confidence.gamma * each.problem.scale.step)
    assert requests[0].start is None and (requests[3].start.initial == run.rounds[2].plan.model.initial).all()


def test_narrow_sets_get_more_work_unless_the_limit_is_given(requests):
    run = learn(among_others(), iterations=10**8, planner="enumerate")
    narrow = [each.problem.confidence.iterations > 0 and each.problem.confidence.gamma <= 0.01 for each in run.rounds]
    assert any(narrow) and [request.work_limit for request in requests] == [60 if x else 6 for x in narrow]
    assert max(request.fallback.work for request in requests) < 6
    requests.clear()
    learn(among_others(), iterations=10**8, planner="enumerate", work_limit=2)
    assert {request.work_limit for request in requests} == {2}


@pytest.mark.parametrize(("share", "limit"), [(0.02, 6), (0.2, 60)])
def test_more_work_is_not_spent_on_a_gap_that_is_already_small(share, limit):
    run = learn(among_others(), iterations=10**8, planner="enumerate")
    *_, before, last = run.rounds
    bound = before.plan.value + share * before.problem.scale.step
    before = replace(before, plan=replace(before.plan, status=Status.WORK_LIMIT, upper_bound=bound))
    assert effort(last.problem, run.settings, [before], last.episodes)["work_limit"] == limit


def beginning(policy):
    return [tuple(step.tobytes() for step in policy.actions[:2])]


def branches(policy):
    return [(seen, *(policy(seen[: h + 1]) for h in range(4))) for seen in itertools.product(range(2), repeat=4)]


@pytest.mark.parametrize(("kind", "parts"), [("moments", beginning), ("likelihood", branches)])
def test_a_round_lasts_as_long_as_its_least_played_part(kind, parts):
    run = learn(among_others(H=5), iterations=10**7, set=kind, planner="enumerate", seed=1)
    played = Counter()
    for each in run.rounds[:-1]:
        assert each.iterations == max(min(played[part] for part in parts(each.policy)), 1)
        played.update(dict.fromkeys(parts(each.policy), each.iterations))
    assert len(played) > len(parts(each.policy)) and run.iterations == 10**7
    assert all(each.truth_in_set and each.optimism >= -1e-9 for each in run.rounds)
    assert run.rounds[-1].suboptimality == 0


def test_replanning_plays_one_iteration_a_round():
    run = learn(among_others(), iterations=12, planner="enumerate", replan=True, by_episode=True)
    assert [each.iterations for each in run.rounds] == [1] * 12 and run.rounds[-1].after.iterations == 12


def test_the_output_is_drawn_by_iteration():
    run = learn(among_others(), iterations=8, planner="enumerate")
    drawn = Counter(replace(run, settings=replace(run.settings, seed=seed)).output.index for seed in range(1600))
    assert [drawn[index] for index in range(4)] == pytest.approx([200, 200, 400, 800], abs=70)


def test_rounding_makes_no_policy_suboptimal():
    flat = instance_from_json(model_json(read_model("two-state")) | {"reward": [1, 1]})
    assert learn(flat, iterations=2, planner="sample", node_limit=2).regret == 0


def test_users_radii_replace_the_proved_ones():
    def last(**settings):
        after = learn(among_others(), iterations=4, planner="enumerate", **settings).rounds[-1].after
        return after.gamma, after.beta

    gamma, beta = last()
    assert last(radius_scale=0.5) == (gamma / 2, beta / 2)
    assert last(gamma=6) == (3, beta)
    assert last(radii=lambda k: (10 * k, 2 * k)) == (40, 8)


def test_the_truth_leaves_the_likelihood_set_no_more_often_than_delta():
    instance = among_others()
    runs = [learn(instance, iterations=16, set="likelihood", planner="greedy", delta=0.5, seed=s) for s in range(40)]
    assert 0 < sum(not all(each.truth_in_set for each in run.rounds) for run in runs) <= 20


def test_an_empty_set_ends_the_run_with_its_data_and_a_reason():
    run = learn(among_others(), iterations=10**6, planner="enumerate", radius_scale=0.002)
    assert run.ending == Ending.EMPTY_SET and "radii" in run.explanation
    assert run.rounds[-1].iterations == 0 and run.rounds[-1].problem.confidence.iterations == run.iterations > 0
    assert run.output is not None


@pytest.mark.parametrize("kind", ["moments", "likelihood"])
def test_a_truth_outside_the_class_is_reported_first_and_empties_the_set(kind):
    with pytest.raises(InputError, match="outside the declared class"):
        Learner(among_others(truth_too=False), set=kind, planner="enumerate")
    run = learn(among_others(truth_too=False), set=kind, planner="enumerate", iterations=10**9, check_truth=False)
    assert "outside the class" in run.explanation and not any(each.truth_in_set for each in run.rounds)


def test_a_round_with_no_member_keeps_the_last_policy(requests):
    requests.reply = lambda index: index == 1 and Plan(Status.TIME_LIMIT, None, 3, None, None, 0)
    run = learn(among_others(), iterations=4, planner="enumerate")
    assert run.ending == Ending.COMPLETE and run.rounds[1].policy == run.rounds[0].policy
    assert run.rounds_with(Status.TIME_LIMIT) == [1]


def test_an_interrupted_plan_is_no_round(requests):
    requests.reply = lambda index: index == 2 and Plan(Status.INTERRUPTED, None, 3, None, None, 0)
    learner = Learner(among_others(), iterations=100, planner="enumerate")
    with pytest.raises(KeyboardInterrupt):
        list(learner)
    assert len(learner.rounds) == 2 and learner.run.ending == Ending.UNFINISHED


@pytest.mark.parametrize(
    ("subject", "cause"),
    [
        (read_model("corridor"), "exceeds observations"),
        (read_model("tiger"), "action_emission"),
        (read_model("low-rank-lock"), "alpha is missing"),
        (replace(read_model("low-rank-lock"), alpha=0.1), "singular value 0,"),
        (random_model(0, reward="state_reward"), "state_reward"),
        (Instance.of(random_model(0), alpha=1), "below alpha"),
    ],
)
def test_each_refusal_of_the_moment_set_points_to_the_other(subject, cause):
    with pytest.raises(InputError, match=f'{cause}.*`set="likelihood"`'):
        Learner(subject, set="moments", planner="greedy")


def test_hidden_rewards_need_a_class_that_tells_the_states_apart():
    tiger = model_json(read_model("tiger"))
    tiger["class"]["parameters"]["accuracy"] = [0, 1]
    for data in (tiger, tiger | {"class": {}}):
        with pytest.raises(InputError, match="state_reward"):
            Learner(instance_from_json(data), planner="greedy")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"iterations": 0}, "iterations is 0"),
        ({"iterations": 2.5}, "iterations is 2.5"),
        ({"iterations": 1e16}, "2^53"),
        ({"delta": 1}, "delta is 1"),
        ({"gap": float("nan")}, "gap is nan"),
        ({"set": "moment"}, "moments or likelihood"),
        ({"set": "likelihood", "gamma": 1}, "belong to the moment set"),
        ({"planner": "best"}, "unknown"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Learner(among_others(), **{"planner": "greedy"} | settings)
