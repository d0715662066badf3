"""Problem files: what a learner knows at one optimistic step."""

from __future__ import annotations

import difflib
from pathlib import Path
from typing import Any

from oom_milp.errors import InputError
from oom_milp.fields import within
from oom_milp.files.documents import FORMAT_VERSION, read_json
from oom_milp.files.schema import KINDS, ClassFields, Setting, class_json, setting_json
from oom_milp.pomdp import Names, Reward, Sizes
from oom_milp.sets import ConfidenceSet, LikelihoodSet, ModelClass, MomentSet, Problem
from oom_milp.sets.likelihood.fields import LikelihoodFields
from oom_milp.sets.moments.fields import MomentFields
from oom_milp.sets.stated_fields import StatedFields

# By the value of the field `set`.
SET_FIELDS: dict[str, Any] = {"moments": MomentFields, "likelihood": LikelihoodFields, "stated": StatedFields}


def confidence_from_json(data: dict[str, Any], sizes: Sizes) -> ConfidenceSet:
    kind = data.get("set", "moments")
    if not isinstance(kind, str) or kind not in SET_FIELDS:
        raise InputError(f"set is {kind!r:.60}; it must be one of {', '.join(map(repr, SET_FIELDS))}")
    given = {name: value for name, value in data.items() if name != "set" and value is not None}
    for other, fields in SET_FIELDS.items():
        if strays := sorted(given.keys() & fields.model_fields.keys() - SET_FIELDS[kind].model_fields.keys()):
            raise InputError(f'{strays[0]} belongs with "set": "{other}", but the set here is "{kind}"')
    return SET_FIELDS[kind].of(given).confidence(sizes)


class ProblemFile(Setting):
    """All but the set's fields."""

    stationary: bool | None = None

    def knowledge(self) -> tuple[ModelClass, Reward, Names]:
        """All but the confidence set."""
        for kind in KINDS:
            if self.count(kind) is None:
                raise InputError(f"{kind} is missing")
        S, A, O = (self.count(kind) or 0 for kind in KINDS)
        sizes = Sizes(S, A, O, self.horizon).checked()
        sizes.require_policy_tree()
        reward, names = Reward.of(sizes, **self.rewards()), self.names().checked(sizes)
        declared = self.models or ClassFields()
        stationary = {self.stationary, declared.stationary} - {None}
        if declared.candidates is None and len(stationary) != 1:
            raise InputError("stationary and class.stationary differ" if stationary else "stationary is missing")
        return declared.models(sizes, reward, names, True in stationary), reward, names


def problem_from_json(data: Any) -> Problem:
    if isinstance(data, dict) and "initial" in data and "transition" in data:
        raise InputError("this is a model file; a problem file holds counts, and no true model")
    of_sets = {"set", *(name for fields in SET_FIELDS.values() for name in fields.model_fields)}
    if not isinstance(data, dict):
        raise InputError("the file must be a JSON object")
    rest = {name: value for name, value in data.items() if name not in of_sets}
    for name in rest.keys() - ProblemFile.model_fields.keys():
        if close := difflib.get_close_matches(name.lower(), of_sets, 1, cutoff=0.8):
            raise InputError(f"{name} is not a field of this kind of file; did you mean {close[0]}?")
    models, reward, names = ProblemFile.of(rest).knowledge()
    confidence = confidence_from_json({name: data[name] for name in data if name in of_sets}, models.sizes)
    if isinstance(confidence, LikelihoodSet):
        confidence.data.require_payable(reward, models.sizes.states)
    return Problem(models, reward, confidence, names)


def read_problem(path: str | Path) -> Problem:
    """One optimistic step from a file.

    Args:
        path: a problem file, or the file of one round of a stored run.

    Returns:
        The problem, checked.
    """
    if Path(path).suffix.lower() == ".pomdp" or (not Path(path).exists() and _is_shipped(str(path))):
        raise InputError(f"{path} is a model, and a problem also has data; `learn --out` stores one for each round")
    data = read_json(path)
    with within(path):
        if not (isinstance(data, dict) and "round" in data and "after" in data):
            return problem_from_json(data)
        from oom_milp.files.runs import RoundFile, read_run  # slow to import, with all that a run holds

        index = RoundFile.of(data).round
    return read_run(Path(path).parent, max(index, 0) + 1).rounds[-1].problem


def _is_shipped(name: str) -> bool:
    from oom_milp.files.models import instance_names  # slow to import too

    return name in instance_names()


def knowledge_json(models: ModelClass, reward: Reward, names: Names) -> dict[str, Any]:
    """The fields of a problem file that no data change."""
    data = setting_json(models.sizes, names, reward) | {"stationary": models.stationary}
    return {"format_version": FORMAT_VERSION} | data | ({"class": known} if (known := class_json(models)) else {})


def confidence_json(confidence: ConfidenceSet, sizes: Sizes) -> dict[str, Any]:
    """The other fields. Any set but the shipped ones is written as its constraints."""
    if type(confidence) is MomentSet:
        return MomentFields.json_of(confidence)
    if type(confidence) is LikelihoodSet:
        return {"set": "likelihood"} | LikelihoodFields.json_of(confidence)
    return {"set": "stated"} | StatedFields.json_of(confidence, sizes)


def problem_json(problem: Problem) -> dict[str, Any]:
    known = knowledge_json(problem.models, problem.reward, problem.names)
    return known | confidence_json(problem.confidence, problem.sizes)
