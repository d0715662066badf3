"""Runs for the tests of reports, each made once, by planners that need no solver."""

from dataclasses import replace
from functools import cache

from oom_milp.files import read_model
from oom_milp.learning import learn
from oom_milp.pomdp import Names

ODD_NAMES = Names(("<script>alert(1)</script>", "$x^$"), ('a"b', "=1+1"), ("<script>", "{{7*7}}\n緑"))


@cache
def run_of(name, planner="alternate", iterations=10**4, **settings):
    return learn(read_model(name), planner=planner, iterations=iterations, **settings)


def oddly_named():
    instance = read_model("two-state")
    return replace(instance, model=replace(instance.model, names=ODD_NAMES))


def without_truth(run):
    rounds = tuple(replace(each, optimal_value=None, true_value=None, truth_in_set=None) for each in run.rounds)
    return replace(run, task=replace(run.task, truth=None), rounds=rounds, optimal_value=None)
