"""Plans are right in any units, and end where floats can do no more."""

import json
from pathlib import Path

import numpy as np
import pytest
from gmpy2 import mpq

from oom_milp import Request, Status, plan, plan_milp, read_problem, verify
from oom_milp.formulation import OPTIMAL_VALUE
from oom_milp.planners.members import Incumbent
from oom_milp.search.piecewise import Answer, Relaxation

INPUTS = Path(__file__).parent / "inputs"
RARE_EVENT = json.loads((INPUTS / "rare-event.json").read_text())
TRAP = json.loads((Path(__file__).parents[2] / "instances/problems/local-trap.json").read_text())
TRAP_OPTIMUM = 2.2327941987
EMISSION = [[0.9, 0.1], [0.15, 0.85]]
EDGE = 0.7478815821607602  # a rounding above its least singular value
MANY_NODES = 20_000  # so that a search that would never end fails instead


@pytest.fixture
def problem_of(tmp_path):
    def read(fields):
        (tmp_path / "problem.json").write_text(json.dumps(fields))
        return read_problem(tmp_path / "problem.json")

    return read


@pytest.fixture
def verified_plan(tmp_path):
    def run(problem, gap):
        found = plan(problem, Request(gap, node_limit=MANY_NODES, certificate=tmp_path / "proof"))
        assert verify(problem, tmp_path / "proof").fault is None
        return found

    return run


def two_unknowns(unit=1):
    transition = [[[f"p / {unit}", None], [0.5, 0.5]], [[f"q / {unit}", None], [0.5, 0.5]]]
    tables = {"initial": [0.5, 0.5], "transition": transition, "emission": EMISSION}
    return TRAP | {"gamma": 0.25, "class": {"parameters": {"p": [0, unit], "q": [0, unit]}} | tables}


@pytest.mark.parametrize("planner", [plan, plan_milp])
def test_a_parameter_of_size_1e_minus_9_is_not_snapped_away(planner, problem_of):
    found = planner(problem_of(RARE_EVENT), Request(1e-3))
    assert (found.status, found.value) == (Status.OPTIMAL, 1499.999999) and found.upper_bound >= found.value


def test_the_best_rounding_is_kept(problem_of):
    """Snapping moves p to 0, which is a member and earns nothing."""
    assert Incumbent(problem_of(RARE_EVENT), OPTIMAL_VALUE).offer(np.array([1e-19, 0.5])) > mpq(1, 10**7)


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_a_parameters_unit_changes_nothing(unit, problem_of, verified_plan):
    usual, found = (verified_plan(problem_of(two_unknowns(each)), 1e-6) for each in (1, unit))
    assert found.status is Status.OPTIMAL and found.value == pytest.approx(usual.value, abs=1e-6)
    usual, found = (plan_milp(problem_of(two_unknowns(each)), segments=1) for each in (1, unit))
    assert found.upper_bound == pytest.approx(usual.upper_bound, abs=1e-3) and found.upper_bound >= usual.value


def test_a_gap_of_0_ends_with_the_best_gap_that_floats_allow(problem_of, verified_plan):
    found = verified_plan(problem_of(two_unknowns()), 0)
    assert found.status is Status.GAP_OPEN and 0 < found.gap < 1e-9


def test_rewards_in_millions_close_to_a_small_gap(problem_of):
    problem = problem_of(TRAP | {"reward": (np.array(TRAP["reward"]) * 1e6).round().tolist()})
    found = plan(problem, Request(1e-3, node_limit=MANY_NODES))
    assert found.status is Status.OPTIMAL and found.value == pytest.approx(1e6 * TRAP_OPTIMUM, abs=1e-3)


@pytest.mark.parametrize("penalty", [1e6, 1e12, 1e20])
def test_a_huge_penalty_ends_with_a_valid_bound(penalty, problem_of):
    reward = np.array(TRAP["reward"])
    reward[1, 0, 1] = -penalty  # the optimal policy does not take it
    found = plan(problem_of(TRAP | {"reward": reward.tolist()}), Request(1e-3, node_limit=MANY_NODES))
    assert found.status in (Status.OPTIMAL, Status.GAP_OPEN) and found.value <= TRAP_OPTIMUM <= found.upper_bound
    assert found.status is Status.OPTIMAL or penalty > 1e6


@pytest.mark.parametrize(
    ("alpha", "status"),
    [
        (EDGE, Status.GAP_OPEN),
        (EDGE - 1e-14, Status.OPTIMAL),
        (0.748, Status.EMPTY_SET),
    ],
)
def test_alpha_at_the_edge_of_a_known_emission(alpha, status, problem_of, verified_plan):
    found = verified_plan(problem_of(two_unknowns() | {"alpha": alpha}), 1e-3)
    assert found.status is status and (found.model is not None) == (status is Status.OPTIMAL)


def test_the_milp_bounds_a_set_that_highs_calls_empty():
    found = plan_milp(read_problem(INPUTS / "not-empty.json"))
    assert found.status is not Status.EMPTY_SET and found.upper_bound >= 2.01523


def test_with_no_member_a_solvers_infeasible_still_proves_nothing(problem_of, monkeypatch):
    def solve_with_an_impossible_row(self, *arguments, solve=Relaxation.solve) -> Answer:
        self.highs.addRow(2, 3, 1, [0], [1.0])  # the constant 1
        return solve(self, *arguments)

    problem = problem_of(two_unknowns())
    optimum = plan(problem).value
    monkeypatch.setattr(Relaxation, "solve", solve_with_an_impossible_row)
    monkeypatch.setattr(Incumbent, "offer", lambda *_: None)
    found = plan_milp(problem, segments=2)
    assert found.status is Status.GAP_OPEN and found.upper_bound >= optimum
