"""`oom-milp inspect`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from oom_milp.cli.common import JsonOption, ModelArgument, print_json, say, with_flags
from oom_milp.errors import InputError

if TYPE_CHECKING:
    from oom_milp.learning.instance import Instance


def command(
    model: ModelArgument,
    horizon: Annotated[
        int | None, typer.Option(help="The number of actions. A .pomdp file needs it for the size of the step.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Sizes, smallest singular values, which of OOM-UCB's assumptions hold, and the size of the optimistic step.

    Example: oom-milp inspect tiger
    """
    from oom_milp.files import FORMAT_VERSION, cassandra, read_model
    from oom_milp.pomdp.assumptions import assess, singular_values

    refusal = "its size depends on --horizon"
    if cassandra.is_cassandra(model):
        file, instance = cassandra.read(model), None
        if horizon is not None:
            file.pomdp(horizon)  # to refuse a bad horizon
            try:
                instance = cassandra.instance_of(file, horizon)
            except InputError as error:
                refusal = str(error)
        emission, hidden_reward, names = file.emission[None], file.observed_payoff() is None, file.names
    else:
        instance = read_model(model, horizon)
        emission, hidden_reward = instance.model.emission, not instance.model.reward.is_observable
        names, horizon = instance.model.names, len(emission)
    alpha = None if instance is None else instance.alpha
    assumptions = assess(emission, hidden_reward, names, alpha)
    learnable = all(assumption.holds for assumption in assumptions)
    _, A, S, O = emission.shape
    sigmas = singular_values(emission).min(1)
    answer = {
        "format_version": FORMAT_VERSION,
        "states": S,
        "actions": A,
        "observations": O,
        "horizon": horizon,
        "sigma_min": float(sigmas.min()),
        "sigma_min_by_step": sigmas.tolist(),
        "alpha": alpha,
        "assumptions": [assumption._asdict() for assumption in assumptions],
        "meets_assumptions": learnable,
        "optimistic_step": {"refusal": refusal} if instance is None else _step(instance, learnable),
    }
    print_json(answer) if json else say(_text(answer))


def _step(instance: Instance, learnable: bool) -> dict[str, Any]:
    """The size of the program. Under the moment set all counts give the same size, so made-up ones serve."""
    from oom_milp.sets import FiniteClass, LikelihoodSet, MomentSet, Problem
    from oom_milp.sets.moments.counts import ProbeCounts

    model, sizes = instance.model, instance.model.sizes
    kind = instance.defaults.get("set", "moments") if learnable else "likelihood"
    try:
        sizes.require_policy_tree()
        models = instance.models
        if kind == "moments":
            first, triples = ProbeCounts.zeros(sizes)
            first[0] = triples[..., 0, 0, 0] = 1
            confidence: Any = MomentSet.of(sizes, instance.alpha or 1, 1, first, triples, 1, 1)
        else:
            confidence = LikelihoodSet.of(sizes, [], [], [], 0)
        problem = Problem(models, model.reward, confidence)
        from oom_milp.formulation import build_program

        summary = build_program(problem).summary()
    except InputError as error:
        return {"set": kind, "refusal": with_flags(str(error))}
    if isinstance(models, FiniteClass):
        return {"set": kind, "candidates": len(models.candidates)} | summary
    return {"set": kind, "unknowns": len(models.parameters)} | summary


def _text(answer: dict[str, Any]) -> str:
    lines = [", ".join(f"{answer[kind]} {kind}" for kind in ("states", "actions", "observations"))]
    lines[0] += "" if answer["horizon"] is None else f", horizon {answer['horizon']}"
    sigmas = [f"{sigma:.4g}" for sigma in answer["sigma_min_by_step"]]
    lines += [f"sigma_min {sigmas[0]}" if len(set(sigmas)) == 1 else f"sigma_min by step: {' '.join(sigmas)}", ""]
    for assumption in answer["assumptions"]:
        lines.append(f"{'holds' if assumption['holds'] else 'FAILS'}  {assumption['name']:<21} {assumption['reason']}")
    if answer["meets_assumptions"]:
        lines += ["", "OOM-UCB's assumptions hold."]
    else:
        lines += ["", "The moment set does not apply; `solve` and `learn --set likelihood` do."]
    if not answer["assumptions"][-1]["holds"]:
        lines.append(
            "A .pomdp file's rewards are learned from as data. A state_reward needs a class that tells states apart."
        )
    step = dict(answer["optimistic_step"])
    under = {"moments": " (moment set)", "likelihood": " (likelihood set, before any data)"}.get(
        step.pop("set", ""), ""
    )
    size = step.get("refusal") or ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in step.items())
    return "\n".join([*lines, f"Optimistic step{under}: {size}"])
