"""A sweep's directory.

sweep.json says which sweep it is, and each cell has a file that appears whole as the cell ends. summary.csv and
cells.csv are made afresh from those whenever the sweep stops.
"""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt

from oom_milp.errors import InputError
from oom_milp.files.documents import Document, read_json, within, write_json
from oom_milp.files.models import model_json
from oom_milp.files.runs import settings_json
from oom_milp.files.tables import csv_text
from oom_milp.learning import Settings
from oom_milp.learning.sweep import Cell, Grid, Group, Point, Result, Sweep
from oom_milp.learning.sweep.grid import planner_file

HEADER, CELLS, SUMMARY_CSV, CELLS_CSV = "sweep.json", "cells", "summary.csv", "cells.csv"


class HeaderFile(Document):
    groups: list[tuple[str, str, float, str]]
    seeds: list[NonNegativeInt]
    epsilon: float
    settings: dict[str, Any]
    fingerprints: dict[str, dict[str, str]]  # of each instance and planner, by name


class CellFile(Document):
    group: tuple[str, str, float, str]
    seed: int
    measures: dict[str, bool | int | float | None]
    curve: list[tuple[int, float | None, float, float, float]]
    error: str | None
    seconds: float


def _fingerprints(grid: Grid) -> dict[str, dict[str, str]]:
    def planner(name: str) -> bytes:
        path = planner_file(spec := grid.planner(name))
        return path.read_bytes() if path else settings_json(Settings(planner=spec))["planner"].encode()

    def instance(name: str) -> bytes:
        return json.dumps(model_json(grid.instance(name, grid.seeds[0]))).encode()

    return {
        "instance": {name: hashlib.sha256(instance(name)).hexdigest() for name in grid.instances},
        "planner": {name: hashlib.sha256(planner(name)).hexdigest() for name in grid.planners},
    }


class SweepDirectory:
    """The `store` of a sweep. The sweep that began here resumes, also with further seeds; any other is refused."""

    def __init__(self, path: str | Path) -> None:
        self.path, self._groups = Path(path), dict[Group, int]()

    def open(self, grid: Grid, empty: Sweep) -> dict[Cell, Result]:
        settings = settings_json(Settings(**grid.settings))
        header = HeaderFile(
            groups=list(empty.groups),
            seeds=list(empty.seeds),
            epsilon=empty.epsilon,
            settings={
                name: settings[name] for name in grid.settings if name == "iterations" or _unusual(settings, name)
            },
            fingerprints=_fingerprints(grid),
        )
        finished: dict[Cell, Result] = {}
        if (self.path / HEADER).exists():
            finished = dict(read_sweep(self.path).finished)
            if change := _change(_read_header(self.path), header, finished):
                raise InputError(f"{self.path} holds another sweep, whose {change}; choose another directory")
        else:
            for name in ("run.json", CELLS, SUMMARY_CSV, CELLS_CSV):
                if (self.path / name).exists():
                    raise InputError(f"{self.path} already holds {name}; choose another directory")
        self.path.mkdir(parents=True, exist_ok=True)
        write_json(self.path / HEADER, header.model_dump(exclude={"description"}))
        (self.path / CELLS).mkdir(exist_ok=True)
        self._groups = {group: index for index, group in enumerate(empty.groups)}
        return finished

    def add(self, result: Result) -> None:
        group, seed = result.cell
        parts = {name: getattr(result, name) for name in ("measures", "curve", "error", "seconds")}
        write_json(_cell_path(self.path, self._groups[group], seed), {"group": group, "seed": seed} | parts)

    def close(self, sweep: Sweep) -> None:
        for name, rows in {SUMMARY_CSV: sweep.summary_rows(), CELLS_CSV: sweep.cell_rows()}.items():
            (self.path / name).write_text(csv_text(rows), "utf-8")


def _unusual(settings: dict[str, Any], name: str) -> bool:
    return bool(settings[name] != getattr(Settings, name))


def _change(stored: HeaderFile, wanted: HeaderFile, finished: dict[Cell, Result]) -> str | None:
    """A planner or an instance that has given no result yet may be mended."""
    if stored.groups != wanted.groups:
        return "instances, sets, radius scales or planners differ"
    if stored.seeds != wanted.seeds[: len(stored.seeds)]:
        return f"{len(stored.seeds)} seeds are not the first of these"
    if stored.epsilon != wanted.epsilon:
        return f"epsilon is {stored.epsilon}"
    for name in stored.settings | wanted.settings:
        if stored.settings.get(name) != wanted.settings.get(name):
            return f"{name} is {stored.settings.get(name, 'the default')}"
    for group in dict.fromkeys(cell.group for cell, result in finished.items() if not result.error):
        for kind, prints in wanted.fingerprints.items():
            if stored.fingerprints.get(kind, {}).get(name := getattr(group, kind)) != prints[name]:
                return f"{kind} {name} has changed since"
    return None


def _cell_path(directory: Path, group: int, seed: int) -> Path:
    return directory / CELLS / f"group-{group:03}-seed-{seed}.json"


def _read_header(directory: Path) -> HeaderFile:
    if not (path := directory / HEADER).is_file():
        raise InputError(f"{directory} holds no sweep: it has no {HEADER}; `oom-milp sweep --out` makes one")
    data = read_json(path)
    with within(path):
        return HeaderFile.of(data)


def read_sweep(directory: str | Path) -> Sweep:
    """A stored sweep, finished or not."""
    header, finished = _read_header(directory := Path(directory)), {}
    sweep = Sweep(tuple(Group(*group) for group in header.groups), tuple(header.seeds), header.epsilon, {})
    for index, group in enumerate(sweep.groups):
        for seed in sweep.seeds:
            if (path := _cell_path(directory, index, seed)).exists():
                finished[Cell(group, seed)] = _read_result(path, Cell(group, seed))
    return replace(sweep, finished=finished)


def _read_result(path: Path, cell: Cell) -> Result:
    data = read_json(path)
    with within(path):
        file = CellFile.of(data)
        if (file.group, file.seed) != cell:
            raise InputError("this cell belongs to another sweep; remove it to run it again")
    return Result(cell, file.measures, tuple(Point(*point) for point in file.curve), file.error, file.seconds)
