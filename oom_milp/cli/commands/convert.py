"""`oom-milp convert`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from oom_milp.cli.common import ModelArgument, say
from oom_milp.errors import InputError
from oom_milp.writing import write_text


def command(
    model: ModelArgument,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The file to write: .json or .pomdp.")],
    horizon: Annotated[
        int | None, typer.Option(help="The number of actions. From .pomdp to JSON it is needed.")
    ] = None,
    for_learning: Annotated[
        bool, typer.Option("--for-learning", help="From .pomdp to JSON, write the model that `learn` would run on.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace OUT if it exists.")] = False,
) -> None:
    """Write a model as JSON or as .pomdp, so that every policy keeps its value.

    Example: oom-milp convert tiger tiger.pomdp
    """
    from oom_milp.files import cassandra, model_json, read_model, write_json

    from_cassandra, to_cassandra = cassandra.is_cassandra(model), cassandra.is_cassandra(out)
    if not to_cassandra and out.suffix.lower() != ".json":
        raise InputError(f"{out}: the name must end in .json or .pomdp")
    if out.exists() and not force:
        raise InputError(f"{out} exists; pass --force to replace it")
    if for_learning and (to_cassandra or not from_cassandra):
        raise InputError("--for-learning applies only from .pomdp to JSON")
    if not to_cassandra:
        own_meaning = from_cassandra and not for_learning
        write_json(out, model_json(cassandra.read(model).pomdp(horizon) if own_meaning else read_model(model, horizon)))
        return say(f"Wrote {out}.")
    if from_cassandra:
        content = cassandra.read(model)
    else:
        content, horizon = cassandra.encode(read_model(model, horizon).model)
    advice = "" if horizon is None else f"Solve it with --horizon {horizon}."
    write_text(out, cassandra.text(content, advice))
    say(f"Wrote {out}. {advice}".strip())
