"""An exact optimistic planner for small POMDPs, and the OOM-UCB loop round it.

Each name is imported when it is first used, so `import oom_milp` loads no numerical library. docs/api.md is the guide.
"""

from typing import TYPE_CHECKING

from oom_milp import lazy

_NAMES = {
    "errors": ["InputError"],
    "files": ["RunDirectory", "read_model", "read_problem", "read_run"],
    "files.fitting": ["fit", "write_problem"],
    "files.known": ["read_known_model"],
    "formulation": ["build_model"],
    "learning": ["Choice", "Experience", "Instance", "Learner", "Round", "Run", "Settings", "Task", "learn"],
    "learning.audit": ["Audit", "audit"],
    "learning.hunt": ["CounterExample", "hunt"],
    "learning.sweep": ["Grid", "Sweep", "sweep"],
    "planners": ["Plan", "Request", "Status"],
    "planners.comparison": ["Comparison", "compare"],
    "planners.evaluation": ["Evaluation", "Extreme", "RegretTest", "evaluate", "regret_at_most"],
    "planners.exact": ["plan"],
    "planners.milp": ["plan_milp"],
    "planners.pessimistic": ["PessimisticPlan", "plan_pessimistic"],
    "planners.verify": ["Verdict", "verify"],
    "pomdp": ["POMDP", "Names", "Policy", "Reward", "Sizes", "optimal_policy", "optimal_value", "policy_value"],
    "pomdp.solver": ["Solution", "solve"],
    "sets": ["FiniteClass", "LikelihoodSet", "MomentSet", "ParametricClass", "Problem"],
}
_NAMES["sets"] += ["Ball", "ConfidenceSet", "Data", "LeastEigenvalue", "LogSum", "Quantities", "Revealing", "probes"]

if TYPE_CHECKING:
    from oom_milp.errors import InputError as InputError
    from oom_milp.files import (
        RunDirectory as RunDirectory,
        read_model as read_model,
        read_problem as read_problem,
        read_run as read_run,
    )
    from oom_milp.files.fitting import fit as fit, write_problem as write_problem
    from oom_milp.files.known import read_known_model as read_known_model
    from oom_milp.formulation import build_model as build_model
    from oom_milp.learning import (
        Choice as Choice,
        Experience as Experience,
        Instance as Instance,
        Learner as Learner,
        Round as Round,
        Run as Run,
        Settings as Settings,
        Task as Task,
        learn as learn,
    )
    from oom_milp.learning.audit import Audit as Audit, audit as audit
    from oom_milp.learning.hunt import CounterExample as CounterExample, hunt as hunt
    from oom_milp.learning.sweep import Grid as Grid, Sweep as Sweep, sweep as sweep
    from oom_milp.planners import Plan as Plan, Request as Request, Status as Status
    from oom_milp.planners.comparison import Comparison as Comparison, compare as compare
    from oom_milp.planners.evaluation import (
        Evaluation as Evaluation,
        Extreme as Extreme,
        RegretTest as RegretTest,
        evaluate as evaluate,
        regret_at_most as regret_at_most,
    )
    from oom_milp.planners.exact import plan as plan
    from oom_milp.planners.milp import plan_milp as plan_milp
    from oom_milp.planners.pessimistic import PessimisticPlan as PessimisticPlan, plan_pessimistic as plan_pessimistic
    from oom_milp.planners.verify import Verdict as Verdict, verify as verify
    from oom_milp.pomdp import (
        POMDP as POMDP,
        Names as Names,
        Policy as Policy,
        Reward as Reward,
        Sizes as Sizes,
        optimal_policy as optimal_policy,
        optimal_value as optimal_value,
        policy_value as policy_value,
    )
    from oom_milp.pomdp.solver import Solution as Solution, solve as solve
    from oom_milp.sets import (
        Ball as Ball,
        ConfidenceSet as ConfidenceSet,
        Data as Data,
        FiniteClass as FiniteClass,
        LeastEigenvalue as LeastEigenvalue,
        LikelihoodSet as LikelihoodSet,
        LogSum as LogSum,
        MomentSet as MomentSet,
        ParametricClass as ParametricClass,
        Problem as Problem,
        Quantities as Quantities,
        Revealing as Revealing,
        probes as probes,
    )
else:
    __all__, __getattr__, __dir__ = lazy.exports(__name__, _NAMES)
