"""The learning loop, and the data that it collects."""

from oom_milp.learning.instance import Instance
from oom_milp.learning.learners import Choice, Experience
from oom_milp.learning.logs import counts_from_log, likelihood_problem, moment_problem
from oom_milp.learning.loop import Learner, learn
from oom_milp.learning.records import Ending, Round, Run
from oom_milp.learning.settings import Settings
from oom_milp.learning.task import Task

__all__ = [
    "Choice",
    "Ending",
    "Experience",
    "Instance",
    "Learner",
    "Round",
    "Run",
    "Settings",
    "Task",
    "counts_from_log",
    "learn",
    "likelihood_problem",
    "moment_problem",
]
