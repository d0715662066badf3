"""A set that the planner could get wrong is refused, in Python and in a file, with a message that says why."""

import copy
import json
import math
import pickle
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from heuristic_problems import some_problem
from random_statements import SHAPES, SOURCES, random_problem

from oom_milp import (
    Ball,
    ConfidenceSet,
    InputError,
    LeastEigenvalue,
    LogSum,
    MomentSet,
    ParametricClass,
    Problem,
    Quantities,
    Request,
    Revealing,
    Reward,
    Sizes,
    Status,
    learn,
    plan,
    probes,
    read_model,
    verify,
)
from oom_milp.files import problem_from_json, problem_json

SIZES = Sizes(2, 2, 2, 2)


class Given(ConfidenceSet):
    def __init__(self, constraints):
        self.constraints = constraints


def problem_of(constraints, sizes=SIZES, stationary=True):
    """It pays 1 for each observation 0."""
    return Problem(ParametricClass(sizes, stationary=stationary), Reward.of(sizes, [1, 0]), Given(constraints))


class WiderBall(Ball):
    def holds_exactly(self, values, log):
        return True


def doubled(x, times):
    return reduce(lambda total, _: total + total, range(times), x)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (lambda m: m.first_law >= 0, "must be yielded"),
        (lambda m: [m.first_law[0] == 0.5], "False is no constraint"),
        (lambda m: [WiderBall(m.first_law, 1)], "is no constraint"),
        (lambda m: [m.first_law < 0.5], "use <= or >="),
        (lambda m: [0.1 <= m.first_law[0] <= 0.5], "as two constraints"),
        (lambda m: [abs(m.first_law) <= 1], "use a Ball"),
        (lambda m: [math.log(m.first_law[0]) >= -1], "use LogSum"),
        (lambda m: [m.first_law / m.initial <= 1], "a divisor must be known"),
        (lambda m: [1 / m.initial <= 3], "a divisor must be known"),
        (lambda m: [m.first_law / 0 <= 1], "a divisor is 0"),
        (lambda m: [m.first_law**0.5 <= 1], "an exponent is 0.5"),
        (lambda m: [m.first_law <= [1, 1, 1]], "shapes (3,) and (2,)"),
        (lambda m: [m.first_law <= math.nan], "is nan"),
        (lambda m: [Ball(m.first_law, -1)], "cannot be negative"),
        (lambda m: [Ball(m.first_law, [1, 1])], "radius has shape (2,)"),
        (lambda m: [Ball(m.first_law, m.initial[0])], "radius must be known"),
        (lambda m: [Ball(m.first_law, 1, norm=3)], "norm is 3"),
        (lambda m: [LeastEigenvalue(m.first_law, 0)], "must be square"),
        (lambda m: [LogSum(m.first_law, [1, 0], -1)], "a positive weight"),
        (lambda m: [m.operators(0) <= 1], "add a Revealing"),
        (lambda m: [m.operators(1) <= 1, Revealing(0.1)], "step is 1"),
        (lambda m: [m.probability([[0, 2]], [[0]]) <= 1], "observations[0][1] is 2"),
        (lambda m: [m.probability([[0, 1]], [[0]], [[1]]) <= 1], "no transition_reward"),
        (lambda m: [Quantities(Sizes(3, 2, 2, 2)).initial >= 0], "was stated for"),
        (lambda m: [m.first_law * np.ones((4000, 1, 1)) * np.ones((4000, 1)) <= 1], "10,000,000 entries"),
        (lambda m: [(m.first_law**50) ** 3 <= 1], "100 factors"),
        (lambda m: [doubled(m.first_law, 400) <= 1], "rescale"),
        (lambda m: [doubled(m.first_law, 40) <= 1], "1,000,000 terms"),
    ],
)
def test_a_mistake_in_a_statement_is_named(constraints, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan(problem_of(constraints))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda data: None, "it returned None"),
        (lambda data: [data.counts], "@probes('moments')"),
        (probes("moments")(lambda data: [data.episodes]), "keep counts, and no episodes"),
        (lambda data: [data.model.first_law <= 1 / data.episodes.total], "after 0 episodes: ZeroDivisionError"),
        ("no_such_module:rule", "cannot be loaded"),
    ],
)
def test_a_mistake_in_a_rule_is_named(rule, message):
    with pytest.raises(InputError, match=re.escape(message)):
        learn(read_model("two-state"), set=rule, iterations=1, planner="greedy")


@pytest.mark.parametrize("method", ["margins", "contains", "contains_exactly", "excludes_exactly", "statement"])
def test_a_subclass_with_a_membership_test_of_its_own_is_refused(method):
    problem, _ = some_problem(0)
    kind = type("Entrywise", (MomentSet,), {method: lambda self, model: True})
    fields = {name: getattr(problem.confidence, name) for name in MomentSet.__dataclass_fields__}
    with pytest.raises(InputError, match=f"Entrywise overrides {method}"):
        replace(problem, confidence=kind(**fields))


@dataclass(frozen=True, eq=False)
class Entrywise(MomentSet):
    def constraints(self, model):
        for each in super().constraints(model):
            yield Ball(each.vectors, each.radius, math.inf) if isinstance(each, Ball) else each


