"""What a learner knows: a class of models, and a confidence set that the data cut out of it."""

from oom_milp.sets.classes import FiniteClass, ModelClass, ParametricClass
from oom_milp.sets.likelihood import LikelihoodSet
from oom_milp.sets.moments import MomentSet
from oom_milp.sets.problem import ConfidenceSet, Problem

__all__ = ["ConfidenceSet", "FiniteClass", "LikelihoodSet", "ModelClass", "MomentSet", "ParametricClass", "Problem"]
