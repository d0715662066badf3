"""The learning loop, and the data that it collects.

Each name is imported when it is first used, so that a plan does not wait for the loop.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_NAMES = {
    "instance": ["Instance"],
    "learners": ["Choice", "Experience"],
    "logs": ["counts_from_log", "likelihood_problem", "moment_problem"],
    "loop": ["Learner", "learn"],
    "records": ["Ending", "Round", "Run"],
    "settings": ["Settings"],
    "task": ["Task"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

if TYPE_CHECKING:
    from oom_milp.learning.instance import Instance as Instance
    from oom_milp.learning.learners import Choice as Choice, Experience as Experience
    from oom_milp.learning.logs import (
        counts_from_log as counts_from_log,
        likelihood_problem as likelihood_problem,
        moment_problem as moment_problem,
    )
    from oom_milp.learning.loop import Learner as Learner, learn as learn
    from oom_milp.learning.records import Ending as Ending, Round as Round, Run as Run
    from oom_milp.learning.settings import Settings as Settings
    from oom_milp.learning.task import Task as Task
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
