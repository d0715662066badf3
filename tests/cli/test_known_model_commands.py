import json

import pytest
from known_models import TIGER

from oom_milp.cli import main

MACHINE = """\
discount: 0.9
states: working broken
actions: run repair
observations: good faulty
start: 0.6 0.4
T: run
0.7 0.3
0.0 1.0
T: repair : * : working 1
O: *
0.9 0.1
0.2 0.8
R: run : * : * : good 1
R: repair : * : * : * -0.1
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command beside two .pomdp files. Gives its JSON, its text, or on failure its message."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiger.pomdp").write_text(TIGER)
    (tmp_path / "machine.pomdp").write_text(MACHINE)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == status, err
        return err if status else json.loads(out) if "--json" in line else out

    return run


def test_solve_means_the_same_for_both_formats(run):
    assert run("solve tiger.pomdp --horizon 3 --json")["value"] == pytest.approx(2.3098)
    assert run("solve tiger --horizon 3 --discount 0.95 --json")["value"] == pytest.approx(2.3098)
    assert run("solve tiger.pomdp --horizon 3 --discount 1 --json")["value"] == pytest.approx(2.72)


def test_solve_draws_the_policy(run):
    assert "listen\n  see hear-left: listen\n    see hear-left: open-right\n" in run("solve tiger --horizon 3")
    assert run("solve tiger --dot").startswith("digraph policy {")


def test_solve_scores_policies(run, tmp_path):
    answer = run("solve tiger --json")
    always_listen = [row | {"action": 0} for row in answer["policy"]]
    (tmp_path / "best.json").write_text(json.dumps(answer))
    (tmp_path / "listen.json").write_text(json.dumps(always_listen))
    scores = run("solve tiger --policy best.json --policy listen.json --baselines --json")["scores"]
    assert [row["policy"] for row in scores] == ["best.json", "listen.json", "QMDP", "best memoryless"]
    assert [row["value"] for row in scores] == pytest.approx([2.42125, -4, 1.72, -4], abs=0.01)
    assert scores[0]["shortfall"] == 0 and scores[1]["shortfall"] == pytest.approx(6.42125)
    assert "best.json: steps has 4 entries, but the horizon is 3" in run(
        "solve tiger --horizon 3 --policy best.json", 2
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve tiger.pomdp", "--horizon"),
        ("solve tiger.pomdp --horizon 0", "horizon is 0"),
        ("solve tiger.pomdp --horizon 99999999999", "more than 100,000,000 entries"),
        ("solve tiger --discount nan", "discount is nan"),
        ("solve absent.pomdp --horizon 2", "absent.pomdp"),
        ("convert tiger tiger.pomdp", "--force"),
        ("convert tiger tiger.txt", ".json or .pomdp"),
        ("learn tiger.pomdp", "--horizon"),
        ("learn tiger.pomdp --horizon 2 --set moments", "--set likelihood"),
        ("learn tiger.pomdp --horizon 2 --known rewards", "--known is 'rewards'"),
        ("learn tiger --known zeros", "--known is for a .pomdp file"),
    ],
)
def test_bad_input(run, line, message):
    assert message in run(line, 2)


def test_convert_keeps_the_value(run):
    run("convert tiger.pomdp tiger.json --horizon 3")
    assert "--horizon 3" in run("convert tiger.json back.pomdp")
    assert run("solve back.pomdp --horizon 3 --json")["value"] == pytest.approx(2.3098)
    horizon = run("convert two-state two.pomdp").split()[-1].rstrip(".")
    expected = run("solve two-state --json")["value"]
    assert run(f"solve two.pomdp --horizon {horizon} --json")["value"] == pytest.approx(expected)


def test_learn_keeps_the_meaning_of_a_file(run):
    optimum = run("solve machine.pomdp --horizon 2 --json")["value"]
    learned = run("learn machine.pomdp --horizon 2 --planner greedy --iterations 4 --json")
    assert learned["optimal_value"] == pytest.approx(optimum)
    run("convert machine.pomdp machine.json --horizon 2 --for-learning")
    assert run("solve machine.json --json")["value"] == pytest.approx(optimum)


def test_inspect_says_which_assumption_fails_and_why(run):
    answer = run("inspect tiger.pomdp --json")
    assert [each["holds"] for each in answer["assumptions"]] == [True, False, False, False]
    assert "after action open-left: state left and state right show the same" in run("inspect tiger.pomdp")
    assert "a mixture of 0, 1 and state 2 show the same" in run(f"inspect {mixed_file()}")


def mixed_file():
    with open("mixed.pomdp", "w") as file:
        file.write("states: 3 actions: 1 observations: 3 T: * identity O: * 1 0 0  0 1 0  .5 .5 0")
    return file.name


def test_inspect_sizes_the_step(run):
    short, long = (run(f"inspect machine.pomdp --horizon {horizon} --json") for horizon in (1, 2))
    assert short["meets_assumptions"] and short["sigma_min"] == pytest.approx(((1.5 - 0.29**0.5) / 2) ** 0.5)
    assert 0 < short["optimistic_step"]["products"] < long["optimistic_step"]["products"]
    assert run("inspect tiger --json")["optimistic_step"]["unknowns"] == 1
    assert "too large a history tree" in run("inspect tiger --horizon 50")
