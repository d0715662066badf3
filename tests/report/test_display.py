"""Policies, plans, runs and figures as a notebook shows them."""

from dataclasses import replace
from xml.etree import ElementTree

from report_runs import oddly_named, run_of, without_truth

from oom_milp.learning import learn
from oom_milp.pomdp import Policy, Sizes
from oom_milp.report import RunFigures


def rows_of(thing):
    tables = ElementTree.fromstring(f"<div>{thing._repr_html_()}</div>")
    return [[cell.text for cell in row] for row in tables.iter("tr")]


def test_a_policy_is_a_tree_of_its_actions():
    assert rows_of(Policy.of(Sizes(1, 3, 2, 2), sum)) == [
        ["step 1", "step 2"],
        ["see 0 → play 0", "see 0 → play 0"],
        ["see 1 → play 1"],
        ["see 1 → play 1", "see 0 → play 1"],
        ["see 1 → play 2"],
    ]


def test_long_policies_and_runs_are_shortened():
    policy = Policy.of(Sizes(1, 1, 3, 8), lambda seen: 0)
    assert len(rows_of(policy)) == 1 + 27 and "3 of 8 steps" in policy._repr_html_()
    run = run_of("exit-lock:horizon=4", "enumerate", 300, replan=True)
    rows = rows_of(without_truth(run))
    assert len(rows) == 16 and rows[-1] == ["299", "300", "1", "1", "-", "-", "-"]
    assert len(rows_of(replace(run, rounds=()))) == 1


def test_a_plan_shows_names_as_text():
    plan = learn(oddly_named(), planner="greedy", iterations=100).rounds[-1].plan
    assert 'see <script> → play a"b' in rows_of(plan)[3]
    assert len(rows_of(replace(plan, value=None, model=None, policy=None))) == 2


def test_a_figure_shows_itself_without_pyplot():
    assert RunFigures(run_of("tiger")).policy()._repr_png_().startswith(b"\x89PNG")
