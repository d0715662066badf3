"""A run's directory: run.json says which run it is, and each round has a file that appears whole as the round ends.

Nothing is stored twice. The class is in run.json alone; a round's problem is the set that the round before it left;
and a round of the likelihood set lists only its own episodes.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from oom_milp.errors import InputError
from oom_milp.files.documents import FORMAT_VERSION, Document, read_json, within, write_json
from oom_milp.files.models import instance_names
from oom_milp.files.plans import plan_from_json, plan_json
from oom_milp.files.problems import SetFields, confidence_json, problem_from_json, problem_json
from oom_milp.files.schema import Tables, tables_json
from oom_milp.learning import Round, Run, Settings, Task
from oom_milp.pomdp import Policy, checks
from oom_milp.sets import ConfidenceSet, LikelihoodSet, Problem

HEADER = "run.json"
ROUND_FILE = re.compile(r"round-(\d+)\.json")
SCALARS = ("first_iteration", "iterations", "episodes", "gap", "true_value", "truth_in_set")
RADII_SAMPLES = (1, 10**2, 10**4, 10**6, 10**8)


class HeaderFile(Document):
    settings: dict[str, Any]
    first_problem: dict[str, Any]
    alpha: float | None
    true_model: Tables | None
    optimal_value: float | None
    certificates: bool


class RoundFile(Document):
    round: int
    first_iteration: int
    iterations: int
    episodes: int
    gap: float
    true_value: float | None
    truth_in_set: bool | None
    plan: dict[str, Any]
    policy: list[Any]  # [h][the observations so far, as the digits of one index]
    after: SetFields


def _name(function: Any) -> str:
    if isinstance(function, partial):
        return f"{_name(function.func)}{function.args or ''}{function.keywords or ''}"
    named = function if hasattr(function, "__qualname__") else type(function)
    return function if isinstance(function, str) else f"{named.__module__}:{named.__qualname__}"


def settings_json(settings: Settings) -> dict[str, Any]:
    """A planner is recorded by its name, and a function for the radii by some of its values."""
    radii = settings.radii and {str(k): list(map(float, settings.radii(k))) for k in RADII_SAMPLES}
    given = {field.name: getattr(settings, field.name) for field in fields(settings)}
    return given | {"planner": _name(settings.planner), "radii": radii}


class RunDirectory:
    """The `store` of a run. The run that began here resumes; any other is refused."""

    def __init__(self, path: str | Path, certificates: bool = False) -> None:
        self.path, self.certificates = Path(path), certificates

    def round_path(self, index: int) -> Path:
        return self.path / f"round-{index:04}.json"

    def certificate(self, index: int) -> Path | None:
        return self.round_path(index).with_suffix(".certificate") if self.certificates else None

    def open(self, run: Run, first: ConfidenceSet) -> Sequence[Round]:
        header = {
            "format_version": FORMAT_VERSION,
            "settings": settings_json(run.settings),
            "first_problem": problem_json(run.task.problem(first)),
            "alpha": run.task.alpha,
            "true_model": run.task.truth and tables_json(run.task.truth),
            "certificates": self.certificates,
        }
        text = json.dumps(header)
        self.path.mkdir(parents=True, exist_ok=True)
        # Of two runs that start here at once, at least one sees the other's claim or its header.
        claim = self.path / f".claim-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        claim.touch()
        try:
            rivals = [path.name for path in self.path.glob(".claim-*") if path != claim]
            if (self.path / HEADER).exists():
                self._require_same(json.loads(text))
            elif taken := rivals + [path.name for path in self.path.glob("round-*")]:
                raise InputError(f"{self.path} holds {taken[0]} of another run; choose another directory")
            else:
                write_json(self.path / HEADER, header | {"optimal_value": run.optimal_value})
        finally:
            claim.unlink(missing_ok=True)
        return self.read_rounds(run, first)

    def _require_same(self, header: dict[str, Any]) -> None:
        stored = read_json(self.path / HEADER)
        with within(self.path / HEADER):
            settings = HeaderFile.of(stored).settings
        changes = [
            f"{name} is {settings.get(name)}" for name, v in header["settings"].items() if settings.get(name) != v
        ]
        changes = changes or [f"{name} differs" for name, value in header.items() if stored.get(name) != value]
        if changes:
            raise InputError(f"{self.path} holds another run, whose {' and '.join(changes)}; choose another directory")

    def add(self, finished: Round) -> None:
        before, after = finished.problem.confidence, finished.after
        if isinstance(before, LikelihoodSet) and isinstance(after, LikelihoodSet):
            after = after.since(before)
        data = {"round": finished.index} | {name: getattr(finished, name) for name in SCALARS}
        data["plan"] = plan_json(replace(finished.plan, policy=None))
        data["policy"] = [step.ravel().tolist() for step in finished.policy.actions]
        write_json(self.round_path(finished.index), data | {"after": confidence_json(after)})

    def read_rounds(self, run: Run, first: ConfidenceSet, count: int | None = None) -> list[Round]:
        """The first `count` rounds of `run`, or all that are stored."""
        if count is None:
            found = (ROUND_FILE.fullmatch(path.name) for path in self.path.iterdir())
            count = max((int(match[1]) + 1 for match in found if match), default=0)
        rounds: list[Round] = []
        for index in range(count):
            if not (path := self.round_path(index)).exists():
                raise InputError(f"{path} is missing; remove the later rounds to resume from there")
            data = read_json(path)
            with within(path):
                rounds.append(_round(RoundFile.of(data), run, rounds[-1].after if rounds else first))
                expected = rounds[-2].first_iteration + rounds[-2].iterations if index else 1
                if (rounds[-1].index, rounds[-1].first_iteration) != (index, expected):
                    raise InputError("this round does not follow the one before it")
        return rounds


def _round(file: RoundFile, run: Run, before: ConfidenceSet) -> Round:
    problem = run.task.problem(before)
    _, _, O, H = sizes = problem.sizes
    if len(file.policy) != H:
        raise InputError(f"policy has {len(file.policy)} steps, but horizon is {H}")
    steps = [checks.counts(f"policy[{h}]", step) for h, step in enumerate(file.policy)]
    steps = [checks.shaped(f"policy[{h}]", step, {"[O^(h+1)]": (O ** (h + 1),)}) for h, step in enumerate(steps)]
    policy = Policy(tuple(np.reshape(step, (O,) * (h + 1)) for h, step in enumerate(steps))).checked(sizes)
    plan = plan_from_json(file.plan, problem)
    after = file.after.confidence(sizes)
    if type(after) is not type(before):
        raise InputError(f"after.set is {file.after.set}, but the run's set is {run.settings.set}")
    if isinstance(before, LikelihoodSet) and isinstance(after, LikelihoodSet):
        after = before.plus(after.data, after.threshold)
    plan = plan if plan.value is None else replace(plan, policy=policy)
    parts = {"problem": problem, "plan": plan, "policy": policy, "after": after, "optimal_value": run.optimal_value}
    return Round(file.round, **{name: getattr(file, name) for name in SCALARS}, **parts)  # type: ignore[arg-type]


def read_run(directory: str | Path, rounds: int | None = None) -> Run:
    """A stored run, finished or not, with all its rounds or only the first few."""
    store = RunDirectory(directory)
    if not (path := store.path / HEADER).is_file():
        raise InputError(f"{directory} holds no run: it has no {HEADER}; `oom-milp learn --out` makes one")
    data = read_json(path)
    with within(path):
        header = HeaderFile.of(data)
        first = problem_from_json(header.first_problem)
        truth = header.true_model.model(first.sizes, first.reward, first.names) if header.true_model else None
        run = Run(
            Task(first.models, first.reward, header.alpha, first.names, truth),
            _settings(header.settings),
            (),
            header.optimal_value,
        )
    return replace(run, rounds=tuple(store.read_rounds(run, first.confidence, rounds)))


def _settings(stored: dict[str, Any]) -> Settings:
    for name in stored.keys() - {field.name for field in fields(Settings)}:
        raise InputError(f"settings.{name} is not a setting")
    if samples := stored.get("radii"):
        stored = stored | {"radii": lambda k: samples[str(k)]}
    return Settings(**stored)


def read_problem(path: str | Path) -> Problem:
    """From a problem file, or from the file of one round of a stored run."""
    if Path(path).suffix.lower() == ".pomdp" or (str(path) in instance_names() and not Path(path).exists()):
        raise InputError(f"{path} is a model, and a problem also has data; `learn --out` stores one for each round")
    data = read_json(path)
    with within(path):
        if not (isinstance(data, dict) and "round" in data and "after" in data):
            return problem_from_json(data)
        index = RoundFile.of(data).round
    return read_run(Path(path).parent, max(index, 0) + 1).rounds[-1].problem
