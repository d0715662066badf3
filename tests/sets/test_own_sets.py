"""Two sets from outside the package go through every part of it: the manual's, and an interval for each moment."""

import json
import re
import sys
from importlib import import_module
from pathlib import Path

import pyomo.environ as pyo
import pytest
from heuristic_problems import some_problem

from oom_milp import (
    Instance,
    Problem,
    Request,
    Sizes,
    Status,
    audit,
    build_model,
    compare,
    learn,
    plan,
    read_model,
    read_run,
    verify,
)

PAGE = (Path(__file__).parents[2] / "docs/own-set.md").read_text("utf-8")
INTERVALS = '''
import math

from oom_milp import Ball, Revealing, probes


@probes("moments")
def intervals(data):
    """Each entry of B N - M is the mean of k martingale differences, of size at most 1 + sqrt(S) / alpha."""
    model, (S, _, O, _), k = data.model, data.sizes, data.counts.iterations
    yield Revealing(data.alpha)
    if k:
        first, pairs, triples = data.counts.moments()
        radius = math.sqrt(2 * math.log(2 * (O + triples.size) * k * (k + 1) / data.delta) / k)  # Azuma, for every k
        yield model.first_law >= first - radius
        yield model.first_law <= first + radius
        for h, (N, M) in enumerate(zip(pairs, triples)):
            errors = model.operators(h) @ N[:, :, None] - M
            yield Ball(errors, (1 + math.sqrt(S) / data.alpha) * radius, norm=math.inf, name=f"h={h}")
'''
SOURCES = {"total_variation": re.search(r"(?s)<<'EOF'\n(.*?)EOF", PAGE)[1], "intervals": INTERVALS}
SMALL = ["two-state", "--horizon", 2]


@pytest.fixture(params=SOURCES)
def address(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("own.py").write_text(SOURCES[request.param])
    yield f"own:{request.param}"
    sys.modules.pop("own", None)


def rule_at(address):
    return getattr(import_module("own"), address.removeprefix("own:"))


def rewrite(source):
    """As a new process would find it."""
    Path("own.py").write_text(source)
    sys.modules.pop("own", None)


def test_a_run_is_optimistic_and_its_last_step_is_verified_and_agrees_with_scip(address):
    run = learn(read_model("two-state", 2), set=rule_at(address), iterations=2**15, gap=0.05)
    assert all(each.plan.status is Status.OPTIMAL and each.truth_in_set for each in run.rounds)
    assert audit(run, set=rule_at(address)).passed

    problem = run.rounds[-1].problem
    found = plan(problem, Request(1e-3, certificate="proof"))
    assert verify(problem, "proof").valid and found.value < run.rounds[0].plan.value - 0.2
    scores = compare(problem, ["alternate", lambda problem: found.model]).scores
    assert [score.shortfall_low for score in scores.values()] == pytest.approx([0, 0, 0], abs=0.01)

    pytest.importorskip("pyscipopt")
    model = build_model(problem)
    pyo.SolverFactory("scip_direct").solve(model, options={"limits/absgap": 1e-3, "display/verblevel": 0})
    assert pyo.value(model.objective) == pytest.approx(found.value, abs=1.1e-3)


def test_on_a_finite_class_the_planner_and_enumeration_agree(address):
    given, truth = some_problem(0, finite=True, sizes=Sizes(2, 2, 2, 2))
    run = learn(Instance.of(truth, given.models, alpha=0.2), set=address, iterations=2**20, planner="enumerate")
    first, last = run.rounds[0], run.rounds[-1]
    assert audit(run, set=address).passed and last.plan.value < first.plan.value
    assert plan(last.problem, Request(1e-9, certificate="proof")).value == pytest.approx(last.plan.value)
    assert verify(last.problem, "proof").valid


def test_a_stored_run_resumes_only_with_the_same_code_and_opens_without_any(address, command):
    learning = ["learn", *SMALL, "--set", address, "--iterations", 8, "--certificates", "--out", "run"]
    assert command(*learning)[0] == 0
    last = max(Path("run").glob("round-*.json"))
    before = read_run("run").rounds[-1]
    last.unlink()
    assert command(*learning)[0] == 0 and read_run("run").rounds[-1].plan.value == before.plan.value
    assert command("audit", "run", "--set", address)[0] == 0

    rewrite(Path("own.py").read_text().replace("math.sqrt(2 *", "math.sqrt(3 *"))
    status, _, errors = command(*learning)
    assert status == 2 and "set has changed" in errors
    status, output, _ = command("audit", "run", "--set", address)
    assert status != 0 and "constraints" in output

    rewrite("raise SystemExit('it was imported')")
    assert command("audit", "run")[0] == 0
    Path("own.py").unlink()
    assert command("verify", last, last.with_suffix(".certificate"))[0] == 0
    assert json.loads(command("plan", last, "--json")[1])["upper_bound"] >= before.plan.value
    assert command("compare", last, "--planner", "greedy")[0] == 0
    assert command("report", "run", "--frames", 2)[0] == 0 and address in Path("run/report.html").read_text("utf-8")


def test_a_sweep_sends_both_rules_to_its_workers(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("swept.py").write_text("".join(SOURCES.values()))
    sets = ["--set", "swept:total_variation", "--set", "swept.py:intervals"]
    status, output, errors = command(
        "sweep", *SMALL, *sets, "--planner", "greedy", "--iterations", 8, "--seeds", 1, "--workers", 2, "--out", "sweep"
    )
    assert status == 0, errors
    assert "swept:total_variation" in output and "swept.py:intervals" in output


def test_a_users_planner_is_given_a_set_whose_class_it_cannot_import():
    scope = {"__name__": "__main__"}
    exec(SOURCES["total_variation"], scope)
    given, truth = some_problem(0, "likelihood", sizes=Sizes(2, 2, 2, 2))
    problem = Problem(given.models, given.reward, scope["TotalVariation"](given.confidence.data, 0.05))
    _, score = compare(problem, [lambda problem: truth if problem.contains(truth) else None]).scores.values()
    assert score.shortfall_low > 0
