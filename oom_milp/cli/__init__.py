"""The `oom-milp` command. Each module of `commands` gives one subcommand, as a function named `command`."""

from __future__ import annotations

import importlib
import os
import sys

import typer

from oom_milp.cli.common import ExitStatus, note
from oom_milp.errors import InputError

COMMANDS = {
    "learn": "Run OOM-UCB against a model.",
    "plan": "Solve one optimistic step, with an upper bound.",
    "verify": "Check a plan's certificate in exact arithmetic.",
    "audit": "Check each link of the proof on a stored run.",
    "report": "Draw a run or a sweep as one HTML page.",
    "sweep": "Run and audit a grid of experiments.",
    "compare": "Score planners against the exact optimum.",
    "solve": "Find the optimal policy of a known model.",
    "inspect": "Show a model's sizes, and which assumptions it meets.",
    "convert": "Write a model as JSON or as .pomdp.",
}
HELP = """Exact optimistic planning for small POMDPs, and the OOM-UCB loop round it.

Example: oom-milp learn two-state

Each command's --help has examples. Their paths start at the root of a clone.

Exit status: 0 done; 1 a proof or an audit failed; 2 bad input; 3 stopped with the gap open; 130 interrupted.
"""


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("oom-milp"))
        raise typer.Exit


def build_app() -> typer.Typer:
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

    for name, summary in COMMANDS.items():
        app.command(name, short_help=summary)(importlib.import_module(f"{__name__}.commands.{name}").command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small: threads only cost time
    try:
        build_app()(arguments, prog_name="oom-milp")
    except (InputError, OSError) as error:
        named = isinstance(error, OSError) and error.filename is not None
        note(f"error: {error.filename}: {error.strerror}" if named else f"error: {error}")  # type: ignore[union-attr]
        sys.exit(ExitStatus.BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(ExitStatus.INTERRUPTED)
