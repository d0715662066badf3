"""The JSON formats of models, problems, plans, policies and runs. docs/formats.md lists their fields."""

from oom_milp.files.documents import FORMAT_VERSION, read_json, write_json
from oom_milp.files.models import instance_from_json, instance_names, model_json, read_model
from oom_milp.files.plans import plan_from_json, plan_json, policy_from_json, policy_json
from oom_milp.files.problems import problem_from_json, problem_json
from oom_milp.files.results import run_json
from oom_milp.files.runs import RunDirectory, read_problem, read_run
from oom_milp.files.schema import tables_json

__all__ = [
    "FORMAT_VERSION",
    "RunDirectory",
    "instance_from_json",
    "instance_names",
    "model_json",
    "plan_from_json",
    "plan_json",
    "policy_from_json",
    "policy_json",
    "problem_from_json",
    "problem_json",
    "read_json",
    "read_model",
    "read_problem",
    "read_run",
    "run_json",
    "tables_json",
    "write_json",
]
