"""A user's function as a planner: what it may return, and all that it may do wrong."""

import os
import pickle
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from heuristic_problems import some_problem

from oom_milp.errors import InputError
from oom_milp.planners import Plan, Request, Status, heuristics
from oom_milp.planners.registry import planner_named
from oom_milp.planners.user import PlannerError, UserPlanner
from oom_milp.pomdp import Policy, optimal_policy, optimal_value, policy_value

PROBLEM, TRUTH = some_problem(1)
FIRST_ACTION = Policy.of(TRUTH.sizes, lambda seen: 0)
RICH = replace(TRUTH, reward=replace(TRUTH.reward, step=100 * TRUTH.reward.step))


def mutate(problem):
    problem.confidence.first_counts[:] = 0
    object.__setattr__(problem.confidence, "gamma", 100.0)
    return replace(TRUTH, initial=np.array([1.0, 0.0]))


def chatter(problem):
    print("from print")
    os.write(1, b"from a library")
    return TRUTH


GOOD = {
    "model": (lambda problem: TRUTH, None),
    "tables": (lambda problem: {name: table.tolist() for name, table in TRUTH.tables().items()}, None),
    "pair": (lambda problem: (TRUTH, FIRST_ACTION), FIRST_ACTION),
    "rule": (lambda problem: (TRUTH, lambda seen: 0), FIRST_ACTION),
    "own reward": (lambda problem: RICH, None),
    "boasts": (lambda problem: Plan(Status.OPTIMAL, 99.0, 99.0, TRUTH, FIRST_ACTION, 0.0, True), FIRST_ACTION),
    "chatter": (chatter, None),
}
BAD = {
    "raised ZeroDivisionError": lambda problem: 1 / 0,
    "raised SystemExit": lambda problem: sys.exit(0),
    "raised EOFError": lambda problem: input(),
    "returned None": lambda problem: None,
    "returned 3.5": lambda problem: 3.5,
    "not a model": lambda problem: (TRUTH, "left"),
    r"initial\[0\] is nan": lambda problem: replace(TRUTH, initial=np.array([np.nan, 1])),
    "initial sums to 2": lambda problem: replace(TRUTH, initial=np.ones(2)),
    "transition has shape": lambda problem: replace(TRUTH, transition=TRUTH.transition[0]),
    "emission is missing": lambda problem: {"initial": [1, 0], "transition": TRUTH.transition},
    "policy plays 7": lambda problem: (TRUTH, Policy(tuple(step + 7 for step in FIRST_ACTION.actions))),
    "outside the class": lambda problem: some_problem(1, stationary=False)[1],
    "outside the confidence set": mutate,
    "ended its process with status 5": lambda problem: os._exit(5),
}


@pytest.fixture(scope="module")
def run():
    """Run a function through one shared process; the request's seed says which."""
    functions = [*(function for function, _ in GOOD.values()), *BAD.values()]
    with UserPlanner(lambda problem, request: functions[request.seed](problem)) as planner:
        yield lambda function: planner(PROBLEM, Request(seed=functions.index(function)))


@pytest.mark.parametrize("name", GOOD)
def test_only_the_tables_and_the_actions_are_believed(run, name):
    function, policy = GOOD[name]
    plan, policy = run(function), policy or optimal_policy(TRUTH)
    assert plan.policy == policy and plan.value == pytest.approx(policy_value(TRUTH, policy))
    assert (plan.status, plan.upper_bound, plan.certified) == (Status.HEURISTIC, None, False)


@pytest.mark.parametrize("message", BAD)
def test_a_failure_is_a_clear_error_and_the_next_call_works(run, message):
    with pytest.raises(PlannerError, match=message):
        run(BAD[message])
    assert PROBLEM.confidence.gamma < 1 and PROBLEM.confidence.first_counts.any()
    assert run(GOOD["model"][0]).value == pytest.approx(optimal_value(TRUTH))


def test_a_claim_that_the_set_is_empty_is_dropped_and_output_goes_to_stderr(capfd):
    def claim(problem):
        chatter(problem)
        return Plan(Status.EMPTY_SET, None, None, None, None, 0.0, True)

    plan = planner_named(claim)(PROBLEM, Request())
    assert (plan.status, plan.model, plan.certified) == (Status.HEURISTIC, None, False)
    out, err = capfd.readouterr()
    assert out == "" and "from print" in err and "from a library" in err


def running(pid):
    stat = Path(f"/proc/{pid}/stat")
    for _ in range(500):
        try:
            if stat.read_text().rpartition(")")[2].split()[0] == "Z":
                return False
        except OSError:
            return False
        time.sleep(0.01)
    return True


@pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="needs /proc")
def test_an_overrun_is_stopped_with_all_that_it_started(tmp_path):
    def spin(problem):
        child = subprocess.Popen(["sleep", "60"])
        (tmp_path / "pids").write_text(f"{os.getpid()} {child.pid}")
        sum(range(10**13))  # one call that never yields to Python

    with pytest.raises(PlannerError, match="planner spin overran"):
        UserPlanner(spin)(PROBLEM, Request(time_limit=0.5))
    assert not any(running(pid) for pid in (tmp_path / "pids").read_text().split())


def test_a_module_in_the_current_directory_is_loaded_seeded_and_survives_pickling(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\nfrom oom_milp.planners.fit import best_fit\n"
        "def plan(problem, unused=3):\n"
        "    assert unused == 3\n"
        "    return best_fit(problem), lambda seen: np.random.randint(2)\n"
    )
    monkeypatch.chdir(tmp_path)
    planner = planner_named("mine:plan")
    first, other = planner(PROBLEM, Request(seed=1)), planner(PROBLEM, Request(seed=2))
    monkeypatch.chdir(tmp_path.parent)
    assert pickle.loads(pickle.dumps(planner))(PROBLEM, Request(seed=1)).policy == first.policy != other.policy


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gredy", "unknown; give one of exact"),
        ("absent:plan", "No module named 'absent'"),
        ("absent.py:plan", "does not exist"),
        ("some.py:absent", "has no attribute 'absent'"),
        ("some:number", "is 3, not a function"),
        ("some:needy", r"takes \(a, b, c\)"),
    ],
)
def test_a_planner_that_cannot_be_loaded_is_bad_input(spec, message, tmp_path, monkeypatch):
    (tmp_path / "some.py").write_text("number = 3\ndef needy(a, b, c): pass\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        planner_named(spec)


def test_built_in_planners_are_not_wrapped():
    quick = partial(heuristics.sample, members=10)
    assert planner_named("greedy") is planner_named(heuristics.greedy) is heuristics.greedy
    assert planner_named(quick) is quick
