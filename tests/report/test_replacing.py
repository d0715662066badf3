import pytest
from matplotlib.figure import Figure

from oom_milp.errors import InputError
from oom_milp.files import RunDirectory, read_model
from oom_milp.learning import learn
from oom_milp.report import RunFigures
from oom_milp.report.saving import require_report_path, save


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, learn(read_model("exit-lock:horizon=3"), iterations=1, planner="greedy", store=RunDirectory(folder))


def replaceable(path):
    try:
        require_report_path(path)
    except InputError:
        return False
    return True


@pytest.mark.parametrize("kind", ["png", "svg", "pdf"])
def test_our_pictures_are_told_from_a_users_own(stored, tmp_path, kind):
    path, figure, own = tmp_path / f"picture.{kind}", RunFigures(stored[1]).policy(), Figure((2, 1))
    save(figure, path)
    assert replaceable(path)
    figure.savefig(path)  # without the mark
    assert not replaceable(path)
    own.suptitle("Mine")
    own.savefig(path)
    assert not replaceable(path)


def test_a_page_replaces_only_a_page(command, stored, tmp_path):
    (page := tmp_path / "index.html").write_text(mine := "<!doctype html>\n<title>On oom-milp</title>")
    status, _, errors = command("report", stored[0], "--out", page)
    assert status == 2 and "--force" in errors and page.read_text() == mine
    assert command("report", stored[0], "--out", page, "--force")[0] == 0
    assert page.read_text("utf-8") != mine and replaceable(page)


def test_nothing_is_written_if_one_figure_is_in_the_way(command, stored, tmp_path):
    (mine := tmp_path / "regret.png").write_text("mine")
    status, _, errors = command("report", stored[0], "--out", tmp_path / "page.html", "--figures", tmp_path)
    assert status == 2 and "regret.png" in errors and list(tmp_path.iterdir()) == [mine]


def test_force_does_not_replace_the_run(command, stored, tmp_path):
    (link := tmp_path / "page.html").symlink_to(stored[0] / "run.json")
    assert command("report", stored[0], "--out", link, "--force")[0] == 2 and link.read_text().startswith("{")
