"""A run's directory: run.json says which run it is, and each round has a file that appears whole as the round ends.

Nothing is stored twice. The class is in run.json alone; a round's problem is the set that the round before it left;
and a round lists only its own episodes.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from oom_milp.errors import InputError
from oom_milp.fields import within
from oom_milp.files.documents import FORMAT_VERSION, Document, read_json, write_json
from oom_milp.files.graph import graph_from_json, graph_json, keeps_only_graphs
from oom_milp.files.plans import plan_from_json, plan_json
from oom_milp.files.problems import confidence_from_json, confidence_json, problem_from_json, problem_json
from oom_milp.files.schema import Tables, tables_json
from oom_milp.files.settings import LimitFields, code_changes, setting_changes, settings_code, settings_json
from oom_milp.files.stops import LAST_CHECK, proof_path, read_check, write_check
from oom_milp.learning import Round, Run, Settings, Task
from oom_milp.learning.experiments import Experiment
from oom_milp.learning.records import Limits, StopCheck
from oom_milp.learning.regret import EpisodeRegret
from oom_milp.learning.rules import rule_named
from oom_milp.learning.settings import SETS
from oom_milp.planners.user.fingerprint import Fingerprint, digest
from oom_milp.pomdp import Policy, Sizes, checks, optimal_value
from oom_milp.pomdp.episodes import Episodes
from oom_milp.pomdp.graph import PolicyGraph
from oom_milp.sets import ConfidenceSet
from oom_milp.sets.rule import experiment_of
from oom_milp.writing import clear_leftovers

HEADER = "run.json"
OWN_FILES = ("round-*", LAST_CHECK, "stop-[0-9][0-9][0-9][0-9]*.*")
ROUND_FILE = re.compile(r"round-(\d+)\.json")
SCALARS: tuple[str, ...] = ("first_iteration", "iterations", "episodes", "gap", "true_value", "truth_in_set")
SCALARS += ("episode_regret", "random_iterations")
CLAIM = re.compile(r"\.claim-[0-9a-f]{16}(-(?P<process>\d{1,9}))?")
OLD_DRAFT = re.compile(r"\.[0-9a-f]{32}\.part|\..+\.json\.(?P<process>\d{1,9})\.partial")  # as 0.1.0 named them


class HeaderFile(Document):
    settings: dict[str, Any]
    first_problem: dict[str, Any]
    alpha: float | None
    true_model: Tables | None
    optimal_value: float | None
    certificates: bool
    code: dict[str, Fingerprint] = Field(default_factory=dict)  # of each setting that is a user's code


class RoundFile(Document):
    round: int
    first_iteration: int
    iterations: int
    episodes: int
    gap: float
    true_value: float | None
    truth_in_set: bool | None
    plan: dict[str, Any]
    policy: Any  # [h][the observations so far, as the digits of one index]; or a graph
    after: dict[str, Any]
    limits: LimitFields | None = None  # by default, the header's
    episode_regret: float | None = None
    random_iterations: int = 0


class RunDirectory:
    """The `store` of a run. The run that began here resumes, also with new limits or `stop_at`; no other does.

    Args:
        path: a folder, which is made if need be.
        certificates: whether to keep a proof of each round's plan there too, and of a stop.
    """

    def __init__(self, path: str | Path, certificates: bool = False) -> None:
        self.path, self.certificates = Path(path), certificates
        self._limits = Limits()  # of the rounds to come

    def round_path(self, index: int) -> Path:
        return self.path / f"round-{index:04}.json"

    def certificate(self, index: int) -> Path | None:
        return self.round_path(index).with_suffix(".certificate") if self.certificates else None

    def stop_certificate(self, rounds: int) -> Path | None:
        return proof_path(self.path, rounds, "certificate") if self.certificates else None

    def last_check(self, task: Task) -> StopCheck | None:
        return read_check(self.path, task)

    def add_check(self, run: Run) -> None:
        write_check(self.path, run)

    def open(self, run: Run, first: ConfidenceSet) -> Sequence[Round]:
        header: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "settings": settings_json(run.settings),
            "first_problem": problem_json(run.task.problem(first)),
            "alpha": run.task.alpha,
            "true_model": run.task.truth and tables_json(run.task.truth),
            "certificates": self.certificates,
        }
        text, code = json.dumps(header), settings_code(run.settings)
        self._limits = Limits.of(header["settings"])
        self.path.mkdir(parents=True, exist_ok=True)
        clear_leftovers(self.path, CLAIM)
        # Of two runs that start here at once, at least one sees the other's claim or its header.
        ours = f".claim-{digest(json.dumps([text, code]).encode())[:16]}"
        (claim := self.path / f"{ours}-{os.getpid()}").touch()
        try:
            rivals = [path.name for path in self.path.glob(".claim-*") if not path.name.startswith(ours)]
            if (self.path / HEADER).exists():
                header = self._resumed(json.loads(text), code)
            elif taken := rivals + [path.name for pattern in OWN_FILES for path in self.path.glob(pattern)]:
                raise InputError(f"{self.path} holds {taken[0]} of another run; choose another directory")
            else:
                described = {"description": run.task.description} if run.task.description else {}
                write_json(self.path / HEADER, header | described | {"optimal_value": run.optimal_value, "code": code})
        finally:
            claim.unlink(missing_ok=True)
        clear_drafts(self.path)
        if (check := self.last_check(run.task)) and check.rounds > self._count():
            (self.path / LAST_CHECK).unlink()  # its rounds were removed, and may now be played otherwise
        return self.read_rounds(run, first, Limits.of(header["settings"]))

    def _resumed(self, wanted: dict[str, Any], code: dict[str, Fingerprint]) -> dict[str, Any]:
        """The stored header, if it is of the same run. Code that has given no round yet may be mended."""
        stored = read_json(self.path / HEADER)
        with within(self.path / HEADER):
            file = HeaderFile.of(stored)
        settings = wanted.pop("settings")
        changes = setting_changes(file.settings, settings)
        changes = changes or [f"{name} differs" for name, value in wanted.items() if stored.get(name) != value]
        if not changes and self._count():
            changes = code_changes(file.code, code)
        if changes:
            raise InputError(f"{self.path} holds another run, whose {' and '.join(changes)}; choose another directory")
        if file.code != code or file.settings.get("stop_at") != settings["stop_at"]:
            latest = file.settings | {"stop_at": settings["stop_at"]}
            write_json(self.path / HEADER, stored | {"code": code, "settings": latest})
        return stored

    def _count(self) -> int:
        found = (ROUND_FILE.fullmatch(path.name) for path in self.path.iterdir())
        return max((int(match[1]) + 1 for match in found if match), default=0)

    def add(self, finished: Round) -> None:
        before: Any = finished.problem.confidence
        after: Any = finished.after
        if isinstance(after.data, Episodes):
            after = replace(after, data=after.data.minus(before.data))
        data = {"round": finished.index} | {name: getattr(finished, name) for name in SCALARS}
        data["plan"] = plan_json(replace(finished.plan, policy=None))
        if keeps_only_graphs(finished.problem):
            data["policy"] = graph_json(PolicyGraph.of(finished.policy))
        else:
            data["policy"] = [step.ravel().tolist() for step in finished.policy.actions]
        data["limits"] = (finished.limits or self._limits)._asdict()
        write_json(self.round_path(finished.index), data | {"after": confidence_json(after, finished.problem.sizes)})

    def read_rounds(self, run: Run, first: ConfidenceSet, limits: Limits, count: int | None = None) -> list[Round]:
        """The first `count` rounds of `run`, or all that are stored. `limits` are the header's."""
        rounds: list[Round] = []
        for index in range(self._count() if count is None else count):
            if not (path := self.round_path(index)).exists():
                raise InputError(f"{path} is missing; remove the later rounds to resume from there")
            data = read_json(path)
            with within(path):
                rounds.append(_round(RoundFile.of(data), run, rounds[-1].after if rounds else first, limits))
                expected = rounds[-2].first_iteration + rounds[-2].iterations if index else 1
                if (rounds[-1].index, rounds[-1].first_iteration) != (index, expected):
                    raise InputError("this round does not follow the one before it")
        return _with_episode_regret(rounds, run)


