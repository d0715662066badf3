"""The `oom-milp` command. Each module of `commands` gives one subcommand, as a function named `command`."""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress

import typer

from oom_milp.cli.common import ExitStatus, note, with_flags
from oom_milp.errors import InputError

COMMANDS = {
    "learn": "Run OOM-UCB against a model.",
    "fit": "Turn a log of episodes into a problem.",
    "plan": "Solve one optimistic step, or find the safest policy.",
    "evaluate": "Bound a policy's worst value, best value and regret.",
    "verify": "Check a certificate in exact arithmetic.",
    "audit": "Check each link of the proof on a stored run.",
    "report": "Draw a run or a sweep as one HTML page.",
    "sweep": "Run and audit a grid of experiments.",
    "compare": "Score planners against the exact optimum.",
    "hunt": "Search for a problem on which a planner loses optimism.",
    "solve": "Find the optimal policy of a known model.",
    "inspect": "Show a model's sizes, and which assumptions it meets.",
    "convert": "Write a model as JSON or as .pomdp.",
}
HELP = """Exact optimistic planning for small POMDPs, and the OOM-UCB loop round it.

Example: oom-milp learn two-state

Each command's --help has examples. Their paths start at the root of a clone.

Exit status: 0 done; 1 a proof or an audit failed; 2 bad input; 3 stopped with the gap open; 70 an unexpected
error; 130 interrupted; 141 the output's pipe was closed.
"""


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("oom-milp"))
        raise typer.Exit


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    """The program, with the commands of these `names`."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback(help=HELP)
    def _options(
        version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version and exit."),
    ) -> None:
        pass

    for name in names:
        app.command(name, short_help=COMMANDS[name])(importlib.import_module(f"{__name__}.commands.{name}").command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small: threads only cost time
    gc.set_threshold(1_000_000, 1, 1)  # imports and Pyomo models make many objects that live long, and little garbage
    atexit.register(gc.freeze)  # spares a last collection over all of them
    try:
        status = _run(arguments)
        print(end="", flush=True)  # a closed pipe may show only now
    except (Exception, KeyboardInterrupt) as error:
        status, message = _explained(error)
        with suppress(OSError):
            if message:
                note(message)
        _drop_unwritable_output()
    sys.exit(status)


def _run(arguments: list[str] | None) -> int | str | None:
    first = (sys.argv[1:] if arguments is None else arguments)[:1]
    try:
        build_app(COMMANDS.keys() & first or COMMANDS)(arguments, prog_name="oom-milp")
    except SystemExit as ending:
        # Typer answers a closed pipe and an abort with status 1, which here means a failed check.
        cause = ending.__context__
        if ending.code == 1 and isinstance(cause, BrokenPipeError | typer.Abort):
            raise cause.__cause__ or cause from None
        return ending.code
    return ExitStatus.DONE


def _explained(error: BaseException) -> tuple[ExitStatus, str]:
    match error:
        case KeyboardInterrupt():
            return ExitStatus.INTERRUPTED, ""
        case BrokenPipeError():
            return ExitStatus.CLOSED_PIPE, ""
        case OSError() if error.filename is not None:
            return ExitStatus.BAD_INPUT, f"error: {error.filename}: {error.strerror}"
        case InputError() | OSError():
            return ExitStatus.BAD_INPUT, f"error: {with_flags(str(error))}"
    trace = "".join(traceback.format_exception(error))
    return ExitStatus.CRASHED, f"{trace}error: oom-milp did not expect this; it is no verdict on a proof or an audit"


def _drop_unwritable_output() -> None:
    """Python flushes both streams as it exits. If that failed, it would complain, and change the status."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream is not None:
            try:
                stream.flush()
            except OSError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
