"""`oom-milp verify`: check a certificate in exact arithmetic."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from oom_milp.cli.common import ExitStatus, JsonOption, print_json, say


def command(
    problem: Annotated[Path, typer.Argument(metavar="PROBLEM", help="A problem file, or a round of a stored run.")],
    certificate: Annotated[Path, typer.Argument(metavar="CERTIFICATE", help="A proof from plan or learn.")],
    as_json: JsonOption = False,
) -> None:
    """Check a plan's value and upper bound in exact arithmetic, with no solver. Exits 1 if the proof fails.

    \b
    Example:
      oom-milp plan instances/problems/local-trap.json --certificate trap.proof
      oom-milp verify instances/problems/local-trap.json trap.proof
    """
    from oom_milp.files import read_problem
    from oom_milp.planners.verify import verify
    from oom_milp.rational import round_up

    verdict = verify(read_problem(problem), certificate)
    value = None if verdict.value is None else float(verdict.value)
    bound = None if verdict.upper_bound is None else round_up(verdict.upper_bound)
    if as_json:
        work = {"boxes": verdict.boxes, "steps": verdict.steps}
        print_json({"valid": verdict.valid, "value": value, "upper_bound": bound, "fault": verdict.fault} | work)
    elif not verdict.valid:
        say(f"Not valid. {verdict.fault}")
    else:
        say(f"Valid. Boxes checked: {verdict.boxes:,}. Steps checked: {verdict.steps:,}.")
        if value is not None:
            say(f"A policy earns {value!r} in a member of the set.")
        say("The set is empty." if bound is None else f"No policy earns more than {bound!r} in any member.")
    if not verdict.valid:
        raise typer.Exit(ExitStatus.CHECK_FAILED)
