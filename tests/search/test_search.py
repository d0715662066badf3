"""The search on plain bilinear programs, with no POMDP in sight."""

import numpy as np
import pyomo.environ as pyo
import pytest
from gmpy2 import mpq
from hypothesis import given, settings, strategies as st

from oom_milp.formulation.basis import Basis, fitted_bases
from oom_milp.program.compiler import Template
from oom_milp.program.exact import Exact
from oom_milp.program.writer import Notes, Writer, dot, new_model
from oom_milp.search import Halt
from oom_milp.search._tree import frontier, search as tree

GAP = mpq(1, 10**5)


def quadratic_in_ball(matrix):
    """Maximise x' matrix x in the unit ball. The optimum is the largest eigenvalue, or 0."""
    model, _ = new_model("quadratic", {}, Notes())
    writer = Writer(model, "block", "")
    x = [writer.variable("x", (i,), -1, 1) for i in range(len(matrix))]
    writer.ball("unit", (), x, 1, 1)
    value = dot(matrix.ravel().tolist(), [left * right for left in x for right in x])
    model.answer = pyo.Expression(range(len(x)), initialize=dict(enumerate(x)))
    model.objective = pyo.Objective(expr=writer.as_variable("value", (), value), sense=pyo.maximize)
    return Template(model).program([])


def new_search(matrix, gap=lambda _: GAP):
    """A search, and the list of the values of the feasible points that it offers."""
    values = []

    def accept(answer):
        x = np.array([mpq(entry) for entry in answer])
        if x @ x <= 1:
            values.append(x @ matrix.astype(object) @ x)
        return max(values, default=None)

    return tree.Search(quadratic_in_ball(matrix), gap, accept, Halt()), values


def maximise(matrix):
    search, values = new_search(matrix)
    for _ in search.sweeps(10**4):
        pass
    return max(values), search.upper_bound(), search.nodes, search.work


def top_eigenvalue(matrix):
    return max(np.linalg.eigvalsh((matrix + matrix.T) / 2)[-1], 0)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 3))
def test_the_bound_and_the_value_enclose_the_largest_eigenvalue(seed, size):
    matrix = np.random.default_rng(seed).integers(-9, 10, (size, size))
    value, bound, *_ = maximise(matrix)
    assert value - 1e-12 <= top_eigenvalue(matrix) <= bound + 1e-12
    assert bound - value <= GAP


MATRIX = np.array([[2, -7, 1], [0, 3, 5], [4, 1, 2]])


def test_one_thread_and_two_take_the_same_steps(monkeypatch):
    monkeypatch.setattr(tree, "THREADS", 2)
    with_two = maximise(MATRIX)
    monkeypatch.setattr(tree, "THREADS", 1)
    assert maximise(MATRIX) == with_two and with_two[2] > 2


def test_the_gap_may_depend_on_the_incumbent():
    search, values = new_search(MATRIX, gap=lambda value: value / 10)
    list(search.sweeps(10**4))
    assert float(search.upper_bound() / max(values)) == pytest.approx(1.1)


@pytest.mark.parametrize("share", [0, 0.3, 0.8])
def test_a_work_limit_stops_at_the_same_place_on_any_threads_and_the_search_can_go_on(share, monkeypatch):
    _, _, nodes, work = maximise(MATRIX)
    stops = set()
    for threads in (1, 2):
        monkeypatch.setattr(tree, "THREADS", threads)
        search, values = new_search(MATRIX)
        list(search.sweeps(10**4, share * work))
        assert share * work <= search.work < work and search.nodes < nodes
        stops.add((search.work, search.nodes, search.upper_bound()))
        list(search.sweeps(10**4))
        assert top_eigenvalue(MATRIX) <= search.upper_bound() <= max(values) + GAP
    assert len(stops) == 1


def test_short_of_memory_it_goes_depth_first_and_loses_no_box(monkeypatch):
    monkeypatch.setattr(frontier, "MOST_BYTES", 1)
    value, bound, *_ = maximise(MATRIX)
    assert value <= top_eigenvalue(MATRIX) <= bound <= value + GAP


def test_a_constant_that_may_have_been_rounded_is_refused():
    with pytest.raises(TypeError, match="plain float"):
        quadratic_in_ball(np.array([[0.1]]))


def test_exact_constants_differ_where_their_floats_do_not():
    above = Exact(1 + mpq(1, 10**30))
    assert float(above) == 1 and above != 1 and above > 1 and (above - 1).rational == mpq(1, 10**30)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([1, 3, 10**12]))
def test_any_counts_give_an_exactly_invertible_basis(seed, observations, most):
    counts = np.random.default_rng(seed).integers(0, most, (4, observations))
    [basis] = map(Basis.of, fitted_bases([counts], stationary=True, grid=256, steps=8))
    assert (basis.inverse @ basis.vectors == np.eye(observations)).all()
    assert basis.vectors.sum(0).tolist() == [1] + [0] * (observations - 1) and min(basis.vectors[:, 0]) >= 0
