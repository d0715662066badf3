"""Whatever the planner reports, its certificate proves."""

from dataclasses import replace

import numpy as np
import pytest
from heuristic_problems import likelihood_of, moments_of, some_model, some_problem

from oom_milp.errors import InputError
from oom_milp.planners import Request, Status
from oom_milp.planners.exact import plan
from oom_milp.planners.verify import verify
from oom_milp.pomdp import Sizes, optimal_value
from oom_milp.rational import round_up
from oom_milp.sets import ParametricClass, Problem


@pytest.fixture
def certified(tmp_path):
    def run(problem, **request):
        found = plan(problem, Request(certificate=tmp_path / "proof", **request))
        verdict = verify(problem, tmp_path / "proof")
        assert verdict.fault is None
        assert found.value == (None if verdict.value is None else float(verdict.value))
        assert found.upper_bound == (None if verdict.upper_bound is None else round_up(verdict.upper_bound))
        assert [path.name for path in tmp_path.iterdir()] == ["proof"]
        return found, verdict

    return run


def problem_of(models, kind):
    problem, truth = some_problem(3, kind, finite=models == "finite", stationary=models != "stepwise")
    if models == "partly known":
        emission = [[{"min": 0.5}, None], truth.emission[0, 0, 1].tolist()]
        known = ParametricClass(truth.sizes, transition=[truth.transition[0, 0].tolist(), None], emission=emission)
        problem = replace(problem, models=known)
    return problem, truth


@pytest.mark.parametrize("kind", ["moments", "likelihood"])
@pytest.mark.parametrize("models", ["stationary", "stepwise", "partly known", "finite"])
def test_each_class_and_set(certified, models, kind):
    problem, truth = problem_of(models, kind)
    _, verdict = certified(problem, node_limit=10)
    assert problem.contains(truth) and optimal_value(truth.exact()) <= verdict.upper_bound
    assert verdict.value <= verdict.upper_bound < problem.reward.extremes()[1]


@pytest.mark.parametrize("kind", ["moments", "likelihood"])
@pytest.mark.parametrize("models", ["stationary", "partly known", "finite"])
def test_an_empty_set(certified, models, kind):
    problem, _ = problem_of(models, kind)
    change = {"gamma": 1e-4} if kind == "moments" else {"threshold": problem.confidence.threshold / 2}
    found, verdict = certified(replace(problem, confidence=replace(problem.confidence, **change)))
    assert found.status == Status.EMPTY_SET and verdict.upper_bound is None and verdict.boxes


@pytest.mark.parametrize("stop", [{"node_limit": 0}, {"node_limit": 1}, {"node_limit": 5}, {"time_limit": 0}])
def test_an_open_gap(certified, stop):
    problem, truth = some_problem(4)
    found, verdict = certified(problem, gap=1e-9, **stop)
    assert found.status in (Status.NODE_LIMIT, Status.TIME_LIMIT)
    assert optimal_value(truth.exact()) <= verdict.upper_bound


@pytest.mark.parametrize(
    ("sizes", "reward"),
    [
        ((1, 2, 2, 3), "reward"),
        ((2, 1, 3, 2), "reward"),
        ((2, 2, 3, 1), "reward"),
        ((2, 2, 2, 1), "reward"),
        ((3, 1, 3, 2), "reward"),
        ((2, 2, 2, 2), "trajectory_reward"),
        ((3, 2, 2, 2), "state_reward"),
    ],
)
def test_other_shapes(certified, sizes, reward):
    rng, sizes = np.random.default_rng(5), Sizes(*sizes)
    truth = some_model(rng, sizes, kind=reward)
    if reward == "state_reward":
        models = ParametricClass(sizes, **truth.tables() | {"transition": None})
        problem = Problem(models, truth.reward, likelihood_of(truth, rng))
    else:
        problem = Problem(ParametricClass(sizes), truth.reward, moments_of(truth, rng))
    _, verdict = certified(problem, node_limit=1)
    assert problem.contains(truth) and optimal_value(truth.exact()) <= verdict.upper_bound


def test_a_certificate_needs_a_folder(tmp_path):
    for path in (tmp_path, tmp_path / "missing" / "proof"):
        with pytest.raises(InputError, match="folder that exists"):
            plan(some_problem(0)[0], Request(certificate=path))


def test_a_failed_search_keeps_the_old_certificate(tmp_path):
    (tmp_path / "proof").write_text("old")
    request = Request(certificate=tmp_path / "proof", on_progress=lambda progress: 1 / 0, force=True)
    with pytest.raises(ZeroDivisionError):
        plan(some_problem(4)[0], request)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
