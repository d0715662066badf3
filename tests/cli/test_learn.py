import json
import subprocess
import sys

import pytest

from oom_milp.cli.common import plain
from oom_milp.files import policy_from_json, problem_from_json, read_model, read_run
from oom_milp.learning import Learner
from oom_milp.pomdp import policy_value

LOCK = ["learn", "exit-lock:horizon=4", "--planner=enumerate", "--iterations=1e3"]


def test_json_is_one_object_whose_claims_hold(command):
    status, out, _ = command(*LOCK, "--json")
    answer, truth = json.loads(out), read_model(LOCK[1]).model
    assert status == 0 and answer["optimal_value"] == 1 and sum(r["iterations"] for r in answer["rounds"]) == 1000
    assert answer["output_value"] == policy_value(truth, policy_from_json(answer["output_policy"], truth.sizes))
    for each in answer["rounds"]:
        assert each["truth_in_set"] == problem_from_json(each["problem"]).contains(truth)
        assert each["true_value"] == policy_value(truth, policy_from_json(each["plan"]["policy"], truth.sizes))


def test_a_finished_run_prints_the_same_again(command, tmp_path):
    first, again = (command(*LOCK, "--out", tmp_path) for _ in range(2))
    assert first[:2] == again[:2] and "(optimal)" in first[1] and "Resuming" in again[2]


def test_an_empty_set_is_explained_and_its_data_kept(command, tmp_path):
    status, _, errors = command(*LOCK, "--set=moments", "--radius-scale=1e-4", "--out", tmp_path)
    assert status == 3 and "radii" in errors and read_run(tmp_path).rounds[-1].problem.confidence.iterations > 0


def test_ctrl_c_still_prints_the_rounds_so_far(command, monkeypatch):
    def two_rounds(learner, rounds=Learner.__iter__):
        playing = rounds(learner)
        yield from (next(playing), next(playing))
        raise KeyboardInterrupt

    monkeypatch.setattr(Learner, "__iter__", two_rounds)
    status, out, _ = command(*LOCK, "--json")
    assert status == 130 and json.loads(out)["status"] == "unfinished" and len(json.loads(out)["rounds"]) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.json"], "absent.json is not a file"),
        (["."], "Is a directory"),
        (["tiger", "--set=moments"], "--set likelihood"),
        (["two-state", "--alpha=0"], "alpha is 0"),
        (["two-state", "--horizon=40"], "too large a history tree"),
        (["two-state", "--iterations=-1"], "iterations is -1"),
        (["two-state", "--certificates"], "needs --out"),
    ],
)
def test_bad_input_exits_2_with_one_line(command, arguments, message):
    status, out, errors = command("learn", *arguments)
    assert (status, out) == (2, "") and message in errors and errors.count("\n") == 1


def test_help_loads_nothing_heavy():
    heavy = "{'numpy', 'scipy', 'pyomo', 'numba', 'pydantic'}"
    script = f"import sys, oom_milp.cli; oom_milp.cli.build_app(); print(*sys.modules.keys() & {heavy})"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""


def test_names_cannot_drive_the_terminal():
    assert plain("\x1b[2Jé\n") == "\\x1b[2Jé\n"


def test_too_large_a_step_is_refused_before_anything_is_stored(command, tmp_path):
    status, _, errors = command("learn", "two-state", "--horizon=9", "--out", tmp_path / "run")
    assert status == 2 and "20,000 variables" in errors and not (tmp_path / "run").exists()


@pytest.mark.parametrize("model", ["two-state", "tiger.pomdp"])
def test_a_model_given_as_a_problem_points_to_learn(command, model):
    status, _, errors = command("plan", model)
    assert status == 2 and "learn --out" in errors
