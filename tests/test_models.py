"""The scripts in models/ run, and each formulation has the optimum that the planner proves."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

MODELS = Path(__file__).parents[1] / "models"


@pytest.fixture
def output_of(monkeypatch, capsys):
    def run(name):
        monkeypatch.syspath_prepend(MODELS)
        monkeypatch.setattr(sys, "argv", [name])
        runpy.run_path(str(MODELS / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def numbers(pattern, text):
    return np.array(re.findall(pattern, text), float)


@pytest.mark.parametrize("name", ["finite_class", "states", "likelihood", "operators"])
def test_a_solver_finds_the_planners_optimum(name, output_of):
    if name != "finite_class":
        pytest.importorskip("pyscipopt")
    text = output_of(name)
    values, [(low, high)] = numbers(r"Pyomo model: (\S+)", text), numbers(r"exact planner: (\S+) to (\S+)", text)
    assert len(values) and high - low < 1.1e-3 and values == pytest.approx(low, abs=1.1e-3)


def test_piecewise_bounds_fall_toward_the_optimum(output_of):
    text = output_of("piecewise")
    bounds, [best] = numbers(r"(?m)^ +\d +(\S+) +(\S+)$", text), numbers(r"exact planner: (\S+)", text)
    assert len(bounds) == 4 and (bounds >= [1 / 8, best]).all()
    assert (np.diff(bounds, axis=0) <= 1e-5).all() and (bounds[-1] < bounds[0]).all()


def test_the_sequence_form_matches_dynamic_programming(output_of):
    program, recursion = numbers(r"program(?:ming)?: +(\S+)", output_of("sequence_form"))
    assert program == pytest.approx(recursion)


def test_the_index_lists_every_page_and_script():
    listed = set(re.findall(r"\]\((\w+\.(?:md|py))\)", (MODELS / "README.md").read_text()))
    assert listed == {path.name for path in MODELS.glob("*.*")} - {"README.md"}
