"""Certificates of format version 1 must verify in every later release.

They refer to the quantities of the compiled program. So a change to the formulation that fails this test needs a new
format version, and must keep building the old program for the old one. Never write these files again.
"""

from pathlib import Path

import pytest

from oom_milp import read_problem, verify

STORED = ["two-by-two", "stepwise", "square", "tall", "likelihood", "finite"]


@pytest.mark.parametrize("name", STORED)
def test_a_stored_certificate_still_verifies(name):
    folder = Path(__file__).parent
    verdict = verify(read_problem(folder / f"{name}.json"), folder / f"{name}.proof")
    assert verdict.valid, verdict.fault
    assert verdict.boxes >= 1 or name == "finite"
