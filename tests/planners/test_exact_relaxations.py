"""No reduction, implied row, envelope, cut or bound tightening may lose a member of the set."""

import numpy as np
import pytest
from exact_problems import ODD_CASES, odd_problem, random_members, reward_range

from oom_milp.formulation import build_program
from oom_milp.formulation.tables import last_emission_is_identity
from oom_milp.planners.members import answer_of
from oom_milp.pomdp import POMDP, optimal_value
from oom_milp.program.program import Kind, Shape
from oom_milp.search import Halt
from oom_milp.search._relaxation.graph import new_graph
from oom_milp.search._relaxation.intervals import root_box
from oom_milp.search._tree.tightening import CLOSED, new_workspace, tighten_box
from oom_milp.search.piecewise.digits import with_digits
from oom_milp.search.piecewise.relaxation import Relaxation
from oom_milp.sets import ParametricClass

TOLERANCE = 1e-9


def relabelled(models, model):
    """The equivalent model that the formulation keeps where nothing is known."""
    if not isinstance(models, ParametricClass) or not models.all_unknown:
        return model
    laws, emission = [model.initial, *model.transition], model.emission.copy()
    if last_emission_is_identity(models):
        laws[-1], emission[-1] = laws[-1] @ emission[-1, 0], np.eye(model.sizes.states)
    orders = np.argsort(-emission[:, 0, :, 0], kind="stable")
    moves = [law[:, orders[h]][:, :, orders[h + 1]] for h, law in enumerate(laws[1:])]
    shown = np.array([table[:, order] for table, order in zip(emission, orders, strict=True)])
    return POMDP(laws[0][orders[0]], np.reshape(moves, model.transition.shape), shown, model.reward)


def quantities(program, points):
    """[quantity, point], from the free quantities' values [free, point]."""
    values, free = np.ones((len(program.quantities), points.shape[1])), iter(points)
    for q, (kind, operands, coefficients, *_) in enumerate(program.quantities[1:], 1):
        if kind == Kind.SUM:
            values[q] = np.array(coefficients, float) @ values[list(operands)]
        elif kind == Kind.PRODUCT:
            values[q] = values[operands[0]] * values[operands[1]]
        else:
            values[q] = np.maximum(values[operands[0]], 0) if kind == Kind.POSITIVE_PART else next(free)
    return values


def point_of(program, problem, member):
    """The quantities that stand for a member, by Newton's method: first its answer, then the equations too."""
    answer, models = answer_of(problem, relabelled(problem.models, member)), problem.models
    used = models.affine_map[1].any(0) if isinstance(models, ParametricClass) else slice(None)
    answer, (above, below) = answer[used], np.array(program.outputs, int).reshape(-1, 2)[used].T
    free = [quantity for quantity in program.quantities[1:] if quantity.kind in (Kind.FREE, Kind.BINARY)]
    low, high = np.array([(quantity.low, quantity.high) for quantity in free], float).reshape(-1, 2).T
    point, nudges = low + (high - low) * np.linspace(0.7, 0.3, len(free)), 1e-6 * np.eye(len(free), len(free) + 1, 1)
    for equations in ([], [row for row in program.required if row.low == row.high]):
        rows, levels = [row.quantity for row in equations], np.array([row.low for row in equations], float)
        for _ in range(12):
            values = quantities(program, point[:, None] + nudges)
            errors = np.vstack([values[above] - answer[:, None] * values[below], values[rows] - levels[:, None]])
            if abs(errors[:, 0]).max(initial=0) < 1e-13:
                break
            point -= (low < high) * np.linalg.lstsq((errors[:, 1:] - errors[:, :1]) / 1e-6, errors[:, 0], 1e-8)[0]
        else:
            raise AssertionError("the program has no point for this member")
    return values[:, 0]


def assert_in_box(box, values):
    assert (box[0] - TOLERANCE <= values).all() and (values <= box[1] + TOLERANCE).all()


def assert_in_sets(program, values):
    for shape, members, level, weights, _ in program.sets:
        vector = values[list(members)]
        if shape == Shape.BALL:
            assert np.linalg.norm(vector) <= level + TOLERANCE
        elif shape == Shape.SEMIDEFINITE:
            assert np.linalg.eigvalsh(vector.reshape(-1, round(len(vector) ** 0.5)))[0] >= level - TOLERANCE
        else:
            assert np.array(weights, float) @ np.log(vector) >= level - TOLERANCE


def admits(relaxation, values):
    """Whether the LP or MILP has a point whose first columns are `values`."""
    relaxation.highs.changeColsBounds(len(values), np.arange(len(values)), values, values)
    return relaxation.solve(Halt()).values is not None


def check_relaxations(problem, truth, rng, count=4):
    program, members = build_program(problem), random_members(problem, truth, rng, count)
    points = [point_of(program, problem, member) for member in members]
    graph, box = new_graph(program), root_box(program)
    for member, values in zip(members, points, strict=True):
        claimed, value = float(program.offset + program.scale * values[program.objective]), optimal_value(member)
        assert abs(claimed - value) <= TOLERANCE * (reward_range(problem) + abs(value))
        assert_in_box(box, values)
        assert_in_sets(program, values)
    work = new_workspace(program, graph, Halt().flag)
    assert tighten_box(graph, box, work)[0] != CLOSED
    plain = Relaxation(program, box)
    for values in points:
        assert_in_box(box, values)
        plain.cut_at(values, touching=True)
        plain.cut_at(rng.uniform(*box))
    milp = Relaxation(with_digits(program, box, int(rng.integers(2, 6))))
    milp.add_cuts(plain.cuts)
    milp.make_integral()
    assert all(admits(plain, values) and admits(milp, values) for values in points)
    # A small box round a member, with the objective held at that member's value, as deep in a search.
    for values in points:
        outward = np.array([[-1], [1]])
        small = np.clip(values + 0.02 * rng.random(box.shape) * outward, *box) + TOLERANCE * outward
        small[:, 0], small[0, program.objective] = 1, values[program.objective] - TOLERANCE
        assert tighten_box(graph, small, work)[0] != CLOSED
        assert_in_box(small, values)


@pytest.mark.parametrize("name", ODD_CASES)
def test_random_members_satisfy_every_relaxation(name):
    check_relaxations(*odd_problem(ODD_CASES[name], 1), np.random.default_rng(2))


def test_the_relaxations_reject_a_model_outside_the_set():
    (problem, _), (_, stranger) = (odd_problem(ODD_CASES["plain"], seed) for seed in (1, 2))
    program = build_program(problem)
    values = point_of(program, problem, stranger)
    plain = Relaxation(program)
    assert plain.cut_at(values) and not admits(plain, values)