def test_a_subclass_with_constraints_of_its_own_gets_its_own_bound(tmp_path):
    balls, _ = some_problem(0, sizes=SIZES)
    boxes = replace(
        balls, confidence=Entrywise(*(getattr(balls.confidence, n) for n in MomentSet.__dataclass_fields__))
    )
    narrow = plan(balls, Request(1e-3, certificate=tmp_path / "balls"))
    wide = plan(boxes, Request(1e-3, certificate=tmp_path / "boxes"))
    assert wide.value > narrow.upper_bound and problem_json(boxes)["set"] == "stated"
    assert verify(boxes, tmp_path / "boxes").valid and not verify(boxes, tmp_path / "balls").valid


@pytest.mark.parametrize(("states", "stationary"), [(2, True), (2, False), (3, True)])
def test_a_set_that_speaks_of_tables_keeps_its_unsorted_members(states, stationary, tmp_path):
    def unsorted(model):
        yield Ball(model.first_law - 0.5, 0.5**0.5)
        yield model.emission[:, :, 0, 0] <= 0.25
        yield model.emission[:, :, 1:, 0] >= 0.5
        yield model.emission[:, :, 1:, 0] <= 0.75

    problem = problem_of(unsorted, SIZES._replace(states=states), stationary)
    found = plan(problem, Request(1e-3, certificate=tmp_path / "proof"))
    assert found.status is Status.OPTIMAL and found.value == pytest.approx(1.5, abs=1e-3)
    assert verify(problem, tmp_path / "proof").valid


@pytest.mark.parametrize(
    ("constraints", "value"),
    [
        (lambda m: [], 2),
        (lambda m: [m.first_law[:0] <= -1, Ball(m.emission[:0], 0), LogSum(m.first_law[:0], [], 0)], 2),
        (lambda m: [m.first_law[0] <= Fraction(1, 4), m.first_law[0] >= 0.25], 1.25),
        (lambda m: [Ball([m.first_law[0] - 0.25, 0], 0, norm=1)], 1.25),
        (lambda m: [m.first_law.sum() <= 0.5], None),
        (lambda m: [0 * m.first_law >= 1], None),
        (lambda m: [Ball([3, 4], 4.9)], None),
        (lambda m: [Ball([3, 4], 6.9, norm=1)], None),
        (lambda m: [Ball([3, 4], 5), Ball([3, 4], 7, 1), LeastEigenvalue([[-1]], -1), LogSum([2], [1], 0.5)], 2),
        (lambda m: [LeastEigenvalue([[0, 3], [1, 0]], -1.9)], None),
        (lambda m: [LogSum(m.first_law[:0], [], 1)], None),
        (lambda m: [LogSum([m.first_law[0], 0], [1, 1], -5)], None),
        (lambda m: [LogSum(-m.first_law - 1, [1, 1], -5)], None),
        (lambda m: [LogSum(m.first_law, [1, 1], 0)], None),
    ],
)
def test_a_degenerate_set_is_solved_or_proved_empty(constraints, value, tmp_path):
    problem = problem_of(constraints)
    found = plan(problem, Request(0.02, node_limit=200, certificate=tmp_path / "proof"))
    assert found.status is (Status.EMPTY_SET if value is None else Status.OPTIMAL)
    assert found.value == pytest.approx(value, abs=0.02)
    assert verify(problem_from_json(json.loads(json.dumps(problem_json(problem)))), tmp_path / "proof").valid


@pytest.mark.parametrize("add", [lambda total, x: total + x, lambda total, x: x + total])
def test_a_long_sum_can_be_planned_and_sent_to_another_process(add):
    chance = Quantities(SIZES).first_law[0]
    [row] = pickle.loads(pickle.dumps([reduce(add, [chance] * 1200) <= 600]))
    assert plan(problem_of(lambda model: [row]), Request(1e-3)).value == pytest.approx(1.5, abs=1e-3)


def places_in(data, path=()):
    yield path
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(min(len(data), 30)):
            yield from places_in(data[key], (*path, key))


@pytest.mark.parametrize(("shape", "source"), list(zip(SHAPES, SOURCES * 3, strict=False)))
def test_a_damaged_file_is_refused_by_name_or_is_another_set(shape, source):
    problem, truth, _ = random_problem(shape, source, 0)
    stored, rng = json.loads(json.dumps(problem_json(problem))), np.random.default_rng(0)
    places = [path for field in ("expressions", "constraints") for path in places_in(stored[field], (field,))]
    wrong, refused = [None, -1, 0, 3, 10**40, 0.5, True, "x", "1/0", "take", "ball", [], [[0]], {}], 0
    for _ in range(40):
        (*path, last), damaged = places[rng.integers(len(places))], copy.deepcopy(stored)
        reduce(lambda part, key: part[key], path, damaged)[last] = wrong[rng.integers(len(wrong))]
        try:
            other = problem_from_json(damaged)
        except InputError as error:
            assert re.match("expressions|constraints|operators are defined", str(error))
            refused += 1
        else:
            assert np.isfinite(other.confidence.margins(truth)).all()
    assert refused > 20
