import itertools
import json
import signal
import subprocess
import sys

import pytest

from oom_milp.errors import InputError
from oom_milp.files import RunDirectory, problem_json, read_model, read_problem, read_run, run_json
from oom_milp.learning import Ending, Learner, learn

LOCK = {"subject": read_model("exit-lock:horizon=4"), "iterations": 30, "planner": "enumerate"}


def without_timings(run):
    data = run_json(run)
    for each in data["rounds"]:
        del each["plan"]["seconds"], each["plan"]["trace"]
    return data


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("two-state", {"planner": "alternate", "radii": lambda k: (2 / k**0.5, 2 / k**0.5), "iterations": 40}),
        ("tiger", {"planner": "alternate", "iterations": 40}),
        ("exit-lock:horizon=5", {"planner": "enumerate", "set": "moments", "iterations": 10**5}),
    ],
)
def test_a_stopped_run_resumes_to_the_same_result(tmp_path, name, settings):
    whole = learn(read_model(name), **settings)
    list(itertools.islice(Learner(read_model(name), RunDirectory(tmp_path), **settings), 4))
    assert read_run(tmp_path).ending == Ending.UNFINISHED
    resumed = learn(read_model(name), store=RunDirectory(tmp_path), **settings)
    assert without_timings(resumed) == without_timings(whole)
    assert run_json(read_run(tmp_path)) == run_json(resumed)


KILLED_WHILE_WRITING = """
import os, pathlib, signal, sys
from oom_milp.cli import main

def write_half(path, text, *options, write=pathlib.Path.write_text):
    if sys.argv[1] in path.name:
        write(path, text[: len(text) // 2], *options)
        os.kill(os.getpid(), signal.SIGKILL)
    write(path, text, *options)

pathlib.Path.write_text = write_half
main(sys.argv[2:])
"""


def test_a_killed_command_resumes_to_the_same_result(tmp_path):
    def attempt(fatal_file):
        options = ["exit-lock:horizon=4", "--iterations=30", "--planner=enumerate", "--replan", f"--out={tmp_path}"]
        command = [sys.executable, "-c", KILLED_WHILE_WRITING, fatal_file, "learn", *options]
        return subprocess.run(command, capture_output=True).returncode

    assert attempt("run.json") == attempt("round-0007") == -signal.SIGKILL
    kept = {path: path.read_bytes() for path in tmp_path.glob("round-*")}
    assert len(kept) == 7 and list(tmp_path.glob(".*")) and attempt("none") == 0
    assert not list(tmp_path.glob(".*"))
    assert all(path.read_bytes() == content for path, content in kept.items())
    assert without_timings(read_run(tmp_path)) == without_timings(learn(**LOCK, replan=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"seed": 1}, "seed is 0"), ({"subject": read_model("exit-lock:horizon=4,seed=1")}, "true_model differs")],
)
def test_another_run_is_never_overwritten(tmp_path, change, message):
    learn(**LOCK, store=RunDirectory(tmp_path))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        learn(**LOCK | change, store=RunDirectory(tmp_path))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_rounds_that_lost_their_header_are_not_overwritten(tmp_path):
    learn(**LOCK, store=RunDirectory(tmp_path))
    (tmp_path / "run.json").unlink()
    with pytest.raises(InputError, match="another run"):
        learn(**LOCK, store=RunDirectory(tmp_path))


def test_a_round_file_opens_as_its_problem_and_repeats_no_class(tmp_path):
    run = learn(**LOCK, store=RunDirectory(tmp_path))
    path = tmp_path / "round-0003.json"
    assert problem_json(read_problem(path)) == problem_json(run.rounds[3].problem)
    assert "candidates" not in path.read_text()


def test_a_damaged_run_names_the_file(tmp_path):
    learn(**LOCK, store=RunDirectory(tmp_path))
    path = tmp_path / "round-0002.json"
    data = json.loads(path.read_text())
    for text in (json.dumps(data)[:-9], json.dumps(data | {"first_iteration": 9}), json.dumps(data | {"policy": []})):
        path.write_text(text)
        with pytest.raises(InputError, match=path.name):
            read_run(tmp_path)
    path.unlink()
    with pytest.raises(InputError, match=f"{path.name} is missing"):
        read_run(tmp_path)
