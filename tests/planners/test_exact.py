"""The exact planner against brute force, and against members that it was never shown."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from exact_problems import ODD_CASES, Case, assert_sound, odd_problem, random_members, reward_range
from hypothesis import given, strategies as st
from small_models import paths, seeded, seeds

from oom_milp.files import read_model
from oom_milp.formulation import build_program
from oom_milp.learning import learn
from oom_milp.planners import Request, Status
from oom_milp.planners.exact import plan
from oom_milp.pomdp import Policy, optimal_value
from oom_milp.sets import ParametricClass

SETS = ("moments", "likelihood")
HARD = ("fewer states than observations", "three states", "stepwise")  # too slow to close in a test


def best_by_enumeration(model):
    """Every policy, and every path of states and observations."""
    _, A, O, H = model.sizes
    reward, histories = model.reward, [seen for h in range(H) for seen in np.ndindex((O,) * (h + 1))]

    def earned(states, seen, played):
        total = reward.step[range(H), seen, played].sum()
        total += 0 if reward.state is None else reward.state[range(H), states, played].sum()
        return total + (0 if reward.trajectory is None else reward.trajectory[sum(zip(seen, played, strict=True), ())])

    tables = (dict(zip(histories, each, strict=True)) for each in itertools.product(range(A), repeat=len(histories)))
    policies = (Policy.of(model.sizes, table.get) for table in tables)
    return max(sum(chance * earned(*path) for chance, *path in paths(model, policy)) for policy in policies)


def with_unknowns(problem, truth, count):
    """All is known but one emission row, and with two unknowns one transition row."""
    tables = {name: table.tolist() for name, table in truth.tables().items()}
    tables["emission"][0] = None
    if count == 2:
        tables["transition"][1][0] = None
    return replace(problem, models=ParametricClass(truth.sizes, **tables))


def grid_optimum(problem, start, points, zooms):
    """The best member on a grid over the whole class, and then on finer grids round the best so far."""
    best, where, reach = -np.inf, start, 1.0
    for _ in range(zooms):
        axes = [np.linspace(max(x - reach, 0), min(x + reach, 1), points) for x in where]
        for point in map(np.array, [where, *itertools.product(*axes)]):
            model = problem.models.model(point, problem.reward)
            if problem.confidence.margins(model).min() >= 0 and (value := optimal_value(model)) > best:
                best, where = value, point
        reach *= 3 / points
    return best


@pytest.mark.parametrize("reward", ["reward", "state_reward", "trajectory_reward"])
def test_a_known_model_gets_the_best_of_all_policies(reward):
    problem, truth = odd_problem(Case((2, 2, 2, 2), "some", "likelihood", reward=reward), 3)
    found = plan(replace(problem, models=ParametricClass(truth.sizes, **truth.tables())), Request(gap=1e-9))
    assert found.status is Status.OPTIMAL and found.value == pytest.approx(best_by_enumeration(truth), abs=1e-12)


@pytest.mark.parametrize("kind", SETS)
@pytest.mark.parametrize(("unknowns", "seed"), [(1, 0), (2, 1)])
def test_it_agrees_with_a_grid(kind, unknowns, seed):
    problem, truth = odd_problem(Case(set=kind, data=300), seed)
    problem = with_unknowns(problem, truth, unknowns)
    on_grid = grid_optimum(problem, problem.models.locate(truth), 101 if unknowns == 1 else 21, 4)
    found = plan(problem, Request(gap=1e-5, node_limit=5000))
    assert_sound(problem, found, on_grid)
    assert found.status is Status.OPTIMAL and found.value == pytest.approx(on_grid, abs=1e-3)


@seeded
@given(seeds, st.sampled_from(SETS), st.sampled_from([0, 30, 3000]), st.booleans())
def test_a_finite_class_agrees_with_enumeration(seed, kind, data, stationary):
    problem, _ = odd_problem(Case(known="finite", set=kind, data=data, stationary=stationary), seed)
    best = max(optimal_value(each) for each in problem.models.candidates if problem.contains(each))
    found = plan(problem, Request(gap=1e-6))
    assert_sound(problem, found, best)
    assert found.status is Status.OPTIMAL and found.value == pytest.approx(best, abs=1e-6)


def check_against_members(case, seed, nodes):
    problem, truth = odd_problem(case, seed)
    found = plan(problem, Request(1e-3 * reward_range(problem), node_limit=nodes, seed=seed))
    members = random_members(problem, truth, np.random.default_rng(seed), 8)
    assert_sound(problem, found, max(map(optimal_value, members)))
    assert found.certified and found.status in (Status.OPTIMAL, Status.NODE_LIMIT)
    return found


@pytest.mark.parametrize("name", HARD)
def test_hard_problems_get_a_bound_that_no_member_beats(name):
    assert check_against_members(ODD_CASES[name], 0, nodes=3).nodes


@pytest.mark.parametrize("name", [name for name in ODD_CASES if name not in HARD])
def test_odd_problems_are_closed(name):
    assert check_against_members(ODD_CASES[name], 1, nodes=3000).status is Status.OPTIMAL


@seeded
@given(
    st.builds(
        lambda **fields: Case(**fields),
        sizes=st.tuples(st.integers(1, 2), st.integers(1, 2), st.just(2), st.integers(1, 3)),
        known=st.sampled_from(["nothing", "some", "tied"]),
        set=st.sampled_from(SETS),
        stationary=st.booleans(),
        reward=st.sampled_from(["reward", "trajectory_reward"]),
        scale=st.sampled_from([1.0, -50.0]),
        data=st.sampled_from([0, 10, 5000]),
        sparse=st.booleans(),
    ),
    seeds,
)
def test_no_random_member_beats_the_bound(case, seed):
    check_against_members(case, seed, nodes=6)


@pytest.mark.parametrize("name", ["plain", "finite", "tied"])
def test_an_empty_set_is_proved(name):
    problem, _ = odd_problem(ODD_CASES[name], 0)
    found = plan(replace(problem, confidence=replace(problem.confidence, gamma=1e-4)))
    assert (found.status, found.upper_bound, found.model, found.certified) == (Status.EMPTY_SET, None, None, True)


@pytest.mark.parametrize("case", [{"sizes": (2, 2, 3, 2)}, {"data": 10**12}, {"known": "some"}])
def test_problems_with_alpha_1_are_closed(case):
    assert check_against_members(Case(noise=0, **case), 1, nodes=3000).status is Status.OPTIMAL


def test_classes_built_from_one_edited_list_get_their_own_programs():
    problem, truth = odd_problem(Case((2, 2, 2, 2), data=0), 0)
    tables = {name: table.tolist() for name, table in truth.tables().items()} | {"initial": [1, 0]}
    first = replace(problem, models=ParametricClass(truth.sizes, **tables))
    tables["initial"].reverse()
    second = replace(problem, models=ParametricClass(truth.sizes, **tables))
    assert build_program(first).quantities != build_program(second).quantities
    for each, initial in ((first, [1.0, 0.0]), (second, [0.0, 1.0])):
        best = optimal_value(replace(truth, initial=np.array(initial)))
        assert plan(each, Request(gap=1e-9)).upper_bound == pytest.approx(best, abs=1e-8)


def test_tiger_closes_where_some_episodes_are_nearly_impossible():
    """With few episodes the optimistic accuracy is near 1, and the likelihood's tangents are steep."""
    for each in learn(read_model("tiger"), iterations=16).rounds:
        assert plan(each.problem, Request(node_limit=1000)).status is Status.OPTIMAL
