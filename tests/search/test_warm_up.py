"""A plan loads what it needs before it searches, and no more."""

import subprocess
import sys

from heuristic_problems import some_problem

from oom_milp import Sizes, write_problem

SCRIPT = """
import sys
from oom_milp import Request, plan, read_problem
from oom_milp.search import Search
from oom_milp.search._jit import ENTRY_POINTS

def loaded():
    return sum(len(function.signatures) for function in ENTRY_POINTS)

def sweeps(*arguments, original=Search.sweeps):
    before = loaded()
    yield from original(*arguments)
    print(len(ENTRY_POINTS) - before, loaded() - before)

Search.sweeps = sweeps
for path in sys.argv[1:]:
    plan(read_problem(path), Request(gap=1e-9, node_limit=1))
assert "oom_milp.learning" not in sys.modules
"""


def test_no_loop_is_loaded_in_mid_search_and_a_small_problem_leaves_some_out(tmp_path):
    paths = [tmp_path / "small.json", tmp_path / "large.json"]
    for path, sizes in zip(paths, (Sizes(2, 2, 2, 2), Sizes(2, 2, 3, 3)), strict=True):
        write_problem(some_problem(0, sizes=sizes)[0], path)
    said = subprocess.run([sys.executable, "-c", SCRIPT, *paths], capture_output=True, text=True, check=True).stdout
    small, large = ([int(count) for count in line.split()] for line in said.splitlines())
    assert small[0] > 0 and small[1] == 0
    assert large == [0, 0]
