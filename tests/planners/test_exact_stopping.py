"""The exact planner's bound stays valid when it is cut short, and when HiGHS lies."""

import signal
import time
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from exact_problems import Case, assert_sound, odd_problem

from oom_milp.files import plan_json
from oom_milp.planners import Request, Status
from oom_milp.planners.exact import plan
from oom_milp.search._relaxation import highs

WIDE = odd_problem(Case(data=300), 7)[0]


@cache
def optimum():
    found = plan(WIDE, Request(gap=1e-4))
    assert found.status is Status.OPTIMAL
    return found.value


LIES = {
    "noisy": lambda duals, point, rng: (duals + rng.normal(0, 0.1, len(duals)), point),
    "shuffled": lambda duals, point, rng: (rng.permutation(duals), point),
    "negated": lambda duals, point, rng: (-duals, point),
    "halved": lambda duals, point, rng: (duals / 2, point),
    "huge": lambda duals, point, rng: (duals * 1e300, point),
    "not numbers": lambda duals, point, rng: (duals * np.nan, None if point is None else point * np.nan),
    "too few": lambda duals, point, rng: (duals[:-1], point),
    "infeasible, with the duals as a ray": lambda duals, point, rng: (1e7 * duals, None),
    "infeasible, with a random ray": lambda duals, point, rng: (1e7 * rng.normal(size=len(duals)), None),
    "infeasible, with no ray": lambda duals, point, rng: (0 * duals, None),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("lie", LIES)
def test_a_lying_solver_cannot_make_the_bound_wrong(lie, monkeypatch):
    best, honest, rng, asked = optimum(), highs.read_answer, np.random.default_rng(0), []

    def lying(solver):
        asked.append(lie)
        return LIES[lie](*honest(solver), rng)

    monkeypatch.setattr(highs, "read_answer", lying)
    monkeypatch.setattr("oom_milp.search._tree.search.EARLY_WORK", 0)  # so that HiGHS is asked at once
    found = plan(WIDE, Request(gap=1e-4, node_limit=40))
    assert asked
    assert_sound(WIDE, found, best)


def test_the_same_seed_gives_the_same_answer():
    first, again = (plan_json(plan(WIDE, Request(gap=1e-4, seed=3))) for _ in range(2))
    assert first | {"seconds": 0, "trace": 0} == again | {"seconds": 0, "trace": 0}


@pytest.mark.parametrize("nodes", [0, 1, 3])
def test_a_node_limit_leaves_a_valid_bound(nodes):
    found = plan(WIDE, Request(gap=0, node_limit=nodes))
    assert (found.status, found.nodes) == (Status.NODE_LIMIT, nodes)
    assert_sound(WIDE, found, optimum())


@pytest.mark.parametrize("seconds", [0, 0.003, 0.03, 0.2])
def test_a_time_limit_leaves_a_valid_bound(seconds):
    """The pauses keep a fast machine from reaching the limit of floats first."""
    found = plan(WIDE, Request(gap=0, time_limit=seconds, on_progress=lambda _: time.sleep(seconds / 10)))
    assert found.status is Status.TIME_LIMIT
    assert_sound(WIDE, found, optimum())


def test_ctrl_c_leaves_a_valid_bound_and_the_old_handler():
    before = signal.getsignal(signal.SIGINT)
    found = plan(WIDE, Request(gap=0, on_progress=lambda _: signal.raise_signal(signal.SIGINT)))
    assert found.status is Status.INTERRUPTED and signal.getsignal(signal.SIGINT) is before
    assert_sound(WIDE, found, optimum())


def test_every_bound_on_the_way_is_valid_and_none_rises():
    bounds = [progress.upper_bound for progress in plan(WIDE).trace]
    assert len(bounds) > 1 and min(bounds) >= optimum()
    assert all(later <= earlier + 1e-3 for earlier, later in pairwise(bounds))
