"""Real certificates, altered. The file has no checksum, so only the mathematics can reject them."""

from dataclasses import replace

import numpy as np
import pytest
from certificates import put_together, take_apart
from gmpy2 import mpq
from heuristic_problems import moments_of, some_problem

from oom_milp.formulation import build_program
from oom_milp.planners import Request, Status
from oom_milp.planners.exact import plan
from oom_milp.planners.verify import verify
from oom_milp.pomdp import Reward
from oom_milp.proof import tree


@pytest.fixture(scope="module")
def genuine(tmp_path_factory):
    problem, truth = some_problem(1)
    problem = replace(problem, confidence=moments_of(truth, np.random.default_rng(0), gamma=0.05, alpha=0.4))
    path = tmp_path_factory.mktemp("proof") / "genuine"
    assert plan(problem, Request(gap=1e-4, certificate=path)).status == Status.OPTIMAL
    return problem, path.read_bytes()


class Tampered:
    def __init__(self, problem, data, path):
        self.problem, self.path = problem, path
        self.claims, self.records = take_apart(data, build_program(problem))

    def verdict(self, data=None):
        self.path.write_bytes(put_together(self.claims, self.records) if data is None else data)
        return verify(self.problem, self.path)

    def fault(self, data=None):
        verdict = self.verdict(data)
        assert not verdict and verdict.value is None and verdict.upper_bound is None
        return verdict.fault


@pytest.fixture
def proof(genuine, tmp_path):
    return Tampered(*genuine, tmp_path / "tampered")


def test_taking_it_apart_does_no_harm(proof):
    verdict = proof.verdict()
    assert verdict and verdict.upper_bound == mpq(proof.claims["upper_bound"]) and verdict.boxes >= len(proof.records)


def test_the_lower_bound_claimed_as_the_upper_one(proof):
    proof.claims["upper_bound"] = proof.claims["value"]
    assert "cutoff discards" in proof.fault()
    for record in proof.records:
        record.cutoff = -np.inf
    assert proof.fault().startswith("box ")


def test_a_set_with_members_claimed_to_be_empty(proof):
    proof.claims |= dict.fromkeys(["upper_bound", "value", "answer", "policy"])
    assert proof.fault().startswith("box ")


def test_a_leaf_dropped(proof):
    leaf = [record for record in proof.records if record.split < 0 and record.steps][-1]
    proof.records.remove(leaf)
    assert proof.fault().startswith(f"box {leaf.box}: it is left open")


def test_a_split_dropped(proof):
    del proof.records[1:]
    proof.records[0].split = -1
    assert proof.fault().startswith("box 0: it is left open")


def test_compiled_sweeps_alone_prove_it(proof, monkeypatch):
    expected = proof.verdict()
    monkeypatch.setattr(tree, "TINY_PROOF", 0)
    monkeypatch.setattr("oom_milp.proof.step._range", None)
    assert proof.verdict() == expected


@pytest.mark.parametrize("tiny", [np.inf, 0], ids=["python", "compiled"])
@pytest.mark.parametrize("number", [0, 3, 10])
def test_a_box_shrunk(proof, number, tiny, monkeypatch):
    monkeypatch.setattr(tree, "TINY_PROOF", tiny)
    step = proof.records[0].steps[number]
    step.end += -1e-8 if step.target % 2 else 1e-8
    assert proof.fault().startswith(f"box 0: step {number}: the multipliers do not prove")


def test_a_cut_moved(proof):
    cuts = [(row, number) for number, step in enumerate(proof.records[0].steps) for row in step.rows if len(row) > 2]
    row, number = max(cuts, key=lambda cut: cut[0][1])
    row[2] += 0.5
    assert proof.fault().startswith(f"box 0: step {number}: the multipliers do not prove")


def test_a_model_nudged_out_of_the_set(proof):
    answer, faults = proof.claims["answer"], set()
    for j, number in enumerate(answer):
        for nudge in (mpq(1, 10**5), mpq(-1, 10**5)):
            proof.claims["answer"] = [*answer[:j], str(mpq(number) + nudge), *answer[j + 1 :]]
            model = proof.problem.models.model(np.array(list(map(mpq, proof.claims["answer"]))), proof.problem.reward)
            if proof.problem.confidence.margins(model.rounded(proof.problem.reward)).min() < -1e-10:
                faults.add(proof.fault())
    assert faults == {"lower bound: the model is not in the class, or not in the confidence set"}


def test_a_value_raised_by_a_hair(proof):
    proof.claims["value"] = str(mpq(proof.claims["value"]) + mpq(1, 10**100))
    assert "does not earn" in proof.fault()


def test_another_policy(proof):
    proof.claims["policy"][0][0] ^= 1
    assert "does not earn" in proof.fault()


@pytest.mark.parametrize(("change", "place"), [(1.001, "box "), (0.9, "lower bound")])
def test_a_problem_with_another_radius(proof, change, place):
    confidence = proof.problem.confidence
    proof.problem = replace(proof.problem, confidence=replace(confidence, gamma=confidence.gamma * change))
    assert proof.fault().startswith(place)


