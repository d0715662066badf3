"""The interior-point method, and the tightening that it proposes."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

from oom_milp import Request, Status, optimal_value, plan, verify
from oom_milp.formulation import build_program, choose_formulation
from oom_milp.planners.members import rational_answer
from oom_milp.search import Halt, Search, warm_up
from oom_milp.search._interior.condensed import condense
from oom_milp.search._interior.newton import ConvexRegion, maximize_all
from oom_milp.search._tree.parts import hidden
from oom_milp.search._tree.tightening import refresh
from oom_milp.search._tree.visitor import Visitor
from oom_milp.threads import one_blas_thread

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/problems.py"))
Shape, random_problem = BENCHMARK["Shape"], BENCHMARK["random_problem"]
PRECISION = 0.01


def dual_bounds(region, costs):
    """By weak duality, from the method's multipliers."""
    points, multipliers = maximize_all(region, costs, np.full(len(costs), PRECISION), Halt().flag)
    on_balls, on_rows = np.split(multipliers, [len(region.shapes)], axis=1)
    normals = on_balls[..., None] * (np.tensordot(points, region.shapes, (1, 2)) + region.centres)
    left = costs - np.einsum("tke,ken->tn", normals, region.shapes) - on_rows @ region.rows
    from_balls = np.linalg.norm(normals, axis=2).sum(1) - np.einsum("tke,ke->t", normals, region.centres)
    return from_balls + on_rows @ region.limits + abs(left).sum(1)


@pytest.mark.parametrize("seed", range(5))
def test_its_multipliers_prove_what_another_solver_attains(seed):
    rng = np.random.default_rng(seed)
    inside, shapes, rows = rng.uniform(-0.8, 0.8, 6), 3 * rng.normal(size=(4, 3, 6)), rng.normal(size=(3, 6)) / 6
    region = ConvexRegion(shapes, rng.uniform(-0.3, 0.3, (4, 3)) - shapes @ inside, rows, rows @ inside + 0.02)
    costs = rng.normal(size=(4, 6)) / 6

    def margins(x):
        return np.r_[1 - ((shapes @ x + region.centres) ** 2).sum(1), region.limits - rows @ x]

    for cost, bound in zip(costs, dual_bounds(region, costs), strict=True):
        best = minimize(
            lambda x, c=cost: -c @ x, inside, bounds=[(-1, 1)] * 6, constraints={"type": "ineq", "fun": margins}
        )
        assert -best.fun - 1e-5 <= bound <= -best.fun + PRECISION


def test_its_multipliers_prove_that_two_balls_do_not_meet():
    region = ConvexRegion(np.array([4 * np.eye(2)] * 2), np.array([[-2.0, 0], [2, 0]]), np.zeros((0, 2)), np.zeros(0))
    assert dual_bounds(region, np.array([[0.0, 1.0]])) < -1


@pytest.mark.parametrize("shape", [("stationary", 3, 2, 3, 3, 0.002), ("stationary", 2, 2, 4, 2, 0.002)])
def test_batches_alone_pin_the_value_and_keep_the_truth(shape):
    warm_up()
    problem, truth = random_problem(Shape(*shape), seed=1)
    search = Search(program := build_program(problem), lambda value: 0, lambda answer: None, Halt())
    box, objective = search.root.copy(), program.objective
    box[1, list(program.cases)] = 0
    batches = Visitor(program, search.graph, search._prices, search.halt, np.ones(len(search.graph.kind))).batches
    has_points, _ = one_blas_thread(batches.tighten)(box, np.inf)
    assert has_points and problem.contains(truth)
    assert 0 < search.value_of(box[1, objective]) - optimal_value(truth) < 0.03


def test_the_tables_are_hidden_behind_detached_operators():
    program = build_program(random_problem(Shape("stationary", 3, 2, 3, 2, 0.01), seed=1)[0])
    kinds = np.array([name.partition("[")[0] for name in program.names])
    assert hidden(program)[np.isin(kinds, ["unknown", "W", "gram"])].all()
    assert not hidden(program)[np.isin(kinds, ["start", "B", "error", "value"])].any()


def test_three_states_close_at_the_root_with_a_proof(tmp_path):
    problem, truth = random_problem(Shape("stationary", 3, 2, 3, 3, 0.002), seed=2)
    found = plan(problem, Request(0.01, node_limit=1, certificate=tmp_path / "proof"))
    assert found.status is Status.OPTIMAL and found.upper_bound >= optimal_value(truth)
    assert verify(problem, tmp_path / "proof").valid


@pytest.mark.parametrize("seed", range(3))
def test_the_objective_stays_within_its_blur_and_most_of_the_blur_cancels(seed):
    warm_up()
    problem, truth = random_problem(Shape("stationary", 2, 2, 2, 4, 0.05), seed)
    search = Search(program := build_program(problem), lambda value: 0, lambda answer: None, Halt())
    graph, free, q, box = search.graph, search.local.free, program.objective, search.root.copy()
    start = choose_formulation(problem).free_values(problem, program, rational_answer(problem, truth))
    values = np.array([start.get(x, 0) for x in range(box.shape[1])], float)
    member = search.local.solve(values, 1e-9, search.stopped).values
    box[:, free] = np.clip(member[free] + [[-0.02], [0.02]], *box[:, free])
    space = Visitor(program, graph, search._prices, search.halt, np.ones(len(graph.kind))).space
    assert refresh(graph, box, space)
    model = condense(graph, box, space.forms, free, np.zeros(len(graph.kind), bool))
    x = (member[free] - box[:, free].mean(0)) / (np.ptp(box[:, free], axis=0) / 2)
    terms = slice(graph.start[q], graph.start[q + 1])
    uncancelled = abs(space.forms.slope[terms]) @ model.blur[graph.operand[terms]]
    assert abs(member[q] - model.centre[q] - model.slopes[q] @ x) <= model.blur[q] < uncancelled / 2


def test_batches_below_the_root_close_the_gap_with_a_proof_on_any_threads(tmp_path):
    problem, truth = random_problem(Shape("stationary", 2, 2, 4, 3, 0.005), seed=71, alpha=0.3)
    found = plan(problem, Request(0.001, certificate=tmp_path / "proof", threads=2))
    assert found.status is Status.OPTIMAL and found.upper_bound >= optimal_value(truth)
    assert 5 < found.nodes < 40  # the charts alone take 5
    assert verify(problem, tmp_path / "proof").valid
    alone = plan(problem, Request(0.001, threads=1))
    assert (alone.value, alone.upper_bound, alone.nodes) == (found.value, found.upper_bound, found.nodes)
