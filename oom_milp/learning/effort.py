"""How hard a round's planner tries, unless the settings fix the gap.

A round works toward the default gap. Past a first budget of work it settles for the gap that the set's own width
excuses, and past a second it goes on with its best member and a valid bound. Work is counted, not timed, so a run
repeats exactly.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oom_milp.learning.records import Round
from oom_milp.learning.settings import Settings
from oom_milp.planners.protocol import DEFAULT_GAP, Fallback, Status
from oom_milp.sets import Problem

WORK_LIMIT = 6.0
FIRST_SHARE, HARD_SHARE = 0.9, 1 / 3  # of the limit, before a round settles; the second if the last one had to
LITTLE_NEWS = 1 / 8  # the share of the limit after a hard round, if that round added few data
# Rounds on narrow sets are the longest, so their gaps count most, and more work usually reaches the gap they excuse.
NARROW_RADIUS, NARROW_FACTOR = 0.01, 10
NEAR_GAP = 0.03  # of the rewards' scale


def effort(problem: Problem, settings: Settings, earlier: Sequence[Round], episodes: int) -> dict[str, Any]:
    """The fields of a `Request`."""
    if settings.gap is not None:
        return {"gap": settings.gap, "work_limit": math.inf if settings.work_limit is None else settings.work_limit}
    limit = WORK_LIMIT if settings.work_limit is None else settings.work_limit
    scale = problem.scale.at(earlier[-1].plan.value if earlier else None)
    after_hard_round = bool(earlier) and _was_hard(earlier[-1], scale)
    # A policy that is new starts with short rounds. So there can be hundreds, over nearly the same hard set.
    has_news = not earlier or _has_news(earlier[-1].episodes, episodes)
    if after_hard_round and not has_news:
        limit *= LITTLE_NEWS
    radius = problem.statement.operator_radius
    width = radius or math.sqrt(-math.log(settings.delta) / max(episodes, 1))
    fallback = Fallback(max(DEFAULT_GAP, width) * scale, (HARD_SHARE if after_hard_round else FIRST_SHARE) * limit)
    is_narrow = radius and radius <= NARROW_RADIUS
    if is_narrow and settings.work_limit is None and has_news and not (earlier and _came_near(earlier[-1], scale)):
        limit *= NARROW_FACTOR
    return {"gap": DEFAULT_GAP * scale, "fallback": fallback, "work_limit": limit}


def _has_news(before: int, now: int) -> bool:
    """Whether the episodes grew by a quarter, or passed a power of 2."""
    return 4 * now >= 5 * before or now.bit_length() > before.bit_length()


def _came_near(last: Round, scale: float) -> bool:
    """Whether it ran out of work on a small gap. What is left of such a gap closes far too slowly to pay for."""
    return last.plan.status is Status.WORK_LIMIT and last.plan.gap is not None and last.plan.gap <= NEAR_GAP * scale


def _was_hard(last: Round, scale: float) -> bool:
    return last.plan.gap is None or last.plan.gap > 2 * DEFAULT_GAP * scale
