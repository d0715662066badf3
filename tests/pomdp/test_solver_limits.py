"""The time limit, on a clock that ticks each time it is read, so that the machine's speed plays no part."""

import itertools
import re
import time
from types import SimpleNamespace

import pytest

from oom_milp.errors import InputError
from oom_milp.files.known import read_known_model
from oom_milp.pomdp import deadline, solver
from oom_milp.pomdp.baselines import best_memoryless_policy, qmdp_policy
from oom_milp.pomdp.solver import solve

TICK = 0.01


@pytest.fixture
def clock(monkeypatch):
    fake = SimpleNamespace(monotonic=itertools.count(time.monotonic(), TICK).__next__)
    monkeypatch.setattr(deadline, "time", fake)
    monkeypatch.setattr(solver, "time", fake)
    return fake.monotonic


def test_the_advised_horizon_solves_within_the_limit(command, clock):
    status, _, error = command("solve", "tiger", "--horizon", 100000, "--time-limit", 5)
    assert status == 2
    assert "the --time-limit of 5 s" in error
    horizon = int(re.search(r"try --horizon (\d+)", error)[1])
    assert horizon >= 20
    status, out, _ = command("solve", "tiger", "--horizon", horizon, "--time-limit", 5)
    assert status == 0
    assert f"at horizon {horizon}" in out


@pytest.mark.parametrize("search", [solve, qmdp_policy, best_memoryless_policy])
def test_a_search_ends_at_its_limit_and_names_the_argument(search, clock):
    model, began = read_known_model("tiger", 1000), clock()
    with pytest.raises(InputError, match="the `time_limit` of 2 s") as refusal:
        search(model, time_limit=2)
    assert clock() - began < 3
    assert "--" not in str(refusal.value)


def test_a_limit_that_is_not_positive_is_named_as_it_was_given(command):
    with pytest.raises(InputError, match="`time_limit` is 0"):
        solve(read_known_model("tiger", 2), time_limit=0)
    assert "--time-limit is 0" in command("solve", "tiger", "--time-limit", 0)[2]
