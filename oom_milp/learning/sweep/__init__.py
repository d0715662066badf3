"""Many runs of the loop, each audited, with means and confidence intervals over the seeds.

A cell's result depends on that cell alone. So, timings aside, a sweep gives the same results on any number of workers,
on a cluster, and after it is killed and resumed, unless a plan hits a time limit.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Protocol

from oom_milp.errors import InputError
from oom_milp.learning.records import Limits
from oom_milp.learning.settings import Settings
from oom_milp.learning.sweep.grid import Cell, Grid, Group
from oom_milp.learning.sweep.jobs import Job, failure
from oom_milp.learning.sweep.measures import Point
from oom_milp.learning.sweep.results import Estimate, Result, Sweep
from oom_milp.learning.sweep.workers import run_locally, run_on_cluster

__all__ = ["Cell", "Estimate", "Grid", "Group", "Point", "Result", "Sweep", "SweepStore", "sweep"]


class SweepStore(Protocol):
    """Where results are kept. `oom_milp.files.sweeps.SweepDirectory` is one."""

    def open(self, grid: Grid, empty: Sweep) -> Mapping[Cell, Result]:
        """The results that this sweep finished earlier."""

    def add(self, result: Result) -> None: ...

    def close(self, sweep: Sweep) -> None:
        """Called when the sweep ends, also if it is cut short."""


def sweep(
    grid: Grid,
    *,
    store: SweepStore | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    on_result: Callable[[Result, int], None] | None = None,
) -> Sweep:
    """Run and audit every cell of a grid that `store` lacks, or that failed.

    Args:
        grid: which runs to make.
        store: where to keep their results. A sweep that is stored there resumes.
        workers: how many processes; by default one for each core.
        scheduler: the address of a Dask cluster, in place of `workers`.
        on_result: is given each new result, and the number of cells that remain.

    Returns:
        Every run's measures, with their means over the seeds.

    Example:
        >>> grid = Grid({"tiger": read_model("tiger")}, range(2), planners=["greedy"], settings={"iterations": 2})
        >>> sweep(grid, workers=1)
        Sweep(2 of 2 cells, 0 failed)
    """
    if workers is not None and (scheduler is not None or workers < 1):
        raise InputError(f"workers is {workers}; it must be at least 1, and a scheduler has its own")

    def job_of(cell: Cell) -> Job | Result:
        try:
            return Job.of(grid, cell, remote=scheduler is not None)
        except Exception as error:
            return failure(cell, error)

    whole = Sweep(tuple(grid.groups()), tuple(map(int, grid.seeds)), float(grid.epsilon), {})
    finished = dict(store.open(grid, whole)) if store else {}
    whole = replace(whole, finished=finished)
    # Seed by seed, so that a sweep which is cut short has some runs of every group.
    cells = sorted((c for c in whole.cells if c not in finished or finished[c].error), key=lambda cell: cell.seed)
    results = run_locally(cells, job_of, workers) if scheduler is None else run_on_cluster(cells, job_of, scheduler)
    limits = Limits.of(vars(Settings(**grid.settings)))
    try:
        with closing(results):
            for done, result in enumerate(results, 1):
                result = replace(result, limits=limits)
                if store:
                    store.add(result)
                finished[result.cell] = result
                if on_result:
                    on_result(result, len(cells) - done)
    finally:
        if store:
            store.close(whole)
    return whole
