"""OOM-UCB's optimistic step with every table unknown: as B = K W, and in the 2 x 2 closed form.

Run: python models/operators.py
"""

from example import maximise, problem_after, show_planner

from oom_milp import build_model
from oom_milp.formulation import Formulation
from oom_milp.formulation.confidence import Constraints
from oom_milp.formulation.histories import OperatorProducts
from oom_milp.formulation.operators import SquareOperators
from oom_milp.formulation.policy import BackwardInduction
from oom_milp.formulation.symmetry import SortedStates
from oom_milp.formulation.tables import UnknownEntries
from oom_milp.formulation.two_by_two import TwoByTwo

problem = problem_after("two-state", iterations=10**6, horizon=2)
basis = ("1/2", "1/2"), ("1", "-1")  # the centre and the one axis; any basis gives the same optimum
rest = OperatorProducts(), Constraints(), BackwardInduction()

general = Formulation((UnknownEntries(), SortedStates(), SquareOperators((basis,)), *rest))
maximise(build_model(problem, general), "scip_direct")

closed_form = Formulation((TwoByTwo((basis,)), *rest))
maximise(build_model(problem, closed_form), "scip_direct")

show_planner(problem)
