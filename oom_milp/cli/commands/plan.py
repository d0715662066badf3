"""`oom-milp plan`: one optimistic step."""

from __future__ import annotations

import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oom_milp.cli import common
from oom_milp.cli.common import ExitStatus, ForceOption, JsonOption, QuietOption, SeedOption, number, say
from oom_milp.errors import InputError

if TYPE_CHECKING:
    from oom_milp.planners import Plan
    from oom_milp.pomdp import POMDP

MOST_LINES = 60  # of the policy, and of the model
MEANINGS = {
    "optimal": "the gap is closed",
    "empty_set": "no model of the class is in the confidence set",
    "time_limit": "stopped with the gap open; raise --time-limit or --gap",
    "node_limit": "stopped with the gap open; raise --node-limit or --gap",
    "interrupted": "stopped by Ctrl-C; this is the best so far",
}


class Method(StrEnum):
    SEARCH = "search"
    MILP = "milp"


def _option(meaning: str, metavar: str) -> Any:
    return typer.Option(help=meaning, metavar=metavar)


def command(
    problem: Annotated[Path, typer.Argument(metavar="PROBLEM", help="A problem file, or a round of a stored run.")],
    gap: Annotated[
        float | None,
        _option("Stop when the bound is this close to the value. [default: 0.001 of the rewards' scale]", "G"),
    ] = None,
    time_limit: Annotated[float | None, _option("Stop here; the answer is still valid.", "SECONDS")] = None,
    node_limit: Annotated[int | None, _option("Stop after N boxes, with the same answer on every run.", "N")] = None,
    certificate: Annotated[Path | None, _option("Write a proof for `oom-milp verify`.", "FILE")] = None,
    method: Annotated[Method, typer.Option(help="The certified search, or one MILP for HiGHS.")] = Method.SEARCH,
    segments: Annotated[int | None, _option("Pieces of each envelope in the MILP. [default: 4]", "N")] = None,
    export: Annotated[
        Path | None, _option("Write the MILP (.lp or .mps); --node-limit 0 skips solving.", "FILE")
    ] = None,
    threads: Annotated[int | None, _option("The answer is the same for any number. [default: all cores]", "N")] = None,
    force: ForceOption = False,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
) -> None:
    """Find the best policy and model in a confidence set, with an upper bound.

    \b
    Examples:
      oom-milp plan instances/problems/local-trap.json --gap 1e-4 --certificate trap.proof
      oom-milp plan instances/problems/local-trap.json --method milp --segments 2 --export trap.lp
    """
    from oom_milp.files import plan_json, read_problem
    from oom_milp.planners import Request, Status

    if method is Method.SEARCH and (segments is not None or export):
        raise InputError("--segments and --export go with --method milp")
    parsed = read_problem(problem)
    _check_outputs(problem, certificate, export)
    with common.search_progress(quiet) as show:
        seconds = math.inf if time_limit is None else time_limit
        request = Request(gap, seconds, node_limit, seed, None, certificate, show, force, threads=threads)
        if method is Method.MILP:
            from oom_milp.planners.milp import SEGMENTS, plan_milp

            found = plan_milp(parsed, request, SEGMENTS if segments is None else segments, export)
        else:
            from oom_milp.planners.exact import plan

            found = plan(parsed, request)
    if as_json:
        common.print_json(plan_json(found))
    else:
        say(_text(found, request.gap_for(parsed, found.value)))
    if found.status not in (Status.OPTIMAL, Status.EMPTY_SET):
        raise typer.Exit(ExitStatus.INTERRUPTED if found.status is Status.INTERRUPTED else ExitStatus.GAP_OPEN)


def _check_outputs(problem: Path, certificate: Path | None, export: Path | None) -> None:
    from oom_milp.files.runs import ROUND_FILE, run_files

    for output in filter(None, (certificate, export)):
        common.require_not_input(output, [problem], "the problem file")
        if ROUND_FILE.fullmatch(problem.name):
            common.require_not_input(output, run_files(problem.parent), "a file of the problem's run")


def _text(plan: Plan, gap: float) -> str:
    from oom_milp.files.graph_drawing import policy_text

    advice = "the search can close it no further" if plan.certified else "more --segments would narrow it"
    meaning = MEANINGS.get(plan.status, f"the gap is open; {advice}")
    trust = "certified" if plan.certified else "the solver's word, not a proof"
    lines = [f"Status       {plan.status}: {meaning}"]
    if plan.upper_bound is None:
        lines[0] += f" ({trust})"
    else:
        lines.append(f"Value        {'no member found yet' if plan.value is None else repr(plan.value)}")
        lines.append(f"Upper bound  {plan.upper_bound!r} ({trust})")
        lines.append(f"Gap          {number(plan.gap, '.3g')} ({gap:g} was asked for)")
    lines.append(f"Work         {plan.nodes:,} nodes in {plan.seconds:.2f} s")
    if plan.model is not None and plan.policy is not None:
        lines += ["\nPolicy", policy_text(plan.policy, plan.model, MOST_LINES), "\nModel", _model_text(plan.model)]
    return "\n".join(lines)


def _model_text(model: POMDP) -> str:
    """One line for each row of a table, indexed as in a model file."""
    import numpy as np

    from oom_milp.pomdp.checks import cell

    rows = [(cell(name, i), table[i]) for name, table in model.tables().items() for i in np.ndindex(table.shape[:-1])]
    width = max(len(label) for label, _ in rows)
    lines = [f"{label:<{width}}  {'  '.join(f'{x:<#9.4g}' for x in row)}".rstrip() for label, row in rows[:MOST_LINES]]
    if len(rows) > MOST_LINES:
        lines.append(f"... and {len(rows) - MOST_LINES:,} more rows; --json has all")
    return "\n".join(lines)