def _with_episode_regret(rounds: list[Round], run: Run) -> list[Round]:
    """Where a file lacks it, it follows from the policy and from the probes of a shipped set."""
    truth, settings = run.task.truth, run.settings
    if truth is None or settings.set not in SETS or all(each.episode_regret is not None for each in rounds):
        return rounds
    probes = Experiment(experiment_of(rule_named(settings.set)), truth.sizes, settings.exploration).probes
    regret = EpisodeRegret(truth, float(optimal_value(truth)), probes).of_round
    return [replace(r, episode_regret=regret(r.policy, r.iterations, r.random_iterations)) for r in rounds]


def clear_drafts(folder: Path) -> None:
    """Remove what killed processes left half written in a run's or a sweep's folder."""
    clear_leftovers(folder)
    clear_leftovers(folder, OLD_DRAFT)


def _policy(stored: Any, sizes: Sizes) -> Policy:
    _, _, O, H = sizes
    if not isinstance(stored, list):
        with within("policy"):
            return graph_from_json(stored, sizes).tabulated(sizes)
    if len(stored) != H:
        raise InputError(f"policy has {len(stored)} steps, but horizon is {H}")
    steps = [checks.counts(f"policy[{h}]", step) for h, step in enumerate(stored)]
    steps = [checks.shaped(f"policy[{h}]", step, {"[O^(h+1)]": (O ** (h + 1),)}) for h, step in enumerate(steps)]
    return Policy(tuple(np.reshape(step, (O,) * (h + 1)) for h, step in enumerate(steps))).checked(sizes)


