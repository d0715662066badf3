"""A problem's models as points, measured in batches: what the best fit, the heuristics and the report work on."""

from oom_milp.sets.space.candidates import CandidateSpace
from oom_milp.sets.space.measured import Clock, OutOfTime, Space
from oom_milp.sets.space.parameters import ParameterSpace

__all__ = ["CandidateSpace", "Clock", "OutOfTime", "ParameterSpace", "Space"]
