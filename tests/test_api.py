import ast
import doctest
import inspect
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import oom_milp


@pytest.mark.parametrize("name", ["oom_milp", "oom_milp.files"])
def test_type_checkers_and_users_get_the_same_names(name):
    package = import_module(name)
    nodes = ast.walk(ast.parse(Path(package.__file__).read_text("utf-8")))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("oom_milp.")]
    typed = {alias.asname: getattr(import_module(node.module), alias.name) for node in imports for alias in node.names}
    assert typed == {each: getattr(package, each) for each in package.__all__}


def test_the_guide_gives_every_name():
    guide = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    assert not [name for name in oom_milp.__all__ if f"`{name}" not in guide]


@pytest.mark.parametrize("name", oom_milp.__all__)
def test_a_name_has_a_docstring_with_its_parameters_its_result_and_examples_that_run(name, tmp_path, monkeypatch):
    named = getattr(oom_milp, name)
    text = named.__doc__
    assert text and not text.startswith(f"{name}(")  # which is what a dataclass has by default
    if name not in ("InputError", "Status"):
        described = " ".join(re.findall(r"(?m)^ +([\w, *]+): ", text)).replace(",", " ").split()
        assert not inspect.signature(named).parameters.keys() - described
    assert inspect.isclass(named) or "Returns:" in text

    shutil.copytree(Path(__file__).parents[1] / "instances", tmp_path / "instances")
    monkeypatch.chdir(tmp_path)
    names = {each: getattr(oom_milp, each) for each in oom_milp.__all__}
    for example in doctest.DocTestFinder().find(named, name, globs=names):
        assert not doctest.DocTestRunner(verbose=False).run(example).failed


def test_an_unknown_name_is_an_attribute_error():
    assert dir(oom_milp) == oom_milp.__all__
    with pytest.raises(AttributeError, match="planner"):
        _ = oom_milp.planner


def test_importing_loads_no_numerical_library():
    code = "import sys; from oom_milp import InputError; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "oom_milp" in loaded and not {"numpy", "scipy", "pyomo", "numba", "pydantic"} & set(loaded)


def test_a_name_or_an_instance_in_place_of_a_model_points_to_the_reader():
    with pytest.raises(oom_milp.InputError, match="read_model"):
        oom_milp.learn("two-state")
    with pytest.raises(oom_milp.InputError, match="read_known_model"):
        oom_milp.solve(oom_milp.read_model("two-state"))