def _round(file: RoundFile, run: Run, before: Any, limits: Limits) -> Round:
    problem, sizes = run.task.problem(before), run.task.sizes
    policy, plan = _policy(file.policy, sizes), plan_from_json(file.plan, problem)
    with within("after", "."):
        after: Any = confidence_from_json(file.after, sizes)
    if (type(after), type(after.data)) != (type(before), type(before.data)):
        raise InputError(f"after.set is {file.after.get('set', 'moments')}, but the run's set is {run.settings.set}")
    if isinstance(after.data, Episodes):
        after = replace(after, data=before.data.plus(after.data))
    plan = plan if plan.value is None and run.settings.is_optimistic else replace(plan, policy=policy)
    parts = {"problem": problem, "plan": plan, "policy": policy, "after": after, "optimal_value": run.optimal_value}
    parts["limits"] = file.limits.limits() if file.limits else limits
    return Round(file.round, **{name: getattr(file, name) for name in SCALARS}, **parts)  # type: ignore[arg-type]


def read_run(directory: str | Path, rounds: int | None = None) -> Run:
    """A stored run, finished or not. No code that it names is imported.

    Args:
        directory: where a `RunDirectory` kept it.
        rounds: read only that many.

    Returns:
        The run. Its settings have the latest limits and `stop_at`.
    """
    store = RunDirectory(directory)
    if not (path := store.path / HEADER).is_file():
        raise InputError(f"{directory} holds no run: it has no {HEADER}; `oom-milp learn --out` makes one")
    data = read_json(path)
    with within(path):
        header = HeaderFile.of(data)
        first = problem_from_json(header.first_problem)
        truth = header.true_model.model(first.sizes, first.reward, first.names) if header.true_model else None
        run = Run(
            Task(first.models, first.reward, header.alpha, first.names, truth, description=header.description or ""),
            _settings(header.settings),
            (),
            header.optimal_value,
        )
    stored = tuple(store.read_rounds(run, first.confidence, Limits.of(header.settings), rounds))
    latest = stored[-1].limits._asdict() if stored and stored[-1].limits else {}
    check = None if run.settings.stop_at is None else store.last_check(run.task)
    check = check if check and check.rounds <= len(stored) else None
    return replace(run, rounds=stored, settings=replace(run.settings, **latest), stop_check=check)


def run_files(directory: Path) -> list[Path]:
    """The files that `read_run` reads."""
    return [directory / HEADER, *directory.glob("round-*.json"), *directory.glob(LAST_CHECK)]


def _settings(stored: dict[str, Any]) -> Settings:
    if strays := stored.keys() - {field.name for field in fields(Settings)}:
        raise InputError(f"settings.{min(strays)} is not a setting")
    if samples := stored.get("radii"):
        stored = stored | {"radii": lambda k: samples[str(k)]}
    return Settings(**stored)
