"""Problem files: what a learner knows at one optimistic step."""

from __future__ import annotations

from typing import Any, Literal

from oom_milp.errors import InputError
from oom_milp.files.documents import FORMAT_VERSION, Fields, within
from oom_milp.files.schema import KINDS, ClassFields, Number, Setting, Whole, class_json, setting_json
from oom_milp.pomdp import Names, Reward, Sizes
from oom_milp.sets import ConfidenceSet, LikelihoodSet, ModelClass, MomentSet, Problem

FIELDS_OF_SET = {
    "moments": ("alpha", "iterations", "first_counts", "triple_counts", "gamma", "beta"),
    "likelihood": ("episodes", "threshold"),
}


class Episode(Fields):
    observations: list[Whole]
    actions: list[Whole]
    count: Whole = 1


class SetFields(Fields):
    set: Literal["moments", "likelihood"] = "moments"
    alpha: Number | None = None
    iterations: Whole | None = None
    first_counts: Any = None
    triple_counts: Any = None
    gamma: Number | None = None
    beta: Number | None = None
    episodes: list[Episode] | None = None
    threshold: Number | None = None

    def confidence(self, sizes: Sizes) -> ConfidenceSet:
        for kind, names in FIELDS_OF_SET.items():
            for name in names:
                if kind != self.set and getattr(self, name) is not None:
                    raise InputError(f'{name} belongs with "set": "{kind}", but the set here is "{self.set}"')
        given = {name: getattr(self, name) for name in FIELDS_OF_SET[self.set]}
        for name in (name for name, value in given.items() if value is None):
            raise InputError(f"{name} is missing")
        if self.set == "moments":
            return MomentSet.of(sizes, **given)
        episodes, H = given["episodes"], sizes.horizon
        for index, episode in enumerate(episodes):
            if len(episode.observations) != H or len(episode.actions) not in (H - 1, H):
                raise InputError(f"episodes[{index}] must have {H} observations, and {H - 1} or {H} actions")
        rows = [e.observations for e in episodes], [e.actions[: H - 1] for e in episodes], [e.count for e in episodes]
        with within("episodes"):
            return LikelihoodSet.of(sizes, *rows, given["threshold"])


class ProblemFile(Setting, SetFields):
    stationary: bool | None = None

    def knowledge(self) -> tuple[ModelClass, Reward, Names]:
        """All but the confidence set."""
        for kind in (kind for kind in KINDS if self.count(kind) is None):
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
    file = ProblemFile.of(data)
    models, reward, names = file.knowledge()
    return Problem(models, reward, file.confidence(models.sizes), names)


def knowledge_json(models: ModelClass, reward: Reward, names: Names) -> dict[str, Any]:
    """The fields of a problem file that no data change."""
    data = setting_json(models.sizes, names, reward) | {"stationary": models.stationary}
    return {"format_version": FORMAT_VERSION} | data | ({"class": known} if (known := class_json(models)) else {})


def confidence_json(confidence: ConfidenceSet) -> dict[str, Any]:
    """The other fields."""
    if isinstance(confidence, MomentSet):
        counts = {"first_counts": confidence.first_counts.tolist(), "triple_counts": confidence.triple_counts.tolist()}
        return {name: getattr(confidence, name) for name in FIELDS_OF_SET["moments"]} | counts
    rows = zip(confidence.observations.tolist(), confidence.actions.tolist(), confidence.counts.tolist(), strict=True)
    episodes = [{"observations": seen, "actions": played, "count": count} for seen, played, count in rows]
    return {"set": "likelihood", "threshold": confidence.threshold, "episodes": episodes}


def problem_json(problem: Problem) -> dict[str, Any]:
    return knowledge_json(problem.models, problem.reward, problem.names) | confidence_json(problem.confidence)
