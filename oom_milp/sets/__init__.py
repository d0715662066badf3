"""What a learner knows: a class of models, and a confidence set that the data cut out of it.

classes/      what is known of the tables before any data
statement/    the language in which every set is stated
confidence    the protocol of a set, and `rule`, that of the function from the data to the next set
moments/      OOM-UCB's set, and likelihood/, the other one that is shipped
problem       a class, a reward and a set: one optimistic step
space/        a problem's models as points, for local search and for drawing
"""

from oom_milp.sets.classes import FiniteClass, ModelClass, ParametricClass
from oom_milp.sets.confidence import ConfidenceSet, StatedSet
from oom_milp.sets.likelihood.set import LikelihoodSet
from oom_milp.sets.moments.set import MomentSet
from oom_milp.sets.problem import Problem
from oom_milp.sets.rule import Data, probes
from oom_milp.sets.statement import Ball, LeastEigenvalue, LogSum, Quantities, Revealing

__all__ = [
    "Ball",
    "ConfidenceSet",
    "Data",
    "FiniteClass",
    "LeastEigenvalue",
    "LikelihoodSet",
    "LogSum",
    "ModelClass",
    "MomentSet",
    "ParametricClass",
    "Problem",
    "Quantities",
    "Revealing",
    "StatedSet",
    "probes",
]
