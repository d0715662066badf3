"""The manual's examples, and those of --help, work as written in a fresh copy of the project's files."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from oom_milp.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = sorted(page for folder in (".", "docs", "instances", "models") for page in (ROOT / folder).glob("*.md"))
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# The commands in the pages of models/ run their scripts, which test_models.py does.
WITH_EXAMPLES = [p for p in PAGES if BLOCK.search(p.read_text("utf-8")) and not p.with_suffix(".py").exists()]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
def clone(tmp_path, monkeypatch):
    for folder in ("benchmarks", "instances"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name_of)
def test_a_pages_examples_run_in_order(page, clone):
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, name_of(page), "exec"), names)
        else:
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_has_examples_that_run(name, command, clone):
    examples = re.findall(r"^ +(?:Example: )?oom-milp (.*)$", command(name, "--help")[1], re.MULTILINE)
    assert any(example.startswith(name) for example in examples)
    for example in examples:
        status, _, errors = command(*shlex.split(example))
        assert status == 0 or (status == 3 and "--method milp" in example), f"{example}: {errors}"


def test_every_command_module_is_listed():
    assert set(COMMANDS) == {path.stem for path in (ROOT / "oom_milp/cli/commands").glob("[!_]*.py")}


def test_links_lead_to_files():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))]
    broken = [(name_of(page), link) for page, link in links if not (page.parent / link).exists()]
    assert links and not broken, broken


def test_the_readme_lists_every_page_and_gives_the_test_command_of_ci():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert all(f"(docs/{page.name})" in readme for page in (ROOT / "docs").glob("*.md"))
    assert (ROOT / ".ci/run").read_text("utf-8").splitlines()[-1] in readme