def test_a_problem_with_another_reward_or_shape(proof):
    proof.claims |= dict.fromkeys(["value", "answer", "policy"])
    problem = proof.problem
    assert proof.verdict()
    for proof.problem in (
        replace(problem, reward=Reward(problem.reward.step + 1e-6)),
        some_problem(1, "likelihood")[0],
    ):
        assert proof.fault().startswith(("box ", "record "))
    proof.problem = some_problem(1, stationary=False)[0]
    assert proof.fault().startswith("claims: formulation: the reformulation 'two by two' does not apply")


def choosing(name, **choices):
    return lambda chain: [each | choices if each["name"] == name else each for each in chain]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda chain: None, "do not make a whole program"),
        (lambda chain: chain[:-1], "do not make a whole program"),
        (lambda chain: chain[1:], "'operator products' does not apply"),
        (lambda chain: [chain[0], *chain], "'two by two' does not apply"),
        (lambda chain: [{"name": "last state shown"}, *chain], "'last state shown' does not apply"),
        (lambda chain: [{"name": "candidates"}], "'candidates' does not apply"),
        (lambda chain: [chain[0] | {"name": "emission range"}, *chain[1:]], "'emission range' does not apply"),
        (lambda chain: [{"name": "unknown entries", "whole_emissions": True}], "'unknown entries' does not apply"),
        (lambda chain: [{"name": "os.system"}, *chain], "no reformulation that this release knows"),
        (lambda chain: [{"name": ["two by two"]}], "no reformulation that this release knows"),
        (choosing("backward induction", pruned=True), "'pruned' is no choice"),
        (choosing("backward induction", capped=[]), "damaged"),
        (choosing("constraints", cut=True), "'constraints' does not apply"),
        (choosing("two by two", bases=None), "damaged"),
        (choosing("two by two", bases=[]), "does not apply"),
        (choosing("two by two", bases=[[["1/2", "1/3"], ["1", "-1"]]]), "does not apply"),
        (choosing("two by two", bases=[[["1/0", "1/2"], ["1", "-1"]]]), "does not apply"),
        (choosing("two by two", bases=[[["1/2", "1/2"], ["2", "-2"]]]), "does not apply"),
        # With this centre the bounds on the levels would cut off members, and a false bound could be proved.
        (choosing("two by two", bases=[[["100", "-99"], ["1", "-1"]]]), "does not apply"),
    ],
)
def test_a_formulation_that_is_invalid_or_unknown(proof, change, message):
    proof.claims["formulation"] = change(proof.claims["formulation"])
    fault = proof.fault()
    assert fault.startswith("claims: formulation: ") and message in fault


def test_a_valid_formulation_that_the_steps_are_not_about(proof):
    other_basis = choosing("two by two", bases=[[["1/10", "9/10"], ["1", "-1"]]])
    proof.claims["formulation"] = other_basis(proof.claims["formulation"])
    assert proof.fault().startswith("box 0: step ")


@pytest.mark.parametrize(
    "change",
    [
        {"format": "other"},
        {"format_version": 3},
        {"objective": "another"},
        {"upper_bound": "1/0"},
        {"upper_bound": "1e999999999"},
        {"upper_bound": "nan"},
        {"upper_bound": 9.0},
        {"value": None},
        {"value": "__import__('os')"},
        {"answer": []},
        {"answer": ["1" * 10**4]},
        {"answer": [["1"]]},
        {"policy": []},
        {"policy": [[0, 2], [0] * 4, [0] * 8]},
        {"policy": [[0, -1], [0] * 4, [0] * 8]},
        {"policy": [[0, 10**30], [0] * 4, [0] * 8]},
        {"surplus": 1},
    ],
)
def test_malformed_claims(proof, change):
    proof.claims |= change
    assert proof.fault().startswith(("claims: ", "lower bound: "))


@pytest.mark.parametrize("data", [b"", b"\n", b"\xff\xfe\n", b"[]\n", b"[" * 10**5 + b"\n"], ids=range(5))
def test_other_files(proof, data):
    assert proof.fault(data).startswith("claims: ")


def test_a_file_cut_short(proof, genuine):
    data = genuine[1]
    for length in (10, data.index(b"\n"), data.index(b"\n") + 1, len(data) // 2, len(data) - 1):
        assert proof.fault(data[:length])


def test_random_damage_never_crashes_or_proves_too_much(proof, genuine):
    value, rng, rejected = mpq(proof.claims["value"]), np.random.default_rng(0), 0
    for _ in range(12):
        data = bytearray(genuine[1])
        start = int(len(data) * rng.random() ** 5)
        data[start : start + 4] = rng.bytes(4)
        verdict = proof.verdict(data)
        rejected += not verdict
        assert not verdict or verdict.upper_bound >= value
    assert rejected > 9
