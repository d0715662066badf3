"""What a release stored must open in every later one. Never write these files again.

A certificate's steps refer to the quantities that its reformulations write. So a change to one that fails here needs a
new name, or a new choice whose default writes the old program. docs/certificates.md says how to retire one.
"""

import json
import sys
from pathlib import Path

import pytest

from oom_milp import audit, read_problem, read_run, verify
from oom_milp.formulation import assemble, choose, choose_formulation

FOLDER = Path(__file__).parent
# The boxes that are checked, and the upper bound.
STORED = {
    "format-1/two-by-two": (1, 1.743998250),
    "format-1/narrow": (9, 1.565230882),
    "format-1/wide": (21, 1.759178664),
    "format-1/stepwise": (1, 1.895729450),
    "format-1/square": (1, 1.651344840),
    "format-1/tall": (1, 1.153936534),
    "format-1/likelihood": (1, 3.692195503),
    "format-1/finite": (0, 1),
    "format-1/empty": (1, None),
    "format-2/stepwise": (3, 1.094751434),
    "format-2/square": (1, 1.190770450),
    "format-2/emission-range": (3, 1.239096319),
    "format-2/ceiling": (0, 1.786057506),
    "format-2/likelihood": (1, 1.218555147),
    "format-2/rewards-as-data": (3, 0.688232903),
    "format-2/detached": (1, 1.552723326),
    "format-2/shared-subtrees": (19, -0.056037285),
}
PROBLEMS = {name: read_problem(FOLDER / f"{name}.json") for name in STORED}
# Another value for each constant that only speed depends on.
TUNING = {
    "FEW_NODES": 0,
    "MOST_INTERVALS": 1,
    "BASIS_GRID": 16,
    "POWER_STEPS": 1,
    "SAMPLE_SIZE": 30,
    "WIDE_IF_STATIONARY": 100,
    "WIDE_IF_STEPWISE": 0,
    "LARGEST_ALLOWANCE": 0,
    "PENALTY": 0,
    "EMISSION_PRIORITY": 1,
    "TALL_FACTOR": 1,
    "GRAPH_PRIORITY": 1,
    "PSEUDOINVERSE_PRIORITY": 1,
}


def assert_verifies(name):
    verdict, (boxes, bound) = verify(PROBLEMS[name], FOLDER / f"{name}.proof"), STORED[name]
    assert verdict.fault is None and verdict.boxes == boxes, name
    assert (verdict.upper_bound and float(verdict.upper_bound)) == pytest.approx(bound, abs=1e-9)


@pytest.mark.parametrize("name", STORED)
def test_a_stored_certificate_still_verifies(name):
    assert_verifies(name)


def test_stored_certificates_about_a_policy_still_verify():
    evaluated, safest = (
        verify(read_problem(FOLDER / f"format-2/{name}.json"), FOLDER / f"format-2/{name}.proof")
        for name in ("evaluation", "pessimistic")
    )
    bounds = evaluated.worst.bound, evaluated.regret.bound, safest.worst.bound, safest.max_min_bound
    assert list(map(float, bounds)) == pytest.approx([1.381874, 0.233433, 1.605051, 1.615051], abs=1e-6)


def test_tuning_leaves_every_stored_certificate_valid(monkeypatch):
    def choices():
        return [choose_formulation(problem).to_json() for problem in PROBLEMS.values()]

    assert {name for name in vars(choose) if name.isupper()} <= set(TUNING)
    before, modules = choices(), [x for name, x in sys.modules.items() if name.startswith("oom_milp.formulation.")]
    for constant, value in TUNING.items():
        holders = [module for module in modules if hasattr(module, constant)]
        assert holders, constant
        for module in holders:
            monkeypatch.setattr(module, constant, value)
    monkeypatch.setattr(assemble, "_templates", {})  # so that each program is written again
    assert choices() != before
    for name in STORED:
        assert_verifies(name)


def test_a_run_of_release_0_1_0_is_audited_and_its_proofs_verify():
    run, proofs = read_run(FOLDER / "run-0.1.0"), sorted(FOLDER.glob("run-0.1.0/*.certificate"))
    assert len(run.rounds) == len(proofs) == 13 and "every link holds" in repr(audit(run))
    for each, proof in zip(run.rounds, proofs, strict=True):
        assert json.loads(proof.read_bytes().partition(b"\n")[0])["format_version"] == 1
        assert float(verify(each.problem, proof).upper_bound) == pytest.approx(each.plan.upper_bound, abs=1e-12)
