"""Running HiGHS so that a time limit or Ctrl-C gets an answer at once, and reading what it claims."""

from __future__ import annotations

import math
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import highspy
import numpy as np

from oom_milp.search._halt import Halt

POLL_SECONDS, GRACE_SECONDS = 0.05, 0.3
MOST_NODES = 2**31 - 1
Status = highspy.HighsModelStatus
BOUNDED = (Status.kOptimal, Status.kTimeLimit, Status.kSolutionLimit, Status.kInterrupt)


class Answer(NamedTuple):
    bound: float  # on the objective: minus infinity if infeasible, and infinity if HiGHS has none
    values: np.ndarray | None  # [column]
    nodes: int


def solve_linear(highs: highspy.Highs, halt: Halt) -> Answer:
    # Python sees a Ctrl-C only while it runs, so these calls are also what lets it raise the halt.
    highs.cbSimplexInterrupt.subscribe(lambda event: event.interrupt(bool(halt)))
    highs.run()
    highs.cbSimplexInterrupt.clear()
    return _answer(highs, highs.getObjectiveValue() if highs.getModelStatus() == Status.kOptimal else math.inf)


def solve_integral(
    highs: highspy.Highs, halt: Halt, gap: float, node_limit: int | None, watch: Callable[[Answer], None]
) -> Answer:
    """`watch` is told of each new bound, and of each better point.

    HiGHS cannot be interrupted inside a node's LP, which can take minutes. So it runs in a thread, which is left to
    finish that LP alone if need be. After a halt, `highs` must not be used again.
    """
    nodes = MOST_NODES if node_limit is None else min(node_limit, MOST_NODES)
    seconds = highs.getRunTime() + halt.remaining  # HiGHS counts all runs of one object
    for option, value in {
        "time_limit": seconds,
        "mip_rel_gap": 0.0,
        "mip_abs_gap": gap,
        "mip_max_nodes": nodes,
    }.items():
        highs.setOptionValue(option, value)
    news, unwanted, latest = queue.SimpleQueue[Answer](), threading.Event(), Answer(math.inf, None, 0)

    def tell(event: highspy.HighsCallbackEvent, values: np.ndarray | None = None) -> None:
        news.put(Answer(_finite(event.data_out.mip_dual_bound), values, event.data_out.mip_node_count))

    highs.cbMipImprovingSolution.subscribe(lambda event: tell(event, np.array(event.data_out.mip_solution)))
    highs.cbMipInterrupt.subscribe(tell).subscribe(lambda event: event.interrupt(unwanted.is_set()))
    solver = threading.Thread(target=highs.run, daemon=True)
    solver.start()
    try:
        while not halt and (solver.is_alive() or not news.empty()):
            with suppress(queue.Empty):
                watch(latest := news.get(timeout=POLL_SECONDS))
    finally:
        unwanted.set()
        solver.join(GRACE_SECONDS)
    if solver.is_alive():
        return latest
    highs.clearCallbacks()
    return _answer(highs, _finite(highs.getInfo().mip_dual_bound) if highs.getModelStatus() in BOUNDED else math.inf)


def _finite(bound: float) -> float:
    return bound if math.isfinite(bound) else math.inf


def _answer(highs: highspy.Highs, bound: float) -> Answer:
    found, infeasible = highs.getSolution(), highs.getModelStatus() == Status.kInfeasible
    values = np.array(found.col_value) if found.value_valid and not infeasible else None
    return Answer(-math.inf if infeasible else bound, values, max(highs.getInfo().mip_node_count, 0))
