import json
import re

import pytest
from hypothesis import given
from known_models import TIGER, models, seeded

from oom_milp.errors import InputError
from oom_milp.files import cassandra
from oom_milp.files.graph import graph_from_json, graph_json
from oom_milp.files.graph_drawing import policy_dot, policy_text
from oom_milp.pomdp import Names, Policy, Sizes
from oom_milp.pomdp.solver import solve

SIZES = Sizes(2, 2, 2, 2)
ECHO = Policy.of(SIZES, lambda seen: seen[0])


@seeded
@given(models())
def test_a_graph_reads_back(model):
    solution = solve(model)
    graph = graph_from_json(json.loads(json.dumps(graph_json(solution.policy))), model.sizes)
    assert graph.value(model) == pytest.approx(solution.value)


@pytest.mark.parametrize(
    ("first", "message"),
    [
        ({"action": 2, "next": [0, 0]}, "steps[0][0].action is 2"),
        ({"action": 0, "next": [0, -1]}, "steps[0][0].next[1] is -1"),
        ({"action": 0}, "steps[0][0].next must have an entry for each of the 2 observations"),
    ],
)
def test_a_bad_graph_is_refused(first, message):
    with pytest.raises(InputError, match=re.escape(message)):
        graph_from_json({"start": [0, 0], "steps": [[first], [{"action": 0}]]}, SIZES)


def test_a_short_policy_is_a_tree():
    assert policy_text(ECHO) == "see 0: action 0\n  see 0 or 1: action 0\nsee 1: action 1\n  see 0 or 1: action 1"


def test_a_long_policy_is_a_list_of_nodes():
    model = cassandra.parse(TIGER).pomdp(20)
    policy = solve(model).policy
    lines = policy_text(policy, model, 10).splitlines()
    assert lines[0] == "1.0  listen: see hear-left -> 2.0; see hear-right -> 2.1"
    assert lines[10:] == [f"... and {policy.nodes - 10} more nodes"]


def test_names_stay_text():
    names = Names(actions=('a"b\\', "<script>&lt;"), observations=("\x1b[2J", "x\ny"))
    dot = policy_dot(ECHO, names)
    assert r'n0_0 [label="a\"b\\"];' in dot and 'n0_1 [label="<script>&amp;lt;"];' in dot
    assert r'start -> n0_1 [label="x\\ny"];' in dot
    assert "\x1b" not in dot + policy_text(ECHO, names)
