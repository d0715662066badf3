"""The likelihood set in a problem file."""

from __future__ import annotations

from typing import Any

from oom_milp.errors import InputError
from oom_milp.fields import Fields, Number, Whole, within
from oom_milp.pomdp import Sizes, checks
from oom_milp.pomdp.episodes import Episodes
from oom_milp.sets.likelihood.predictors import GridPoint
from oom_milp.sets.likelihood.set import LikelihoodSet


class EpisodeFields(Fields):
    observations: list[Whole]
    actions: list[Whole]
    rewards: list[Number] | None = None
    count: Whole = 1


def episodes_from(rows: list[EpisodeFields], sizes: Sizes) -> Episodes:
    H, paid = sizes.horizon, any(row.rewards is not None for row in rows)
    for index, row in enumerate(rows):
        if len(row.observations) != H or len(row.actions) not in (H - 1, H):
            raise InputError(f"episodes[{index}] must have {H} observations, and {H - 1} or {H} actions")
        if paid and (row.rewards is None or len(row.rewards) != H - 1):
            raise InputError(f"episodes[{index}] must have {H - 1} rewards, one for each move, since some have rewards")
    seen, played = [row.observations for row in rows], [row.actions[: H - 1] for row in rows]
    rewards = [row.rewards for row in rows] if paid else None
    with within("episodes"):
        return Episodes.merged([Episodes.of(sizes, seen, played, [row.count for row in rows], rewards)])


def episodes_json(episodes: Episodes) -> list[dict[str, Any]]:
    names = "observations", "actions", "count", "rewards"
    columns = {name: part.tolist() for name, part in zip(names, episodes, strict=True) if part is not None}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class LikelihoodFields(Fields):
    episodes: list[EpisodeFields]
    threshold: Number
    grid_point: GridPoint | None = None

    def confidence(self, sizes: Sizes) -> LikelihoodSet:
        threshold = float(checks.numbers("threshold", self.threshold))
        return LikelihoodSet(episodes_from(self.episodes, sizes), threshold, self.grid_point)

    @staticmethod
    def json_of(confidence: LikelihoodSet) -> dict[str, Any]:
        point = {"grid_point": confidence.grid_point._asdict()} if confidence.grid_point else {}
        return {"threshold": confidence.threshold, "episodes": episodes_json(confidence.data)} | point
