"""A stored run or sweep goes on under new limits, and refuses any other change to what its results depend on."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from oom_milp.errors import InputError
from oom_milp.files import RunDirectory, model_json, read_model, read_run, write_json
from oom_milp.files.sweeps import SweepDirectory, read_sweep
from oom_milp.learning import Learner, learn
from oom_milp.learning.sweep import Grid, sweep
from oom_milp.planners.user.fingerprint import changed_parts, fingerprint

NAME = "exit-lock:horizon=3"
LOCK = {"subject": read_model(NAME), "iterations": 20, "planner": "enumerate"}
PLANNER = """import helper

def plan(problem):
    return [c for c in problem.models.candidates if problem.contains(c)][helper.PICK]
"""


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(PLANNER)
    Path("helper.py").write_text("PICK = 0\n")


def begin(rounds=2, **changes):
    list(itertools.islice(Learner(store=RunDirectory("run"), **LOCK | changes), rounds))


def test_a_run_refuses_an_edited_planner(command):
    options = ["learn", NAME, "--iterations=2", "--planner=mine:plan", "--out=run"]
    assert command(*options)[0] == 0
    Path("helper.py").write_text("PICK = -1\n")
    status, _, errors = command(*options)
    assert status == 2 and "planner has changed, in helper.py" in errors


def test_a_sweep_refuses_a_planner_that_is_edited_while_it_runs_or_later():
    grid = Grid({"lock": LOCK["subject"]}, range(2), planners=["mine:plan"], settings={"iterations": 1})
    with pytest.raises(InputError, match=r"mine:plan has changed, in helper.py, while the sweep ran"):
        edit = lambda *_: Path("helper.py").write_text("PICK = -1\n")  # noqa: E731
        sweep(grid, store=SweepDirectory("out"), workers=1, on_result=edit)
    with pytest.raises(InputError, match=r"another sweep, whose planner mine:plan has changed, in helper.py"):
        sweep(grid, store=SweepDirectory("out"), workers=1)
    assert len(read_sweep("out").results) == 1


def test_a_function_may_change_until_it_has_given_a_round():
    def radii(scale):
        return lambda k: (1.0, 1.0) if k != 3 else (scale, scale)

    begin(0, set="moments", radii=radii(1.0))
    begin(1, set="moments", radii=radii(2.0))
    begin(1, set="moments", radii=radii(2.0))
    with pytest.raises(InputError, match="radii has changed, in the function"):
        begin(1, set="moments", radii=radii(1.0))


def test_a_fingerprint_follows_the_users_imports_and_no_librarys():
    Path("pack/inner").mkdir(parents=True)
    Path("pack/__init__.py").touch()
    Path("pack/inner/a.py").write_text("import json, numpy, oom_milp\nfrom .. import b\n")
    Path("pack/b.py").write_text("def f():\n    import mine\n")
    files = {"pack/__init__.py", "pack/inner/a.py", "pack/b.py", "mine.py", "helper.py"}
    assert fingerprint("pack.inner.a:f").keys() == files
    before = fingerprint("mine.py:plan")
    Path("mine.py").write_text("plan = None")
    assert changed_parts(before, fingerprint("mine.py:plan")) == ["mine.py"]


def test_a_fingerprint_knows_the_values_that_a_function_carries():
    def plan(problem, table=None):
        return plan

    class Planner:
        def __init__(self, tries):
            self.tries = tries

        def __call__(self, problem):
            return self.tries

    def variants():
        tables = (partial(plan, table=np.arange(5000) == i) for i in (2000, 2001))
        return [plan, lambda p: 1, lambda p: 2, *tables, Planner(1), Planner(2), Planner(3).__call__]

    prints = [json.dumps(fingerprint(each)) for each in variants()]
    assert len(set(prints)) == len(prints) and prints == [json.dumps(fingerprint(each)) for each in variants()]


def test_a_scripts_function_depends_on_what_it_uses_and_not_on_the_call():
    def of(script):
        exec(script, names := {"__name__": "__main__"})
        return fingerprint(names["plan"])

    script = "TRIES = 1\ndef tries():\n    return TRIES\ndef plan(problem):\n    return tries()\nlimit = 5"
    assert of(script) == of("\n" + script.replace("5", "6")) != of(script.replace("1", "2"))


def test_a_sweep_knows_the_model_file_of_every_seed(command):
    for seed in range(2):
        write_json(f"m{seed}.json", model_json(read_model(f"{NAME},seed={seed}")))
    options = ["sweep", "m{seed}.json", "--planner=enumerate", "--iterations=2", "--workers=1", "--out=out"]
    assert command(*options, "--seeds=3")[0] == 2  # m2.json is missing, and may be added
    shutil.copy("m0.json", "m2.json")
    assert command(*options, "--seeds=3")[0] == 0
    write_json("m1.json", model_json(read_model(f"{NAME},seed=1")) | {"alpha": 0.01})
    status, _, errors = command(*options, "--seeds=3")
    assert status == 2 and "m{seed}.json of seed 1 has changed" in errors


def test_a_run_goes_on_under_new_limits_and_records_where(command):
    begin()
    begin(1, node_limit=1000)
    out = command("learn", NAME, "--iterations=20", "--planner=enumerate", "--time-limit=60", "--out=run", "--json")[1]
    stored = read_run("run")
    assert stored.limits == {0: (None, None, None), 2: (None, 1000, None), 3: (60, None, None)}
    assert stored.settings.time_limit == 60
    assert json.loads(out)["limits"] == [{"round": k} | limits._asdict() for k, limits in stored.limits.items()]


def test_a_sweep_of_the_first_release_goes_on_under_new_limits(command):
    shutil.copytree(Path(__file__).parents[1] / "stored/sweep-0.1.0", "out")
    options = ["sweep", NAME, "--planner=enumerate", "--planner=greedy", "--iterations=20", "--workers=1", "--out=out"]
    status, _, errors = command(*options, "--seeds=3", "--time-limit=60")
    assert status == 0 and "different limits" in errors
    assert [result.limits.time_limit for result in read_sweep("out").results] == [None, None, 60] * 2


def test_a_setting_that_a_header_lacks_has_its_default():
    begin()
    header = json.loads(Path("run/run.json").read_text())
    del header["settings"]["delta"], header["code"]
    write_json("run/run.json", header)
    with pytest.raises(InputError, match=r"delta is 0\.05"):
        begin(delta=0.1)
    assert learn(**LOCK, store=RunDirectory("run")).iterations == 20


def test_resuming_clears_only_what_dead_processes_left():
    (ended := subprocess.Popen([sys.executable, "-S", "-c", ""])).wait()
    begin()
    dead = [f".round-0002.certificate.draft-0123abcd-{ended.pid}.certifi", f".claim-{'a' * 16}-{ended.pid}"]
    dead += [f".{'a' * 32}.part", f".round-0002.json.{ended.pid}.partial", f".claim-{'b' * 16}"]
    kept = {f".round-0009.json.draft-0123abcd-{os.getpid()}.json", ".notes.part"}
    for name in (*dead, *kept):
        Path("run", name).touch()
    begin()
    assert {path.name for path in Path("run").glob(".*")} == kept
