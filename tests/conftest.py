import signal

import pytest

from oom_milp.cli import main


def pytest_configure():
    """A script starts its background jobs with SIGINT ignored. With a handler set, subprocesses get the default too."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def command(capsys):
    """Runs one command, and gives its exit status, standard output and standard error."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, *capsys.readouterr()

    return run
