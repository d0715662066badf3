"""`oom-milp plan`: one optimistic step."""

from __future__ import annotations

import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oom_milp.cli.common import ExitStatus, JsonOption, QuietOption, SeedOption, print_json, say, search_progress
from oom_milp.errors import InputError


class Method(StrEnum):
    SEARCH = "search"
    MILP = "milp"


def command(
    problem: Annotated[Path, typer.Argument(help="A problem file, or a round of a stored run.")],
    gap: Annotated[float, typer.Option(help="Stop when the bound is this close to the value.")] = 1e-3,
    time_limit: Annotated[float | None, typer.Option(help="Seconds; the answer is still valid.")] = None,
    node_limit: Annotated[int | None, typer.Option(help="Boxes; unlike seconds, the same on every run.")] = None,
    certificate: Annotated[Path | None, typer.Option(help="Write a proof for `oom-milp verify` here.")] = None,
    method: Annotated[Method, typer.Option(help="Certified search, or one MILP that HiGHS solves.")] = Method.SEARCH,
    segments: Annotated[int | None, typer.Option(help="Pieces of each envelope in the MILP; 4 by default.")] = None,
    export: Annotated[Path | None, typer.Option(help="Write the MILP to this .lp or .mps file.")] = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
) -> None:
    """Find the best policy and model in a confidence set, with an upper bound.

    Example: oom-milp plan instances/problems/example.json --gap 1e-4 --certificate example.proof
    """
    from oom_milp.files import plan_json, read_problem
    from oom_milp.planners import Request, Status

    if method is Method.SEARCH and (segments is not None or export):
        raise InputError("--segments and --export go with --method milp")
    parsed = read_problem(problem)
    for output in (certificate, export):
        if output and output.exists() and output.samefile(problem):
            raise InputError(f"{output} is the problem file; choose another name for the output")
    with search_progress(quiet) as show:
        request = Request(gap, math.inf if time_limit is None else time_limit, node_limit, seed, None, certificate, show)
        from oom_milp.planners.exact import plan
        found = plan(parsed, request)
    print_json(plan_json(found))
    if found.status not in (Status.OPTIMAL, Status.EMPTY_SET):
        raise typer.Exit(ExitStatus.INTERRUPTED if found.status is Status.INTERRUPTED else ExitStatus.GAP_OPEN)
