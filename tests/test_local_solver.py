import numpy as np
import pytest

from oom_milp.local_solver import minimize_in_box


def most_sum_in_disc(x):
    return np.array([-x.sum(), 1 - x @ x]), np.array([[-1.0, -1.0], -2 * x])


def test_it_respects_the_constraint_and_the_box():
    end = minimize_in_box(most_sum_in_disc, np.zeros(2), np.zeros(2), np.array([0.6, 1]), 1e-12, 50)
    assert end == pytest.approx([0.6, 0.8])


def test_it_stops_when_asked():
    end = minimize_in_box(most_sum_in_disc, np.zeros(2), np.zeros(2), np.ones(2), 1e-12, 50, stopped=lambda: True)
    assert end != pytest.approx([0.5**0.5] * 2)


def test_it_ends_once_a_step_changes_nothing():
    points = []

    def out_of_reach(x):
        points.append(x)
        return np.array([2 * x[1] - x[0], x[0] - 2]), np.array([[-1.0, 2.0], [1.0, 0.0]])

    end = minimize_in_box(out_of_reach, np.full(2, 0.5), np.zeros(2), np.ones(2), 1e-10, 50)
    assert end == pytest.approx([1, 0]) and len(points) < 20  # SLSQP alone takes 36
