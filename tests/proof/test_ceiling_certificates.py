"""A bound that rests on a likelihood's ceiling, and not on boxes."""

import json

import numpy as np
import pytest
from gmpy2 import mpq
from heuristic_problems import some_problem

from oom_milp import LogSum, Problem, Quantities, Request, Status, plan, read_model, verify
from oom_milp.sets import StatedSet
from oom_milp.sets.statement.quantities import Evaluation


@pytest.fixture(scope="module")
def genuine(tmp_path_factory):
    instance = read_model("random:states=3,observations=3,horizon=2")
    model, (first, action, second) = instance.model, np.indices((3, 2, 3)).reshape(3, -1)
    chances = Quantities(model.sizes).probability(np.c_[first, second], action[:, None])
    true = Evaluation(model.pick(None))[chances][0]
    counts = np.round(true * 10**5)
    confidence = StatedSet(model.sizes, (LogSum(chances, counts, counts @ np.log(true) - 100),))
    problem, path = Problem(instance.models, model.reward, confidence), tmp_path_factory.mktemp("proof") / "ceiling"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("oom_milp.planners.exact.WORK_BEFORE_CEILING", 0)
        found = plan(problem, Request(gap=0.005, certificate=path))
    return problem, found, json.loads(path.read_bytes().partition(b"\n")[0])


def verdict(problem, claims, tmp_path):
    (path := tmp_path / "claims").write_text(json.dumps(claims) + "\n")
    return verify(problem, path)


def test_it_closes_a_gap_with_no_box(genuine, tmp_path):
    problem, found, claims = genuine
    checked = verdict(problem, claims, tmp_path)
    assert found.status == Status.OPTIMAL
    assert checked and checked.boxes == 0 and float(checked.upper_bound) == pytest.approx(found.upper_bound)


def test_a_lower_bound_or_another_price_is_rejected(genuine, tmp_path):
    problem, _, claims = genuine
    bound, price = mpq(claims["upper_bound"]), mpq(claims["price"])
    prices = None, "0", str(3 * price), str(price / 3), str(-price), "nan"
    for change in ({"upper_bound": str(bound - mpq(1, 10**9))}, *({"price": each} for each in prices)):
        assert not verdict(problem, claims | change, tmp_path)


def test_a_price_with_no_likelihood_is_rejected(genuine, tmp_path):
    claims = genuine[2] | {"value": None, "answer": None, "policy": None}
    assert "no ceiling" in verdict(some_problem(1)[0], claims, tmp_path).fault
