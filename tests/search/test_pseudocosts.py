"""Pseudocosts favour the quantities whose splits have paid."""

import pytest

from oom_milp.search._tree.pseudocosts import Pseudocosts


def test_a_split_that_pays_gains_on_an_untried_one_and_one_that_does_not_loses():
    costs = Pseudocosts(3)
    factors = costs.factors
    for _ in range(10):
        costs.note(0, 0.5)
        costs.note(1, 0.0)
    assert factors.tolist() == [1, 1, 1]  # threads may be reading them
    costs.update()
    assert factors[0] > factors[2] == 1 > factors[1] > 0


def test_where_no_split_pays_the_least_tried_comes_first():
    costs = Pseudocosts(2)
    for quantity in (0, 0, 0, 1):
        costs.note(quantity, 0.0)
    costs.update()
    assert costs.factors == pytest.approx([2 / 5, 2 / 3])
