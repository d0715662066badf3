import json
import subprocess
import sys

import pytest
from heuristic_problems import some_problem

from oom_milp.cli import main
from oom_milp.files import problem_json, write_json


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return ended.value.code, capsys.readouterr().out

    return run


@pytest.fixture
def planned(command, tmp_path):
    problem, proof = tmp_path / "problem.json", tmp_path / "proof"
    write_json(problem, problem_json(some_problem(0)[0]))
    _, out = command("plan", problem, "--certificate", proof, "--node-limit=3", "--json")
    return problem, proof, json.loads(out)


def test_a_valid_proof_gives_the_plans_numbers(command, planned):
    problem, proof, plan = planned
    status, out = command("verify", problem, proof, "--json")
    verdict = json.loads(out)
    assert status == 0 and verdict["valid"] is True
    assert (verdict["value"], verdict["upper_bound"]) == (plan["value"], plan["upper_bound"])
    assert f"No policy earns more than {plan['upper_bound']}" in command("verify", problem, proof)[1]


def test_a_damaged_proof_exits_1_and_a_missing_one_2(command, planned):
    problem, proof, _ = planned
    proof.write_bytes(proof.read_bytes()[:-5])
    status, out = command("verify", problem, proof, "--json")
    verdict = json.loads(out)
    assert status == 1 and verdict["valid"] is False and verdict["upper_bound"] is None
    assert verdict["fault"].endswith("the file is cut short")
    assert command("verify", problem, proof) == (1, f"Not valid. {verdict['fault']}\n")
    assert command("verify", problem, problem)[0] == 1
    assert command("verify", problem, proof.with_name("missing"))[0] == 2


def test_verifying_loads_no_solver_and_none_of_the_search(planned):
    arguments = [sys.executable, "-X", "importtime", "-m", "oom_milp", "verify", *planned[:2]]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "oom_milp.proof" in modules and not modules & {"numba", "highspy", "oom_milp.search"}


@pytest.mark.parametrize("model", ["two-state", "tiger", "exit-lock:horizon=4"])
def test_every_round_of_a_run_has_a_proof(command, tmp_path, model):
    status, out = command("learn", model, "--iterations=4", "--out", tmp_path / "run", "--certificates", "--json")
    proofs, rounds = sorted(tmp_path.rglob("*.certificate")), json.loads(out)["rounds"]
    assert status == 0 and len(proofs) == len(rounds) > 2
    for proof, each in zip(proofs, rounds, strict=True):
        status, out = command("verify", proof.with_suffix(".json"), proof, "--json")
        assert status == 0 and json.loads(out)["upper_bound"] == each["plan"]["upper_bound"]
