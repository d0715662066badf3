from pathlib import Path

import pytest

from oom_milp import Request, Status, plan, read_problem


def test_local_solves_leave_a_plateau_even_if_the_boxes_need_no_pivots():
    problem = read_problem(Path(__file__).parents[1] / "planners/inputs/plateau.json")
    found = plan(problem, Request(gap=1e-3, node_limit=500))
    assert found.status is Status.OPTIMAL and found.value == pytest.approx(0.6, abs=1e-3)
