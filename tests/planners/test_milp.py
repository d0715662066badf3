import re
import signal
from dataclasses import replace
from pathlib import Path

import highspy
import numpy as np
import pytest
from exact_problems import ODD_CASES, Case, assert_sound, odd_problem, reward_range
from gmpy2 import mpq

from oom_milp.errors import InputError
from oom_milp.planners import Request, Status
from oom_milp.planners.exact import plan
from oom_milp.planners.milp import plan_milp
from oom_milp.program.program import Kind, Program, Quantity
from oom_milp.search import Halt
from oom_milp.search._relaxation.intervals import root_box
from oom_milp.search.piecewise.digits import with_digits
from oom_milp.search.piecewise.relaxation import Relaxation
from oom_milp.search.piecewise.solving import Answer
from oom_milp.sets import ParametricClass

SMALL = odd_problem(Case((2, 2, 2, 2), data=3000), 1)[0]
WIDE = odd_problem(Case(data=100), 5)[0]


@pytest.mark.parametrize("segments", [1, 2, 3, 4, 5, 8])
def test_the_envelope_is_mccormicks_on_each_segment(segments):
    """The most of x y where x + y = 1. On a segment [a, b] it is where x y <= b y and x y <= x - a x meet."""
    zero, one = mpq(0), mpq(1)
    unit = Quantity(Kind.FREE, (), (), zero, one)
    line, product = Quantity(Kind.SUM, (1, 2), (one, one), one, one), Quantity(Kind.PRODUCT, (1, 2), (), zero, one)
    program = Program((unit._replace(low=one), unit, unit, line, product), (), 4, zero, one, (), (), (), ("",) * 5)
    milp = Relaxation(with_digits(program, root_box(program), segments))
    milp.make_integral()
    a, b = np.arange(segments) / segments, np.arange(1, segments + 1) / segments
    assert milp.solve(Halt()).bound == pytest.approx(max(b * (1 - a) / (1 + b - a)), abs=1e-5)


def test_bounds_are_valid_and_fall_as_segments_are_added():
    best, plans = plan(SMALL, Request(gap=1e-5)).value, [plan_milp(SMALL, segments=n) for n in (1, 2, 4, 8)]
    for found in plans:
        assert_sound(SMALL, found, best)
        assert not found.certified and found.value == pytest.approx(best, abs=1e-4)
    bounds = np.array([found.upper_bound for found in plans])
    assert (np.diff(bounds) <= 1e-5).all() and bounds[-1] - best < (bounds[0] - best) / 2


@pytest.mark.parametrize(
    "name",
    ["one state", "one observation", "one step", "sure moves", "much data", "huge rewards", "tiny rewards",
     "constant reward", "tied", "finite", "likelihood, finite", "likelihood"],
)  # fmt: skip
def test_odd_problems_get_a_member_and_a_valid_bound(name):
    problem, _ = odd_problem(ODD_CASES[name], 0)
    request = Request(1e-3 * reward_range(problem), node_limit=20)
    found = plan_milp(problem, request, segments=2)
    assert found.model is not None
    assert_sound(problem, found, plan(problem, request).value)


@pytest.mark.parametrize("case", [{}, {"sizes": (2, 2, 2, 1)}, {"data": 10**12}, {"known": "some"}])
def test_alpha_1_gets_a_member_and_a_valid_bound(case):
    problem, _ = odd_problem(Case(noise=0, **case), 0)
    best, found = plan(problem), plan_milp(problem, Request(node_limit=20), segments=2)
    assert best.status is Status.OPTIMAL and found.model is not None
    assert_sound(problem, found, best.value)


def test_a_finite_class_is_solved_outright():
    problem, _ = odd_problem(ODD_CASES["finite"], 2)
    found = plan_milp(problem, Request(gap=1e-5), segments=1)
    assert found.status is Status.OPTIMAL and found.value == plan(problem, Request(gap=1e-6)).value


def test_an_empty_set_is_reported_and_can_be_exported(tmp_path):
    empty = replace(SMALL, confidence=replace(SMALL.confidence, gamma=1e-4))
    for export in (None, tmp_path / "empty.lp"):
        found = plan_milp(empty, segments=1, export=export)
        assert (found.status, found.upper_bound, found.certified) == (Status.EMPTY_SET, None, False)
    assert export.exists()


@pytest.mark.parametrize("claim", [-np.inf, 0.0])
def test_a_claim_that_a_member_refutes_is_dropped(claim, monkeypatch):
    monkeypatch.setattr(Relaxation, "solve", lambda *_: Answer(claim, None, 0))
    assert_sound(SMALL, plan_milp(SMALL), plan(SMALL).value)


def read_back(path):
    highs = highspy.Highs()
    highs.silent()
    assert highs.readModel(str(path)) == highspy.HighsStatus.kOk
    highs.setOptionValue("mip_rel_gap", 0.0)
    highs.run()
    return highs.getObjectiveValue(), highs.getLp().col_names_


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_the_exported_file_has_the_same_optimum(suffix, tmp_path):
    found = plan_milp(SMALL, segments=3, export=tmp_path / f"step.{suffix}")
    value, names = read_back(tmp_path / f"step.{suffix}")
    assert value == pytest.approx(found.upper_bound, abs=1e-5)
    assert any("emission" in name for name in names) and any("digit" in name for name in names)


def test_an_export_that_is_cut_short_leaves_the_old_file(tmp_path, monkeypatch):
    def write_half(highs, name):
        Path(name).write_text("max obj: x1")
        return highspy.HighsStatus.kOk

    path = tmp_path / "step.lp"
    path.write_text("old")
    monkeypatch.setattr(highspy.Highs, "writeModel", write_half)
    with pytest.raises(OSError, match=r"step\.lp"):
        plan_milp(SMALL, Request(node_limit=0, force=True), export=path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_export_needs_no_time_and_users_names_stay_names(tmp_path):
    models = ParametricClass(SMALL.sizes, parameters={"End": (0, 1)}, initial=["End", None])
    found = plan_milp(replace(SMALL, models=models), Request(time_limit=0), 1, tmp_path / "step.lp")
    value, names = read_back(tmp_path / "step.lp")
    assert found.status is Status.TIME_LIMIT and value >= plan(SMALL).value - 1e-6
    assert all(re.fullmatch(r"x\d+\w*", name, re.ASCII) for name in names) and any("End" in name for name in names)


def test_limits_and_ctrl_c_leave_a_valid_bound():
    best = plan(WIDE).value
    requests = {
        Status.TIME_LIMIT: Request(gap=0, time_limit=0.5),
        Status.NODE_LIMIT: Request(gap=0, node_limit=0),
        Status.INTERRUPTED: Request(gap=0, on_progress=lambda _: signal.raise_signal(signal.SIGINT)),
    }
    for status, request in requests.items():
        found = plan_milp(WIDE, request, segments=16)
        assert found.status is status
        assert_sound(WIDE, found, best)


def test_bad_requests_are_refused(tmp_path):
    with pytest.raises(InputError, match="no certificate"):
        plan_milp(SMALL, Request(certificate=tmp_path / "proof"))
    for segments in (0, 2.5, 10**6):
        with pytest.raises(InputError, match="segments"):
            plan_milp(SMALL, segments=segments)
    for name in ("step.txt", "missing/step.lp"):
        with pytest.raises(InputError, match="export"):
            plan_milp(SMALL, export=tmp_path / name)
    assert not list(tmp_path.iterdir())
