"""The JSON formats of models, problems, plans, policies and runs. docs/formats.md lists their fields.

Each name is imported when it is first used, so that a plan does not wait for the other formats.
"""

from typing import TYPE_CHECKING

from oom_milp import lazy

_NAMES = {
    "documents": ["FORMAT_VERSION", "read_json", "write_json"],
    "models": ["instance_from_json", "instance_names", "model_json", "read_model"],
    "plans": ["plan_from_json", "plan_json", "policy_from_json", "policy_json"],
    "problems": ["problem_from_json", "problem_json", "read_problem"],
    "results": ["run_json"],
    "runs": ["RunDirectory", "read_run"],
    "schema": ["tables_json"],
}

if TYPE_CHECKING:
    from oom_milp.files.documents import (
        FORMAT_VERSION as FORMAT_VERSION,
        read_json as read_json,
        write_json as write_json,
    )
    from oom_milp.files.models import (
        instance_from_json as instance_from_json,
        instance_names as instance_names,
        model_json as model_json,
        read_model as read_model,
    )
    from oom_milp.files.plans import (
        plan_from_json as plan_from_json,
        plan_json as plan_json,
        policy_from_json as policy_from_json,
        policy_json as policy_json,
    )
    from oom_milp.files.problems import (
        problem_from_json as problem_from_json,
        problem_json as problem_json,
        read_problem as read_problem,
    )
    from oom_milp.files.results import run_json as run_json
    from oom_milp.files.runs import RunDirectory as RunDirectory, read_run as read_run
    from oom_milp.files.schema import tables_json as tables_json
else:
    __all__, __getattr__, __dir__ = lazy.exports(__name__, _NAMES)
