import json
import signal
from dataclasses import replace

import pytest
from exact_problems import Case, assert_sound, odd_problem

from oom_milp.cli import common
from oom_milp.files import plan_from_json, problem_json, write_json
from oom_milp.pomdp import Names, optimal_value

PROBLEM, TRUTH = odd_problem(Case((2, 2, 2, 2), data=300), 4)
METHODS = ("--method=search", "--method=milp")


@pytest.fixture
def plan(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*options, problem=PROBLEM):
        write_json(tmp_path / "problem.json", problem_json(problem))
        return command("plan", "problem.json", *options)

    return run


@pytest.mark.parametrize("method", METHODS)
def test_json_is_one_object_whose_claims_hold(plan, method):
    status, out, _ = plan(method, "--gap=0.05", "--json")
    found = plan_from_json(json.loads(out), PROBLEM)
    assert (status, found.status, found.certified) == (0, "optimal", "search" in method) and found.gap <= 0.05
    assert_sound(PROBLEM, found, optimal_value(TRUTH))


def test_text_shows_the_policy_by_name_and_names_stay_text(plan):
    names = Names(actions=("[red]wait", "\x1b[2Jgo"), observations=("dark", "light"))
    status, out, _ = plan(problem=replace(PROBLEM, names=names))
    assert status == 0 and "(certified)" in out and "see dark" in out and "emission[1]" in out
    assert ("[red]wait" in out or r"\x1b[2Jgo" in out) and "\x1b" not in out


def test_the_milps_bound_is_labelled_and_its_model_exported(plan, tmp_path):
    status, out, _ = plan("--method=milp", "--segments=1", "--gap=1e-9", "--export=step.lp")
    assert status == 3 and "solver's word" in out and "--segments" in out
    assert "emission" in (tmp_path / "step.lp").read_text()


@pytest.mark.parametrize("method", METHODS)
def test_an_open_gap_exits_3_and_an_empty_set_0(plan, method):
    status, out, _ = plan(method, "--time-limit=0")
    assert status == 3 and "time_limit" in out and "Upper bound" in out
    status, out, _ = plan(method, problem=replace(PROBLEM, confidence=replace(PROBLEM.confidence, gamma=1e-4)))
    assert status == 0 and "empty_set" in out and "Upper bound" not in out


@pytest.mark.parametrize("method", METHODS)
def test_progress_goes_to_stderr_and_ctrl_c_still_answers(plan, method, monkeypatch):
    def note_and_interrupt(text, note=common.note):
        note(text)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(common, "LOG_EVERY_SECONDS", 0)
    monkeypatch.setattr(common, "note", note_and_interrupt)
    status, out, errors = plan(method, "--gap=0", "--json")
    found = plan_from_json(json.loads(out), PROBLEM)
    assert (status, found.status) == (130, "interrupted") and "incumbent" in errors
    assert_sound(PROBLEM, found, optimal_value(TRUTH))


@pytest.mark.parametrize(
    "output", ["--certificate=out", "--method=milp --export=out.lp", "--method=milp --export=out.mps"]
)
def test_an_output_replaces_only_its_own_kind(plan, tmp_path, output):
    options, path = [*output.split(), "--node-limit=0"], tmp_path / output.rpartition("=")[2]
    path.write_text(mine := "max\n obj: x0_1 + x1_0\nst\n c: x0_1 + x1_0 <= 1\nend\n")
    status, out, errors = plan(*options)
    assert (status, out, path.read_text()) == (2, "", mine) and "--force" in errors
    assert plan(*options, "--force")[0] == 3 and path.read_bytes() != mine.encode()
    assert plan(*options)[0] == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--gap=-1", "gap"),
        ("--gap=nan", "gap"),
        ("--time-limit=-1", "time limit"),
        ("--segments=2", "--method milp"),
        ("--method=milp --segments=0", "segments"),
        ("--method=milp --export=step.txt", ".lp or .mps"),
        ("--method=milp --certificate=proof", "no certificate"),
        ("--certificate=problem.json", "is the problem file"),
        ("--certificate=problem.json --force", "is the problem file"),
        ("--certificate=missing/proof", "folder"),
    ],
)
def test_bad_options_exit_2_and_write_nothing(plan, tmp_path, options, cause):
    status, out, errors = plan(*options.split())
    assert (status, out) == (2, "") and cause in errors
    assert [json.loads(path.read_text()) for path in tmp_path.iterdir()] == [problem_json(PROBLEM)]
