import contextlib
import copy
import json
import re

import pytest
from hypothesis import given, settings, strategies as st
from small_models import random_model, random_policy

from oom_milp import files
from oom_milp.errors import InputError
from oom_milp.learning import Learner, learn
from oom_milp.pomdp import POMDP
from oom_milp.sets.classes import flat


def through_text(data):
    return json.loads(json.dumps(data, allow_nan=False))


def second_round(name):
    return learn(files.read_model(name), iterations=2, planner="sample", node_limit=3, predictor="dirichlet").rounds[1]


@pytest.mark.parametrize("reward", ["reward", "state_reward", "trajectory_reward"])
@pytest.mark.parametrize(("H", "by_action"), [(1, False), (2, False), (2, True), (3, True)])
def test_a_model_survives_its_file(reward, H, by_action):
    model = random_model(0, S=3, H=H, by_action=by_action, reward=reward)
    data = through_text(files.model_json(model))
    instance = files.instance_from_json(data)
    assert (flat(instance.model) == flat(model)).all() and files.model_json(instance.model) == data
    assert instance.models.fault(model) is None


@pytest.mark.parametrize("name", ["two-state", "tiger", "tunable-lock", "tunable-lock:unknown=keys"])
def test_instances_problems_and_plans_survive_their_files(name):
    instance = through_text(files.model_json(files.read_model(name)))
    assert through_text(files.model_json(files.instance_from_json(instance))) == instance
    played = second_round(name)
    data = through_text(files.problem_json(played.problem))
    problem = files.problem_from_json(data)
    assert files.problem_json(problem) == data and problem.contains(files.read_model(name).model)
    plan = through_text(files.plan_json(played.plan))
    assert files.plan_json(files.plan_from_json(plan, problem)) == plan


@pytest.mark.parametrize("name", ["two-state", "tiger"])
def test_a_written_model_takes_a_new_horizon(name, tmp_path):
    instance, longer = files.read_model(name), files.model_json(files.read_model(name, 5))
    step_by_step = files.model_json(instance) | files.tables_json(instance.model.reward)  # as 0.1.0 wrote it
    for data in (files.model_json(instance), step_by_step):
        files.write_json(tmp_path / "model.json", data)
        assert files.model_json(files.read_model(tmp_path / "model.json", 5)) == longer


def test_only_equal_steps_take_a_new_horizon(tmp_path):
    data = files.model_json(files.read_model("two-state").model)
    files.write_json(path := tmp_path / "model.json", data | {"transition": [data["transition"]] * 2})
    assert not files.read_model(path).models.stationary and not files.read_model(path, 5).models.stationary
    files.write_json(path, data | {"reward": [data["reward"], data["reward"], [[0, 0], [0, 0]]]})
    with pytest.raises(InputError, match="reward"):
        files.read_model(path, 5)


def test_a_policy_needs_one_action_for_every_history():
    sizes = random_model(0).sizes
    rows = files.policy_json(policy := random_policy(0, sizes))
    assert len(rows) == 2 + 4 + 8 and files.policy_from_json(rows[::-1], sizes) == policy
    with pytest.raises(InputError, match=re.escape("no row for observations [1, 1, 1]")):
        files.policy_from_json(rows[:-1], sizes)
    with pytest.raises(InputError, match="second action"):
        files.policy_from_json([*rows, rows[0] | {"action": 1 - rows[0]["action"]}], sizes)


def test_the_default_alpha_is_a_little_under_the_true_one():
    model = POMDP.of(horizon=1, initial=[1, 0], transition=[], emission=[[0.75, 0.25], [0.25, 0.75]], reward=[0, 1])
    assert files.instance_from_json(files.model_json(model)).alpha == 0.45


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    data = files.model_json(files.read_model("two-state")) | {"states": ["prêt", "usé"]}
    (path := tmp_path / "model.json").write_text(
        json.dumps(data | {"comment": "mine"}, ensure_ascii=False, indent=1), encoding, newline="\r\n"
    )
    assert files.model_json(files.read_model(path)) == data


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace('"emission"', '"emissions"'), "did you mean emission?"),
        (lambda text: text.replace('"horizon": 3', '"horizon": 3, "horizon": 4'), "horizon is given twice"),
        (lambda text: text.replace('"horizon": 3', '"horizon": 2.5'), "horizon is 2.5"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "format_version is 2"),
        (lambda text: text.replace('"alpha": 0.6', '"alpha": 1.5'), "alpha is 1.5"),
        (lambda text: text.replace('["run", "repair"]', "3"), "actions is 3"),
        (lambda text: text.replace("[0.6, 0.4]", "[NaN, 0.4]"), "initial[0] is nan"),
        (lambda text: text.replace("[0.6, 0.4]", "[0.6, 0.4,]"), "not JSON at line 8"),
        (lambda text: text.replace("[0.6, 0.4]", "[" * 10**5), "nested more than 70 deep"),
        (lambda text: text.replace('"alpha"', '"class": {"candidates": [{}]}, "alpha"'), "candidates[0].initial"),
        (lambda text: text.replace('"alpha"', '"class": {"initial": [2, null]}, "alpha"'), "class.initial[0]"),
        (lambda text: "[]", "must be a JSON object"),
    ],
)
def test_a_bad_model_file_is_explained(tmp_path, edit, message):
    (path := tmp_path / "model.json").write_text(edit((files.models.INSTANCES / "two-state.json").read_text()))
    with pytest.raises(InputError, match=f"model.json: .*{re.escape(message)}"):
        files.read_model(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"states": 3}, "exceeds observations"),
        ({"horizon": 40}, "too large a history tree"),
        ({"iterations": 2}, "first_counts sums to 1"),
        ({"gamma": None}, "gamma is missing"),
        ({"stationary": None}, "stationary is missing"),
        ({"threshold": 0}, 'threshold belongs with "set": "likelihood"'),
        ({"initial": [], "transition": []}, "this is a model file"),
    ],
)
def test_a_bad_problem_is_explained(change, message):
    with pytest.raises(InputError, match=message):
        files.problem_from_json(files.problem_json(second_round("two-state").problem) | change)


def places(data):
    for key, item in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(item, dict | list):
            yield from places(item)


def start_run(data):
    Learner(files.instance_from_json(data), planner="greedy")


JUNK = [None, True, -1, 0, 3, 0.5, 1e300, 10**400, "", "x", "known", "unknown", "1/0", [], [[]], [0], {}, {"min": "a"}]


@pytest.mark.parametrize("name", ["two-state", "tiger", "tunable-lock:horizon=2"])
def test_a_damaged_file_gives_only_input_errors(name):
    readers = [
        (start_run, files.model_json(files.read_model(name))),
        (files.problem_from_json, files.problem_json(second_round(name).problem)),
    ]

    @settings(derandomize=True, deadline=None, max_examples=150)
    @given(st.sampled_from(readers), st.integers(0, 10**4), st.sampled_from(JUNK))
    def damage(reader, where, junk):
        read, data = reader[0], copy.deepcopy(reader[1])
        parent, key = (found := list(places(data)))[where % len(found)]
        parent[key] = junk
        with contextlib.suppress(InputError):
            read(data)

    damage()
